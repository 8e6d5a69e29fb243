"""Takes a copy of any field or array that a kernel can use, and puts it back."""

from typing import Any

import numpy as np
import taichi as ti
import torch

from .cells import read_cells, write_cells
from .memory import memory_of
from .nodes import is_sparse, members_of

Copy = list[np.ndarray]

_TENSOR_DTYPES = (ti.f16, ti.f32, ti.f64, ti.i8, ti.i16, ti.i32, ti.i64, ti.u8)
_CPU = torch.device("cpu")


def fits_a_tensor(field: Any) -> bool:
    return field.dtype in _TENSOR_DTYPES and not is_sparse(field)


def copy_of(store: Any) -> Copy:
    if isinstance(store, ti.Ndarray):
        return [store.to_numpy()]
    if isinstance(store, torch.Tensor):
        return [store.numpy(force=True).copy()]
    if isinstance(store, np.ndarray):
        return [store.copy()]
    if fits_a_tensor(store):
        return [memory_of(store, _CPU).read().numpy()]
    return [array for member in members_of(store) for array in read_cells(member)]


def put_back(store: Any, copy: Copy) -> None:
    if isinstance(store, ti.Ndarray):
        store.from_numpy(copy[0])
    elif isinstance(store, torch.Tensor):
        store.data.copy_(torch.from_numpy(copy[0]))
    elif isinstance(store, np.ndarray):
        store[...] = copy[0]
    elif fits_a_tensor(store):
        memory_of(store, _CPU).write(torch.from_numpy(copy[0]))
    else:
        for member, indices, values in zip(members_of(store), copy[::2], copy[1::2], strict=True):
            write_cells(member, (indices, values))


def are_equal(first: Copy, second: Copy) -> bool:
    # The comparison that allows NaN is much slower.
    return first is second or all(
        np.array_equal(one, other) or np.array_equal(one, other, equal_nan=True)
        for one, other in zip(first, second, strict=True)
    )
