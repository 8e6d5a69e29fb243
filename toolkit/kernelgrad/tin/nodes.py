"""Questions about Taichi's trees of fields. A node here is the object behind an `SNode`, its `ptr`."""

from collections.abc import Iterator
from typing import Any

import taichi as ti
from taichi.lang import impl
from taichi.lang.expr import Expr

# The ids of the nodes that hold a field's members. Two objects with the same ids are the same field.
Ids = tuple[int, ...]


def ids_of(field: Any) -> Ids:
    return tuple(variable.ptr.snode().id for variable in field.vars)


def node_of(field: Any) -> Any:
    return field.vars[0].ptr.snode()


def members_of(field: Any) -> list[Any]:
    return [field_at(variable.ptr.snode()) for variable in field.vars]


def places_below(node: Any) -> Iterator[Any]:
    if node.is_place():
        yield node
    for index in range(node.get_num_ch()):
        yield from places_below(node.get_ch(index))


def field_at(place: Any) -> Any:
    """Always the same object, since Taichi builds a kernel again for each new one."""
    fields = vars(impl.get_runtime()).setdefault("fields_by_place", {})
    if place.id not in fields:
        fields[place.id] = ti.ScalarField(Expr(place.get_expr()))
    return fields[place.id]


def sparse_above(node: Any) -> list[Any]:
    """The sparse nodes on the way from this node to its root, the nearest first."""
    found = []
    while node is not None:
        if node.type.name in ("pointer", "bitmasked", "dynamic"):
            found.append(node)
        node = node.parent
    return found


def is_sparse(field: Any) -> bool:
    return any(sparse_above(variable.ptr.snode()) for variable in field.vars)


def has_gradient(field: Any) -> bool:
    return node_of(field).has_adjoint()
