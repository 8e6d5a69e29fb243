"""Tin reads and writes most fields in place. Whatever the layout, that must agree with Taichi's own copies."""

import pytest
import torch
from torch.testing import assert_close

from kernelgrad import audit

ti = pytest.importorskip("taichi")
from kernelgrad.tin import EmptyTin  # noqa: E402
from kernelgrad.tin.fields import Slot  # noqa: E402
from kernelgrad.tin.memory import InPlace  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def taichi():
    ti.init(arch=ti.cpu)


def placed(block, field=None):
    """A field between two neighbours, which no copy may touch."""
    field = ti.field(ti.f32) if field is None else field
    neighbours = ti.field(ti.u8), ti.field(ti.f64)
    block().place(neighbours[0], field, neighbours[1])
    return field, neighbours


STRIDED = {
    "no axes": lambda: (ti.field(ti.f32, ()), ()),
    "one element": lambda: (ti.field(ti.f32, (1, 1)), ()),
    "three axes": lambda: (ti.field(ti.f64, (3, 1, 7)), ()),
    "bytes": lambda: (ti.field(ti.u8, (5, 3)), ()),
    "halves": lambda: (ti.field(ti.f16, 9), ()),
    "vectors": lambda: (ti.Vector.field(3, ti.f32, (2, 5)), ()),
    "one vector": lambda: (ti.Vector.field(3, ti.f32, ()), ()),
    "matrices": lambda: (ti.Matrix.field(2, 3, ti.f32, 5), ()),
    "columns": lambda: (ti.Matrix.field(2, 1, ti.f32, 5), ()),
    "structure of arrays": lambda: (ti.Matrix.field(2, 3, ti.f32, 5, layout=ti.Layout.SOA), ()),
    "interleaved": lambda: placed(lambda: ti.root.dense(ti.ij, (3, 5))),
    "interleaved vectors": lambda: placed(lambda: ti.root.dense(ti.i, 5), ti.Vector.field(2, ti.f32)),
}
OTHERS = {
    "offset": lambda: (ti.field(ti.i32, (3, 5), offset=(-2, 4)), ()),
    "column major": lambda: (ti.field(ti.f32, (3, 5), order="ji"), ()),
    "blocked": lambda: placed(lambda: ti.root.dense(ti.ij, 3).dense(ti.ij, 2)),
    "sparse": lambda: placed(lambda: ti.root.pointer(ti.i, 3).dense(ti.i, 2)),
    "masked": lambda: placed(lambda: ti.root.bitmasked(ti.i, 4)),
}


@pytest.mark.parametrize("layout", STRIDED | OTHERS)
def test_copies_agree_with_taichi(layout):
    field, neighbours = (STRIDED | OTHERS)[layout]()
    for neighbour in neighbours:
        for index in torch.ones(neighbour.shape).nonzero().tolist():
            neighbour[tuple(index)] = 7  # one at a time, which also brings a sparse field's cells to life
    slot = Slot(field, "The field", None, torch.device("cpu"))
    assert isinstance(slot.values, InPlace) == (layout in STRIDED)

    values = (1 + torch.arange(torch.Size(slot.shape).numel())).reshape(slot.shape).to(slot.dtype)
    slot.values.write(values)
    assert_close(field.to_torch().reshape(slot.shape), values)
    assert slot.values.holds(values) and not slot.values.holds(values + 1)
    copy = slot.values.read()
    slot.values.zero()
    assert_close(copy, values, check_stride=layout in STRIDED)
    assert not field.to_torch().any()
    assert all((neighbour.to_torch() == 7).all() for neighbour in neighbours)


@pytest.mark.parametrize("order", [(2, 1, 0), (0, 2, 1)])
def test_components_out_of_order_get_no_array(order):
    field = ti.Vector.field(3, ti.f32)
    ti.root.dense(ti.i, 4).place(*map(field.get_scalar_field, order))
    assert not isinstance(Slot(field, "The field", None, torch.device("cpu")).values, InPlace)


@pytest.mark.parametrize("order", [None, "ji"])
def test_gradients_through_both_kinds_of_copy(order):
    x, y = (ti.field(ti.f32, (3, 5), order=order, needs_grad=True) for _ in range(2))

    @ti.kernel
    def cube():
        for i, j in x:
            y[i, j] += x[i, j] * x[i, j] * x[i, j]

    layer = EmptyTin("cpu").register_kernel(cube).register_input_field(x).register_output_field(y).finish()
    points = torch.linspace(-2, 2, 15).reshape(3, 5).requires_grad_()
    audit(layer, points, reference=lambda x: x**3).raise_if_failed()
