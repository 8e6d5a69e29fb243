"""Keeps a layer's buffers up with its untrained fields, which other code is free to write to."""

from typing import Any

import torch

from .fields import Slot
from .launches import TAICHI_LOCK


class FieldBuffers(dict[str, Any]):
    """A module's `_buffers`. Every way to a buffer leads through here, and first collects its field's changes."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: dict[str, Slot] = {}
        self._last_seen: dict[str, torch.Tensor] = {}

    def follow(self, name: str, slot: Slot) -> None:
        self._slots[name] = slot
        self[name] = slot.new(zeroed=True)
        self._last_seen[name] = slot.new(zeroed=True)

    def saw(self, name: str, values: torch.Tensor) -> None:
        """Note what the layer itself has left in a field, so that it is not taken for another's change."""
        self._last_seen[name] = values

    def __getitem__(self, name: str) -> Any:
        buffer = super().__getitem__(name)
        if name in self._slots:
            # Under `torch.func` a new tensor would have no memory to read the field into.
            with TAICHI_LOCK, torch._C._DisableFuncTorch(), torch.no_grad():
                self._slots[name].require_alive()
                memory = self._slots[name].values
                if not memory.holds(self._last_seen[name]):
                    self.saw(name, memory.read())
                    buffer.copy_(self._last_seen[name])
        return buffer

    def items(self) -> Any:
        return {name: self[name] for name in self}.items()
