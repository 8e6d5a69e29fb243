"""Whatever a call can disturb besides its arguments: a module's state, and the random generators."""

import copy
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .tensors import unequal


class SavedState:
    def __init__(self, modules: Sequence[nn.Module], tensors: Sequence[Tensor]) -> None:
        everything = nn.ModuleList(modules)
        self._parameters = [
            (p, p.detach().clone(), p.requires_grad, p.grad, None if p.grad is None else p.grad.clone())
            for p in everything.parameters()
        ]
        self._buffers = [
            (module, name, buffer, buffer.detach().clone())
            for module in everything.modules()
            for name, buffer in module.named_buffers(recurse=False)
        ]
        self._paths = {module: path.partition(".")[2] for path, module in everything.named_modules()}
        self._own = {id(tensor) for tensor in [*everything.parameters(), *everything.buffers()]}
        self._state_dicts = [(module, self._copied(module.state_dict(keep_vars=True))) for module in modules]
        self._with_extras = [
            (module, state) for module, state in self._state_dicts if set(map(id, state.values())) - self._own
        ]
        self._generators = [(get, put, get()) for get, put in _generators(tensors)]

    @property
    def has_any(self) -> bool:
        """Whether the modules hold anything besides their parameters."""
        return bool(self._buffers or self._with_extras)

    def changed(self) -> list[str]:
        """The names of the buffers and extra states that differ from the saved ones."""
        names = [
            f"{self._paths[module]}.{name}".lstrip(".")
            for module, name, _, saved in self._buffers
            if not _same(getattr(module, name), saved)
        ]
        for module, saved_entries in self._with_extras:
            entries = module.state_dict(keep_vars=True)
            names += [
                key
                for key, saved in saved_entries.items()
                if id(saved) not in self._own and not _same(entries.get(key), saved)
            ]
        return names

    def drew_random_numbers(self) -> bool:
        """Whether one of torch's generators was used since the last rewind."""
        states = [(get(), saved) for get, _, saved in self._generators if isinstance(saved, Tensor)]
        return any(not torch.equal(now, saved) for now, saved in states)

    def rewind(self) -> None:
        """Makes BatchNorm, Dropout and the like do the same on every call."""
        for module, name, buffer, saved in self._buffers:
            setattr(module, name, buffer)
            if buffer.shape == saved.shape and buffer.layout == torch.strided:
                buffer.data.copy_(saved)
            else:
                buffer.data = saved.clone()
        self._load(self._with_extras)
        self.rewind_generators()

    def rewind_generators(self) -> None:
        for _, put, generator_state in self._generators:
            put(generator_state)

    def restore(self) -> None:
        self.rewind()
        for parameter, value, requires_grad, grad, saved_grad in self._parameters:
            parameter.data.copy_(value)
            parameter.requires_grad_(requires_grad)
            parameter.grad = grad
            if grad is not None and saved_grad is not None:
                grad.detach().copy_(saved_grad)
        self._load(self._state_dicts)  # a module may mirror its tensors elsewhere, as Tin does in its fields
        torch.clear_autocast_cache()

    def _load(self, state_dicts: list[tuple[nn.Module, dict[str, Any]]]) -> None:
        # Each tensor is assigned to itself. A copy would spoil the graphs that hold it, as `.data` does not.
        for module, state in state_dicts:
            nn.Module.load_state_dict(module, self._copied(state), strict=False, assign=True)

    def _copied(self, state: dict[str, Any]) -> dict[str, Any]:
        """With the same parameters and buffers, and copies of all else."""
        twin = copy.copy(state)  # keeps the versions that a state dict carries
        for key, entry in state.items():
            if id(entry) not in self._own:
                twin[key] = entry.detach().clone() if isinstance(entry, Tensor) else copy.deepcopy(entry)
        return twin


def _same(now: Any, saved: Any) -> bool:
    """Whether two entries of a state are known to be equal."""
    if isinstance(now, Tensor) and isinstance(saved, Tensor):
        if (now.shape, now.layout) != (saved.shape, saved.layout):
            return False
        if now.layout != torch.strided:  # it may be too large to make dense
            return not (now.to_sparse().float() - saved.to_sparse().float()).coalesce().values().any()
        return not unequal(now, saved).any()
    return isinstance(saved, str | int | float | None) and now == saved


def _generators(tensors: Sequence[Tensor]) -> Iterator[tuple[Callable[[], Any], Callable[[Any], None]]]:
    """How to get and set the state of each global random number generator."""
    yield torch.get_rng_state, torch.set_rng_state
    yield random.getstate, random.setstate
    if numpy_random := sys.modules.get("numpy.random"):
        yield numpy_random.get_state, numpy_random.set_state
    for device in {tensor.device for tensor in tensors if tensor.device.type != "cpu"}:
        backend = torch.get_device_module(device)
        yield partial(backend.get_rng_state, device), partial(backend.set_rng_state, device=device)
