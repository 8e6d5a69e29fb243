"""Builds of a kernel that keep every index in range.

The spot check moves the inputs. Where an index follows from one, as a particle's cell does from its position, the
kernel itself would then read or write outside a field. Taichi's debug mode reports that, but does not prevent it.
"""

from collections.abc import Callable
from typing import Any

import taichi as ti
from taichi.lang import impl
from taichi.lang.any_array import AnyArray
from taichi.lang.expr import Expr
from taichi.lang.kernel_impl import Kernel

from .nodes import node_of
from .patching import wrapped


def launch_clamped(kernel: Any, *args: Any) -> None:
    if "_clamped" not in vars(kernel):
        kernel._clamped = Kernel(kernel.func, kernel.autodiff_mode, kernel.classkernel)
    with wrapped(impl, "subscript", _clamped_subscript):
        kernel._clamped(*args)


def _clamped_subscript(
    subscript: Callable[..., Any], builder: Any, value: Any, *indices: Any, **options: Any
) -> Any:
    bounds = _bounds(value)
    if bounds:
        scalars = [scalar for index in indices for scalar in _scalars(subscript, builder, index)]
        if len(scalars) == len(bounds):
            indices = tuple(_clamped(index, *limits) for index, limits in zip(scalars, bounds, strict=True))
    return subscript(builder, value, *indices, **options)


def _bounds(value: Any) -> list[tuple[Any, Any]]:
    """The first and the last index along each axis."""
    if isinstance(value, ti.ScalarField | ti.MatrixField):
        offsets = node_of(value).offset or [0] * len(value.shape)
        return [(first, first + size - 1) for first, size in zip(offsets, value.shape, strict=True)]
    if isinstance(value, AnyArray):
        return [(0, size - 1) for size in value.shape]
    if isinstance(value, Expr) and value.is_tensor():
        return [(0, size - 1) for size in value.get_shape()]
    return []


def _scalars(subscript: Callable[..., Any], builder: Any, index: Any) -> list[Any]:
    if isinstance(index, ti.Matrix):
        return index.to_list()
    if isinstance(index, list | tuple):
        return list(index)
    if isinstance(index, Expr) and index.is_tensor():
        vector = impl.expr_init(index)
        return [subscript(builder, vector, axis) for axis in range(index.n)]
    return [index]


def _clamped(index: Any, first: Any, last: Any) -> Any:
    return ti.min(ti.max(index, first), last) if isinstance(index, Expr) else index
