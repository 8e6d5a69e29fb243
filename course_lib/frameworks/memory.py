"""Measures the most memory that some code holds at once, in PyTorch's, Warp's and NumPy's arrays."""

import tracemalloc
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@dataclass
class _Meter:
    held: dict[Hashable, int] = field(default_factory=dict)
    most_held: int = 0
    most_traced: int = 0

    def read_trace(self) -> None:
        _, peak = tracemalloc.get_traced_memory()
        self.most_traced = max(self.most_traced, peak)


_meters: list[_Meter] = []


def note_allocation(key: Hashable, size: int) -> None:
    for meter in _meters:
        meter.held[key] = size
        meter.most_held = max(meter.most_held, sum(meter.held.values()))


def note_release(key: Hashable) -> None:
    for meter in _meters:
        meter.held.pop(key, None)


@contextmanager
def uncounted() -> Iterator[None]:
    """Leaves out the NumPy arrays that are made and dropped in the block, such as a launch's padded copies."""
    for meter in _meters:
        meter.read_trace()
    yield
    if _meters:
        tracemalloc.reset_peak()


class _NewTensors(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = _storages((args, kwargs))
        for address, storage in _storages(result).items():
            if address not in given:
                note_allocation(address, storage.nbytes())
                weakref.finalize(storage, note_release, address)
        return result


def _storages(values: Any) -> dict[int, Any]:
    storages = [each.untyped_storage() for each in tree_leaves(values) if isinstance(each, Tensor)]
    return {storage.data_ptr(): storage for storage in storages}


def peak_bytes(run: Callable[[], object]) -> int:
    """Measure the most memory that a function holds at once.

    It counts PyTorch's tensors, Warp's and NumPy's arrays, and Python's own objects. Those add some tens of
    kilobytes, so choose inputs for which that does not matter.

    Args:
        run: A function of no arguments. It is called twice.

    Returns:
        Bytes, beyond those that were held before the call.

    Example:
        >>> is_lean = peak_bytes(lambda: x * x) < 1_000_000
    """
    meter = _Meter()
    _meters.append(meter)
    was_tracing = tracemalloc.is_tracing()
    try:
        with _NewTensors():
            run()
        # Python's memory is traced in a second call, which has nothing left to import or to compile.
        most_held = meter.most_held
        tracemalloc.start()
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        meter.most_traced = before
        run()
        meter.read_trace()
        return most_held + meter.most_traced - before
    finally:
        _meters.pop()
        if not was_tracing:
            tracemalloc.stop()
