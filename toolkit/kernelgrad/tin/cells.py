"""The active cells of a scalar field, as a list. A sparse field can be far too large to copy as a whole."""

from typing import Any

import numpy as np
import taichi as ti
from taichi._lib import core

from .nodes import field_at, node_of, places_below, sparse_above

# The indices in ascending order, a row for each cell, and the values.
Cells = tuple[np.ndarray, np.ndarray]


def count_cells(member: Any) -> int:
    return _gather(member, *_room_for(member, 1))


def read_cells(member: Any) -> Cells:
    count = count_cells(member)
    indices, values = _room_for(member, count)
    if count:
        _gather(member, indices, values)
    order = np.lexsort(indices.T[::-1])
    return indices[order], values[order]


def write_cells(member: Any, cells: Cells) -> None:
    """Makes these cells active, and no others. What shares a cell with them keeps its values in those that stay."""
    sparse = sparse_above(node_of(member))
    if sparse and not np.array_equal(read_cells(member)[0], cells[0]):
        neighbours = [field_at(place) for place in places_below(sparse[0])]
        kept = [(neighbour, read_cells(neighbour)) for neighbour in neighbours]
        empty(sparse[0])
        for neighbour, (indices, values) in kept:
            if neighbour.shape == member.shape:
                stays = np.isin(_as_records(indices), _as_records(cells[0]))
                indices, values = indices[stays], values[stays]
            _put(neighbour, (indices, values))
    _put(member, cells)


def activate_all(member: Any) -> None:
    """For a field that has no active cell."""
    _zero_every_index(member)


def empty(node: Any) -> None:
    """Deactivates every cell below a sparse node, and leaves no value that a later activation would bring back."""
    for place in places_below(node):
        if all(each.type.name == "bitmasked" for each in sparse_above(place)):
            # Its memory is never freed, and keeps its values even in a cell that a kernel has deactivated.
            _zero_every_index(field_at(place))
        elif sparse_above(place)[0].type.name == "bitmasked":
            field_at(place).fill(0)
    _deactivate_below(node)


def _deactivate_below(node: Any) -> None:
    """As `SNode.deactivate_all` does, which also prints a warning about its own code."""
    for index in range(node.get_num_ch()):
        _deactivate_below(node.get_ch(index))
    if node.type.name in ("pointer", "bitmasked"):
        _deactivate(ti.SNode(node))
    elif node.type.name == "dynamic":
        ti.SNode(node).deactivate_all()


def _room_for(member: Any, count: int) -> Cells:
    indices = np.zeros((count, max(1, len(member.shape))), np.int32)
    return indices, np.zeros(count, np.int64 if core.is_integral(member.dtype) else np.float64)


def _put(member: Any, cells: Cells) -> None:
    if len(cells[1]):
        _scatter(member, *cells)


def _as_records(indices: np.ndarray) -> np.ndarray:
    return indices.view(np.dtype((np.void, indices.itemsize * indices.shape[1])))[:, 0]


@ti.kernel
def _deactivate(node: ti.template()):  # type: ignore[no-untyped-def, valid-type]
    for index in ti.grouped(node):
        ti.deactivate(node, [int(index[axis]) for axis in ti.static(range(len(node.shape)))])


@ti.kernel
def _gather(member: ti.template(), indices: ti.types.ndarray(), values: ti.types.ndarray()) -> ti.i32:  # type: ignore[valid-type]
    count = 0
    for index in ti.grouped(member):
        row = ti.atomic_add(count, 1)
        if row < values.shape[0]:
            values[row] = member[index]
            for axis in ti.static(range(len(member.shape))):
                indices[row, axis] = index[axis]
    return count


@ti.kernel
def _scatter(member: ti.template(), indices: ti.types.ndarray(), values: ti.types.ndarray()):  # type: ignore[no-untyped-def, valid-type]
    for row in values:
        index = [indices[row, axis] for axis in ti.static(range(len(member.shape)))]
        if ti.static(not core.is_quant(member.dtype)):
            member[index] = ti.cast(values[row], member.dtype)
        elif ti.static(core.is_integral(member.dtype)):  # Nothing can be cast to a quantised type.
            member[index] = ti.cast(values[row], ti.i32)
        else:
            member[index] = ti.cast(values[row], ti.f32)


@ti.kernel
def _zero_every_index(member: ti.template()):  # type: ignore[no-untyped-def, valid-type]
    for index in ti.grouped(ti.ndrange(*ti.static(_bounds(member)))):
        member[index] = 0


def _bounds(member: Any) -> list[tuple[int, int]]:
    offsets = node_of(member).offset or [0] * len(member.shape)
    return [(offset, offset + size) for offset, size in zip(offsets, member.shape, strict=True)]
