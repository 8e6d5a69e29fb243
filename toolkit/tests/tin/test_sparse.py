"""A loop over a sparse field visits its active cells, so no call may inherit those of another."""

import pytest
import torch

ti = pytest.importorskip("taichi")
from .support import assert_agrees, field, layer_of, unfinished  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def taichi():
    ti.init(arch=ti.cpu)


CALLS = [[1.0, 2.0, 3.0, 0.5], [2.0, -1.0, -1.0, -1.0], [1.0, 0.5, -2.0, -1.0]]

NODES = {
    "pointer": lambda: ti.root.pointer(ti.i, 4),
    "bitmasked": lambda: ti.root.bitmasked(ti.i, 4),
    "dynamic": lambda: ti.root.dynamic(ti.i, 4, chunk_size=2),
    "pointer, bitmasked": lambda: ti.root.pointer(ti.i, 2).bitmasked(ti.i, 2),
    "dense, pointer, dense": lambda: ti.root.dense(ti.i, 2).pointer(ti.i, 2).dense(ti.i, 1),
}


@pytest.fixture(scope="module")
def ends(taichi):
    return field(), field(())


def sparse(node):
    made = ti.field(ti.f32)
    node.place(made, made.grad)
    return made


@ti.kernel
def keep_positive(x: ti.template(), kept: ti.template()):
    for i in x:
        if x[i] > 0:
            kept[i] += x[i]


@ti.kernel
def add_up(kept: ti.template(), y: ti.template()):
    for i in kept:
        y[None] += (kept[i] + 1) ** 2


def positive_part(x):
    return ((x + 1) ** 2 * (x > 0)).sum(-1)


@pytest.mark.parametrize("kind", NODES)
def test_scratch_starts_empty(ends, kind):
    (x, y), kept = ends, sparse(NODES[kind]())
    kept[3] = 7
    layer = layer_of(x, y, (keep_positive, x, kept), (add_up, kept, y), scratch=[kept])
    for values in [*reversed(CALLS), CALLS]:
        assert_agrees(layer, positive_part, values, between=lambda: layer(torch.ones(4)))


def test_lists_start_empty(ends):
    (x, y), chosen = ends, ti.field(ti.i32)
    ti.root.dense(ti.i, 2).dynamic(ti.j, 4).place(chosen)

    @ti.kernel
    def choose():
        for i in x:
            if x[i] > 0:
                chosen[i % 2].append(i)

    @ti.kernel
    def add_chosen():
        for row, place in chosen:
            y[None] += (x[chosen[row, place]] + 1) ** 2

    layer = layer_of(x, y, ti.ad.no_grad(choose), add_chosen, scratch=[chosen])
    for values in CALLS:
        assert_agrees(layer, positive_part, values)


def test_a_cell_that_a_kernel_deactivated_brings_back_no_value(ends):
    (x, y), node = ends, NODES["bitmasked"]()
    kept = sparse(node)
    steps = (keep_positive, x, kept), (add_up, kept, y), ti.ad.no_grad(node.deactivate_all)
    layer = layer_of(x, y, *steps, scratch=[kept])
    for values in map(torch.tensor, CALLS):
        assert layer(values) == positive_part(values)


@pytest.mark.parametrize("gradient_apart", [False, True])
def test_sparse_inputs_and_outputs(ends, gradient_apart):
    x, kept, y = sparse(NODES["pointer"]()), ti.field(ti.f32), ends[1]
    node = NODES["pointer"]()
    node.place(kept)
    (NODES["pointer"]() if gradient_apart else node).place(kept.grad)
    layer = unfinished(x, kept, (keep_positive, x, kept), (add_up, kept, y)).register_output_field(y).finish()
    for values in CALLS:
        assert_agrees(lambda x: torch.add(*layer(x)), lambda x: x.relu() + positive_part(x), values)


def test_an_output_keeps_the_cells_that_the_user_chose(ends):
    x, chosen = ends[0], sparse(NODES["pointer"]())
    chosen[2] = 0

    @ti.kernel
    def run():
        for i in chosen:
            chosen[i] = 3 * x[i]

    layer = layer_of(x, chosen, run)
    for values in CALLS:
        assert_agrees(layer, lambda x: x * torch.tensor([0, 0, 3, 0]), values)


def test_scratch_in_the_cells_of_a_lasting_field(ends):
    (x, y), node, constant = ends, NODES["pointer"](), ti.field(ti.f32)
    kept = sparse(node)
    node.place(constant)
    constant[0] = 4
    layer = layer_of(x, y, (keep_positive, x, kept), (add_up, kept, y), scratch=[kept])
    assert_agrees(layer, positive_part, CALLS[1])
    for _ in range(2):
        with pytest.raises(RuntimeError, match="Scratch field 0 is sparse.*different nodes"):
            layer(torch.ones(4))
    assert constant[0] == 4


def test_backward_sees_the_cells_that_an_internal_field_had(ends):
    (x, y), mask = ends, ti.field(ti.f32)
    NODES["pointer"]().place(mask)
    mask[0] = 1

    @ti.kernel
    def run():
        for i in mask:
            y[None] += (mask[i] + 1) * x[i]

    layer = unfinished(x, y, run).register_internal_field(mask).finish()
    assert_agrees(layer, lambda x: 2 * x[0], CALLS[0], between=lambda: mask.__setitem__(2, 4))
    assert_agrees(layer, lambda x: 2 * x[0] + 5 * x[2], CALLS[0])
