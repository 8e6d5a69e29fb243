"""The fields and arrays that a layer's kernels use, though nobody has registered them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import taichi as ti
import torch
from taichi.lang import impl
from torch.utils.weak import WeakIdKeyDictionary

from .copies import Copy, are_equal, copy_of, put_back
from .fields import is_field
from .launches import traffic
from .memory import memory_of
from .nodes import field_at, has_gradient, ids_of, is_sparse, node_of, places_below, sparse_above
from .runtime import destroyed_fields


@dataclass
class _History:
    """What all layers together know of one field or array."""

    latest: Copy | None = None
    stamp: tuple[int, ...] | None = None
    # What the latest call left in it, and what it held before any call did.
    left: Copy | None = None
    clean: Copy | None = None


_ARRAY_HISTORIES = WeakIdKeyDictionary()


class Unregistered:
    """One such field or array. It is copied only when something may have written to it."""

    def __init__(self, store: Any, label: str, is_meant_to_last: bool = False) -> None:
        self.store = store
        self.is_meant_to_last = is_meant_to_last
        self.label = label
        self._watched: list[Hashable] = []  # none for a tensor, which can change unseen
        self._addresses: set[int] = set()
        self.ids = ids_of(store) if is_field(store) else ()
        if is_field(store):
            self.key: Hashable = self.ids
            histories = vars(impl.get_runtime()).setdefault("histories", {})
            self._history = histories.setdefault(self.key, _History())
            self._addresses = {variable.ptr.get_underlying_ptr_address() for variable in store.vars}
            self.gradient = store.grad if has_gradient(store) else None
            self._watched = list(self.ids)
            if is_sparse(store):  # A write to a neighbour can activate its cells.
                for node in sparse_above(node_of(store)):
                    self._watched += [place.id for place in places_below(node)]
        else:
            self.key = id(store)
            self._history = _ARRAY_HISTORIES.setdefault(store, _History())
            self.gradient = None
            if isinstance(store, ti.Ndarray):
                self.gradient = store.grad
                self._watched = [store.arr]

    def current(self) -> Copy:
        history = self._history
        if not destroyed_fields().keys().isdisjoint(self._addresses):
            raise RuntimeError(f"The kernels use {self.label}, which was freed by its tree's `destroy()`.")
        if history.latest is None or not self._watched or history.stamp != traffic().stamp(self._watched):
            copy = copy_of(self.store)
            # Calls that wait for their backward then share one copy.
            if history.latest is None or not are_equal(history.latest, copy):
                history.latest = copy
            history.stamp = traffic().stamp(self._watched)
        return history.latest

    def restore(self, copy: Copy) -> None:
        if not are_equal(self.current(), copy):
            put_back(self.store, copy)

    def neighbours(self) -> list[Any]:
        """The other fields whose values live in this one's sparse cells."""
        nodes = sparse_above(node_of(self.store)) if self.ids else []
        places = places_below(nodes[0]) if nodes else []
        return [field_at(place) for place in places if place.is_primal() and place.id not in self.ids]

    def zero_gradient(self) -> None:
        if self.gradient is None:
            return
        if is_field(self.gradient):
            memory_of(self.gradient, torch.device("cpu")).zero()
        else:
            self.gradient.fill(0)

    def before_any_call(self, found: Copy) -> Copy:
        """`found` itself, unless that is just what an earlier call left."""
        history = self._history
        if history.left is None or history.clean is None or not are_equal(found, history.left):
            return found
        return found if are_equal(found, history.clean) else history.clean

    def note_call(self, clean: Copy) -> None:
        self._history.clean = clean
        self._history.left = self.current()
