"""Finds the tensors inside arguments and results, and rebuilds a container around other tensors."""

import copy
import dataclasses
import inspect
from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any

from torch import Tensor, nn

_COLLECTIONS = (tuple, MutableSequence, set, frozenset)
_DEEPEST = 4  # objects within objects, beyond which a logger or a device leads to the whole program


def _children(holder: Any) -> Iterator[tuple[bool, Any, Any]]:
    """For each thing in `holder`: whether it is an attribute, its name or key, and the thing."""
    if isinstance(holder, nn.Module | type) or inspect.ismodule(holder) or inspect.isroutine(holder):
        return
    if isinstance(holder, nn.utils.rnn.PackedSequence):  # the rest is PyTorch's own bookkeeping
        yield True, "data", holder.data
    elif isinstance(holder, Mapping):
        yield from ((False, key, child) for key, child in holder.items())
    elif isinstance(holder, _COLLECTIONS):
        yield from ((False, key, child) for key, child in enumerate(holder))
    if not isinstance(holder, Mapping | tuple | MutableSequence) or dataclasses.is_dataclass(holder):
        state: Any = object.__getstate__(holder)  # the `__dict__`, or a pair of that and the slots
        groups = state if isinstance(state, tuple) else [state]
        for attributes in groups:
            yield from ((True, name, child) for name, child in (attributes or {}).items())


def contents(root: Any, label: str = "") -> Iterator[tuple[str, Tensor | nn.Module, tuple[Any, ...]]]:
    """Each tensor and module under `root`, with its name and the containers that lead to it."""
    pending: list[tuple[str, Any, tuple[Any, ...]]] = [(label, root, ())]
    opened = {}
    while pending:
        name, thing, holders = pending.pop()
        if isinstance(thing, Tensor | nn.Module):
            yield name, thing, holders
            continue
        is_cycle = any(thing is holder for holder in holders)
        if isinstance(thing, str | int | float | None) or is_cycle:
            continue
        if not holds_only_data(thing):
            depth = len([holder for holder in holders if not holds_only_data(holder)])
            if id(thing) in opened or depth == _DEEPEST:
                continue
            opened[id(thing)] = thing
        for is_attribute, key, child in reversed(list(_children(thing))):  # so that the first is popped first
            child_name = f"{name}.{key}" if is_attribute else f"{name}[{key!r}]"
            pending.append((child_name, child, (*holders, thing)))


def holds_only_data(holder: Any) -> bool:
    """Any other object, such as a kernel or a buffer, is copied only for a tensor that requires grad."""
    return isinstance(holder, (Mapping, *_COLLECTIONS)) or dataclasses.is_dataclass(holder)


def rebuilt(thing: Any, holders: set[int], replacements: dict[int, Any]) -> Any:
    """`thing` with its `replacements`, by identity. The `holders` on the way to them are copied."""
    if id(thing) in replacements or id(thing) not in holders:
        return replacements.get(id(thing), thing)
    if isinstance(thing, tuple | set | frozenset):
        items = [rebuilt(child, holders, replacements) for child in thing]
        make = getattr(type(thing), "_make", type(thing))  # a named tuple has `_make`
        return make(items)
    if hasattr(type(thing), "__del__"):
        raise TypeError(f"a copy of a `{type(thing).__name__}` might free what the original owns")
    read_only = isinstance(thing, Mapping) and not isinstance(thing, MutableMapping)
    replacements[id(thing)] = twin = dict(thing) if read_only else copy.copy(thing)
    has_attributes = isinstance(getattr(twin, "__dict__", None), dict)
    if has_attributes and isinstance(thing, MutableMapping | MutableSequence):
        # A wrapper keeps its items in an attribute, which a shallow copy would share with the caller's.
        vars(twin).update({k: v.copy() for k, v in vars(twin).items() if type(v) in (dict, list)})
    for is_attribute, key, child in _children(thing):
        if (other := rebuilt(child, holders, replacements)) is child:
            continue
        if is_attribute:
            object.__setattr__(twin, key, other)  # a frozen dataclass too
        else:
            twin[key] = other
    return twin
