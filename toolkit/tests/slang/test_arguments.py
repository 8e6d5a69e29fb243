"""Every form of argument that slangtorch takes, and what is refused before a launch."""

import numpy as np
import pytest
import torch
from torch import ones, tensor, zeros

SCALARS = {"f": 0.5, "d": 0.1, "i": -3, "u": 2**32 - 1, "big": -(2**40), "small": -7, "b": True}
SHAPES = {"v": (1, 10), "m": ((1, 2, 3), (4, 5, 6)), "a": [100, 200, 300], "pairs": [(0, 0), (1000, 0)]}


@pytest.fixture
def module(load):
    return load("arguments")


def test_scalars(module, run):
    out = zeros(7).double()
    run(module.scalars(**SCALARS | {"f": np.float32(0.5), "i": np.int64(-3)}, out=out))
    assert out.tolist() == list(SCALARS.values())


def test_vectors_matrices_and_arrays(module, run):
    out = zeros(3)
    run(module.shapes(**SHAPES, out=out), 3)
    assert out.tolist() == [1241, 1652, 2563]


def test_structs_as_tuples_dicts_and_classes(module, run):
    out, inner = zeros(1), {"counts": [0, 100], "v": (1, 2, 3)}
    for s in [
        (2, ((1, 2, 3), [0, 100]), True, out),
        {"out": out, "negate": True, "inner": inner, "scale": 2},
        module.Settings(scale=2, inner=module.Inner(**inner), negate=True, out=out),
    ]:
        out.zero_()
        run(module.structs(s=s))
        assert out.item() == 94
    for wrong in [(2, inner), {"scale": 2, "inner": inner, "negated": True, "out": out}]:
        with pytest.raises(TypeError, match="s must be a Settings: .* scale, inner, negate, out"):
            module.structs(s=wrong)


def test_differentiable_tensors_in_structs_and_arrays(module, run):
    w, a, b = (module.DiffTensorView(tensor([value]), zeros(1)) for value in (2.0, 3.0, 5.0))
    run(module.layers.bwd(first=(w, ((0, 7), (0, 0))), rest=[a, b], y=(zeros(1), ones(1))))
    assert [pair.grad.item() for pair in (w, a, b)] == [105, 70, 42]


def test_dtypes(module, run):
    dtypes = [torch.half, torch.int64, torch.uint8, torch.int8, torch.int16, torch.bool]
    values = [1.5, 2**40, 255, -8, -300, False]
    tensors = {
        name: tensor([v], dtype=dtype) for name, v, dtype in zip("hlucsb", values, dtypes, strict=True)
    }
    run(module.dtypes(**tensors))
    assert [t.item() for t in tensors.values()] == [2.25, 2**39, 0, -4, -301, True]


def test_four_and_five_dimensions(module, run):
    a, b = torch.arange(48.0).reshape(2, 3, 2, 4), zeros(2, 2, 3, 2, 4)
    run(module.fourAndFive(a=a, b=b))
    assert b[1, 0, 2, 1, 3] == b.sum() == a[1, 2, 0, 3] + 5


def test_tensor_of_vectors(module, run):
    points = torch.arange(6.0).reshape(2, 3)
    run(module.vectors(points=points), 2)
    assert points.tolist() == [[2, 1, 0], [5, 4, 3]]
    with pytest.raises(ValueError, match="points holds vectors, so it must be contiguous"):
        run(module.vectors(points=zeros(3, 2).T))
    with pytest.raises(IndexError, match="must hold a whole vector"):
        run(module.vectors(points=zeros(4, 2)))


@pytest.mark.parametrize(("block", "grid"), [((3, 5, 7), (40, 20, 10)), ((1, 1, 1), (90, 80, 70))])
def test_each_thread_runs_once(module, four_workers, block, grid):
    visits = zeros([b * g for b, g in zip(block, grid, strict=True)]).int()
    module.visit(visits=visits).launchRaw(block, grid)
    assert visits.unique().tolist() == [1]


def test_atomics(module, run):
    t = torch.full((7,), 6).int()
    run(module.atomics(t=t))
    assert t.tolist() == [-1, 9, 4, 7, 5, 8, 2]


@pytest.mark.parametrize("grid", [0, 1])
def test_empty_tensors(load, grid):
    load("gradients").square(x=zeros(0), y=zeros(0)).launchRaw((32, 1, 1), (grid, 1, 1))


def test_forms_of_a_differentiable_tensor(load, run):
    module, x = load("gradients"), tensor([3.0], requires_grad=True)
    for form in [
        x,
        (x,),
        (x, zeros(1)),
        module.DiffTensorView(x),
        module.DiffTensorView(value=x, grad=zeros(1)),
    ]:
        y = zeros(1)
        run(module.square(x=form, y=y))
        assert y.item() == 9


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (ones(2).double(), TypeError, "x must be torch.float32, but it is torch.float64"),
        ([1.0, 2.0], TypeError, "x must be a tensor or a"),
        ((ones(2), ones(2).int()), TypeError, "x.grad must be torch.float32"),
        ((ones(2), ones(1)), ValueError, r"its gradient has shape \(1,\)"),
        ((ones(2), ones(1).expand(2)), ValueError, "x.grad has a stride of 0"),
        (ones([1] * 6), ValueError, "6 dimensions"),
        (tensor(1.0), ValueError, "0 dimensions"),
        (ones(2).to_sparse(), ValueError, "sparse"),
        (ones(2, device="meta"), ValueError, "x is on meta and y.* is on cpu"),
    ],
)
def test_refused_tensors(load, run, x, error, message):
    y = zeros(2)
    with pytest.raises(error, match=f"kernel 'square.bwd': .*{message}"):
        run(load("gradients").square.bwd(x=x, y=(y, ones(2))))
    assert not y.any()


@pytest.mark.parametrize(
    "change", [{"i": 1.5}, {"u": -1}, {"i": 2**31}, {"f": "1"}, {"f": ones(2)}, {"b": 2}]
)
def test_refused_scalars(module, change):
    with pytest.raises((TypeError, ValueError), match=f"'scalars': {next(iter(change))} "):
        module.scalars(**SCALARS | change, out=zeros(7).double())


@pytest.mark.parametrize("change", [{"v": (1, 2, 3)}, {"m": (1, 2)}, {"a": 1}, {"pairs": [(0, 0), (0,)]}])
def test_refused_shapes(module, change):
    with pytest.raises((TypeError, ValueError), match=f"'shapes': {next(iter(change))}.* must"):
        module.shapes(**SHAPES | change, out=zeros(3))


def test_refused_calls(module):
    with pytest.raises(ValueError, match="keyword arguments only"):
        module.atomics(zeros(1))
    with pytest.raises(ValueError, match="has no argument 'u' and is missing 't'"):
        module.atomics(u=zeros(1))
    with pytest.raises(ValueError, match=r"Mark it \[Differentiable\]"):
        module.atomics.bwd(t=zeros(1))
    with pytest.raises(AttributeError, match="no kernel 'atomic'.*atomics"):
        module.atomic(t=zeros(1))


@pytest.mark.parametrize("block", [(1025, 1, 1), (32, 33, 1), (1, 1, 65), (0, 1, 1), (1, 1), 32, (1.0, 1, 1)])
def test_blocks_that_cuda_refuses(module, block):
    with pytest.raises(ValueError, match="blockSize"):
        module.atomics(t=zeros(7).int()).launchRaw(block, (1, 1, 1))


@pytest.mark.parametrize("grid", [(2**31, 1, 1), (1, 65536, 1), (-1, 1, 1)])
def test_grids_that_cuda_refuses(module, grid):
    with pytest.raises(ValueError, match="gridSize"):
        module.atomics(t=zeros(7).int()).launchRaw((1, 1, 1), grid)
