"""What the audited function is made of, so that tolerances and advice can fit it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from .tensors import FLOAT32_EPS, precision, reals

_FRAMEWORKS = {"warp": "warp", "taichi": "taichi", "slang": "slang", "slangtorch": "slang"}


def graph_nodes(outputs: Sequence[Tensor]) -> list[Any]:
    found: dict[Any, None] = {}  # a set that keeps its order
    pending = [output.grad_fn for output in outputs]
    while pending:
        if (node := pending.pop()) is not None and node not in found:
            found[node] = None
            pending += [following for following, _ in node.next_functions]
    return list(found)


class Workings:
    def __init__(self, forward: Callable[[], object]) -> None:
        self._forward = forward
        self.eps = FLOAT32_EPS
        """The coarsest precision seen on the way from the inputs to the outputs, as under autocast."""
        self.operations: set[str] = set()
        self.has_own_backward = False

    @contextmanager
    def watching_backward(self, outputs: Sequence[Tensor]) -> Iterator[None]:
        def note(gradients: Sequence[Tensor | None]) -> None:
            self.eps = max(self.eps, precision(*(g for g in gradients if g is not None)))

        nodes = graph_nodes(outputs)
        self.operations = {node.name() for node in nodes}
        self.has_own_backward = any(isinstance(node, BackwardCFunction) for node in nodes)
        hooks = [node.register_prehook(note) for node in nodes]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def note_digits(self, gradients: Sequence[Tensor]) -> None:
        """A kernel's half precision is not in the graph, but leaves a random gradient with few digits."""
        if not self.has_own_backward:
            return
        for gradient in gradients:
            values = reals(gradient)[:4096]
            if len(values[values.isfinite() & (values * 8 % 1 != 0)].unique()) > 2:
                halves = [
                    half for half in (torch.bfloat16, torch.float16) if (values.to(half) == values).all()
                ]
                self.eps = max([self.eps, *(torch.finfo(half).eps for half in halves)])

    @cached_property
    def frameworks(self) -> set[str]:
        """Those whose Python code runs during a forward pass."""
        modules = set()

        def note(frame: FrameType, event: str, argument: object) -> None:
            modules.add(frame.f_globals.get("__name__"))

        if sys.getprofile() is None:  # someone else's profiler could not be put back
            sys.setprofile(note)
            try:
                with suppress(Exception):
                    self._forward()
            finally:
                sys.setprofile(None)
        return {_FRAMEWORKS[part] for name in modules for part in str(name).split(".") if part in _FRAMEWORKS}

    @property
    def is_plain(self) -> bool:
        """Whether every derivative is PyTorch's own."""
        return not (self.has_own_backward or self.frameworks)

    def advice(self, general: str, **by_framework: str) -> str:
        """`general`, and the sentence for each framework that is in use."""
        return " ".join([general, *(text for name, text in by_framework.items() if name in self.frameworks)])
