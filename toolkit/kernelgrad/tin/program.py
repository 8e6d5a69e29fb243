"""What a layer runs: its kernels over its fields, once for each row of a batch."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .fields import TAICHI_LOCK, Slot
from .memory import put
from .randomness import refusing_random_kernels
from .runtime import field_uses, note_field_use

Row = tuple[int, ...]


@dataclass
class Step:
    name: str
    kernel: Any
    args: tuple[Any, ...]
    # Known to be one kernel, which draws no random numbers. Only running it again finds that out.
    is_plain: bool = False

    def frozen(self) -> "Step":
        """This step with copies of its array arguments, which the caller may change before backward."""
        if not any(isinstance(each, Tensor | np.ndarray) for each in self.args):
            return self
        return Step(self.name, self.kernel, tuple(map(_copy_if_array, self.args)))


def _copy_if_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    return value.copy() if isinstance(value, np.ndarray) else value


@dataclass
class Program:
    steps: list[Step] = field(default_factory=list)
    inputs: list[Slot] = field(default_factory=list)
    outputs: list[Slot] = field(default_factory=list)
    scratch: list[Slot] = field(default_factory=list)
    # A weight is a parameter. A resident is a buffer, which keeps what the kernels write to its field.
    weights: dict[str, Slot] = field(default_factory=dict)
    residents: dict[str, Slot] = field(default_factory=dict)
    grads_since_forward: dict[Slot, Tensor] = field(default_factory=dict)
    # A copy of a layer works in the original's fields, and leaves the internal ones as it found them.
    borrowed: bool = False

    @property
    def internals(self) -> dict[str, Slot]:
        return self.weights | self.residents

    @property
    def sources(self) -> list[Slot]:
        """The fields that a call fills from tensors."""
        return [*self.inputs, *self.internals.values()]

    @property
    def slots(self) -> list[Slot]:
        return self.sources + self.outputs + self.scratch

    def require_alive(self) -> None:
        for slot in self.slots:
            slot.require_alive()


@dataclass
class Call:
    """One call of a layer. All its tensors have the same number of leading dimensions, which broadcast."""

    program: Program
    steps: list[Step]
    # What the call left in each resident's field, and which of them its kernels changed.
    left: dict[str, Tensor] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    # `field_uses()` as the call ended, if the fields then held all that its backward needs.
    ended_at: int | None = None

    def outputs(self, sources: Sequence[Tensor]) -> tuple[Tensor, ...]:
        program = self.program
        batch = batch_shape(program.sources, sources)
        rows = _rows(batch)
        results = [slot.new(batch) for slot in program.outputs]
        residents = dict(zip(program.residents, self.resident_part(sources), strict=True))
        # A checkpoint's forward runs within a backward, whose total it must not cut short.
        if torch._C._current_graph_task_id() == -1:
            program.grads_since_forward.clear()
        with self._using_fields(may_change_residents=True):
            for row in rows:
                self._load(sources, row)
                for step in self.steps:
                    step.kernel(*step.args)
                for slot, result in zip(program.outputs, results, strict=True):
                    slot.values.read(result[row])
                for name, slot in program.residents.items():
                    self.left[name] = _row_of(residents[name], row).detach()
                    if not slot.values.holds(self.left[name]):
                        self.left[name] = slot.values.read()
                        self.changed.add(name)
                if self.changed and len(rows) > 1:
                    raise RuntimeError(
                        f"{program.residents[min(self.changed)].label} is changed by the kernels, so one row of a "
                        "batch would affect the next. Call the layer on one row at a time, or, if the field "
                        "need not last between calls, register it with `register_scratch_field`."
                    )
            if len(rows) == 1 and not program.borrowed and all(step.is_plain for step in self.steps):
                self.ended_at = field_uses()
        return tuple(results)

    def gradients(
        self, sources: Sequence[Tensor], seeds: Sequence[Tensor], wanted: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        program = self.program
        rows = _rows(batch_shape(program.sources + program.outputs, [*sources, *seeds]))
        grads = {
            slot: slot.new(slot.leading(source), zeroed=not rows)
            for slot, source, is_wanted in zip(program.sources, sources, wanted, strict=True)
            if is_wanted and slot.needs_grad
        }
        internals = [slot for slot in program.internals.values() if slot.has_grad]
        steps = [step.frozen() for step in self.steps]
        totals = program.grads_since_forward
        with self._using_fields(may_change_residents=False):
            for row in rows:
                if not self._is_undisturbed(sources, row):
                    self._load(sources, row)
                    with refusing_random_kernels():
                        for step in steps:
                            step.kernel(*step.args)
                            # A step with arrays is a copy here, so it is always run again.
                            step.is_plain = hasattr(step.kernel, "_primal")
                self._seed(seeds, row)
                for step in reversed(steps):
                    step.kernel.grad(*step.args)
                for slot, grad in grads.items():
                    if _place(grad, row) == row:
                        slot.grads.read(grad[row])
                    else:  # An earlier row has used the same values.
                        _row_of(grad, row).add_(slot.grads.read())
                for slot in internals:
                    grad = slot.grads.read()
                    totals[slot] = grad.add_(totals[slot]) if slot in totals else grad
            # Leave in each internal field the sum over the calls that one loss was made from.
            for slot in internals:
                slot.grads.write(totals[slot] if slot in totals else slot.new(zeroed=True))
        return tuple(map(grads.get, program.sources))

    def resident_part(self, sources: Sequence[Tensor]) -> Sequence[Tensor]:
        return sources[len(sources) - len(self.program.residents) :]

    def _is_undisturbed(self, sources: Sequence[Tensor], row: Row) -> bool:
        """Whether the fields are as forward left them. A layer can write an internal one with no launch."""
        ended_at = self.ended_at
        self.ended_at = None
        held = zip(self.program.sources, sources, strict=True)
        return ended_at == field_uses() and all(slot.values.holds(_row_of(each, row)) for slot, each in held)

    def _load(self, sources: Sequence[Tensor], row: Row) -> None:
        program = self.program
        note_field_use()
        for slot in program.outputs + program.scratch:
            slot.values.zero()
        for slot, source in zip(program.sources, sources, strict=True):
            if slot in program.residents.values():
                put(slot.values, _row_of(source, row))
            else:
                slot.values.write(_row_of(source, row))

    def _seed(self, seeds: Sequence[Tensor], row: Row) -> None:
        program = self.program
        seed_of = {slot: seed for slot, seed in zip(program.outputs, seeds, strict=True) if slot.needs_grad}
        for slot in program.slots:
            if slot in seed_of:
                slot.grads.write(_row_of(seed_of[slot], row))
            elif slot.has_grad:
                slot.grads.zero()

    @contextmanager
    def _using_fields(self, may_change_residents: bool) -> Iterator[None]:
        """Afterwards the residents' fields are as they were found, unless the original ran a whole forward."""
        program = self.program
        with TAICHI_LOCK:
            program.require_alive()
            memories = [slot.values for slot in program.residents.values()]
            if program.borrowed:
                memories += [slot.values for slot in program.weights.values()]
                memories += [slot.grads for slot in program.internals.values() if slot.has_grad]
            found = {memory: memory.read() for memory in memories}
            try:
                yield
                if may_change_residents and not program.borrowed:
                    found.clear()
            finally:
                for memory, values in found.items():
                    put(memory, values)


def batch_shape(slots: Sequence[Slot], tensors: Sequence[Tensor]) -> tuple[int, ...]:
    shapes = {slot.label: slot.leading(tensor) for slot, tensor in zip(slots, tensors, strict=True)}
    try:
        return np.broadcast_shapes(*shapes.values()) if any(shapes.values()) else ()
    except ValueError:
        sizes = ", ".join(f"{shape} for {label.lower()}" for label, shape in shapes.items() if shape)
        raise ValueError(f"The tensors' leading dimensions do not broadcast to one batch: {sizes}.") from None


def _rows(batch: tuple[int, ...]) -> list[Row]:
    return list(itertools.product(*map(range, batch)))


def _place(tensor: Tensor, row: Row) -> Row:
    return tuple(0 if size == 1 else index for index, size in zip(row, tensor.shape, strict=False))


def _row_of(tensor: Tensor, row: Row) -> Tensor:
    return tensor[_place(tensor, row)] if row else tensor
