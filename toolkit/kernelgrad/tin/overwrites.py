"""Finds the assignments that are certain to set every element of a field, as in `for i in x: y[i] = ...`."""

import ast
from collections.abc import Iterator
from typing import Any

import taichi as ti

from .nodes import is_sparse, node_of


def whole_field_targets(kernel: ast.FunctionDef) -> Iterator[tuple[Any, Any]]:
    """Each such field, with the element that is assigned. Translation has left each node's value in its `ptr`."""
    for statement in kernel.body:
        for target in _assigned_elements(statement):
            if target.value.ptr.shape == ():
                yield target.value.ptr, target.ptr
        if isinstance(statement, ast.For) and (shape := _trips(statement)) is not None:
            for inner in statement.body:
                for target in _assigned_elements(inner):
                    field = target.value.ptr
                    has_loop_indices = ast.unparse(target.slice) == ast.unparse(statement.target)
                    if has_loop_indices and _plain_shape(field) == shape:
                        yield field, target.ptr


def _assigned_elements(statement: ast.stmt) -> Iterator[Any]:
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            if isinstance(target, ast.Subscript) and _plain_shape(_value(target.value)) is not None:
                yield target


def _trips(loop: ast.For) -> tuple[int, ...] | None:
    """The shape that a loop is certain to run over, or None."""
    if any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(loop)):
        return None
    if not isinstance(loop.iter, ast.Call):
        return _plain_shape(_value(loop.iter))
    function = ast.unparse(loop.iter.func).rpartition(".")[2]
    arguments = tuple(map(_value, loop.iter.args))
    if function == "grouped":
        return _plain_shape(arguments[0])
    is_from_zero = function == "ndrange" or (function == "range" and len(arguments) == 1)
    return arguments if is_from_zero and all(isinstance(size, int) for size in arguments) else None


def _plain_shape(field: Any) -> tuple[int, ...] | None:
    if not isinstance(field, ti.ScalarField | ti.MatrixField):
        return None
    return None if is_sparse(field) or any(node_of(field).offset) else field.shape


def _value(node: ast.expr) -> Any:
    return getattr(node, "ptr", None)
