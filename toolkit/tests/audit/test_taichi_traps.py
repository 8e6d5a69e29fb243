"""Real mistakes with real Taichi, audited with no reference, each beside its repair."""

import os

import pytest
import torch

from kernelgrad import audit

os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
ti = pytest.importorskip("taichi")


@pytest.fixture(scope="module", autouse=True)
def runtime():
    ti.init(arch=ti.cpu)


def field(needs_grad=True, size=2):
    return ti.field(ti.f32, size, needs_grad=needs_grad)


@ti.kernel
def square(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] = x[i] * x[i]


@ti.kernel
def add_square(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] += x[i] * x[i]


@ti.kernel
def squared_norm(x: ti.template(), y: ti.template()):
    for i in y:
        y[i] = ti.Vector([x[0], x[1]]).norm() ** 2


@ti.kernel
def norm_sqr(x: ti.template(), y: ti.template()):
    for i in y:
        y[i] = ti.Vector([x[0], x[1]]).norm_sqr()


@ti.kernel
def serialized_steps(x: ti.template(), path: ti.template()):
    ti.loop_config(serialize=True)
    for t in range(4):
        if t == 0:
            path[t] = x[0] * x[1]
        else:
            path[t] = ti.sin(path[t - 1])


@ti.kernel
def nested_steps(x: ti.template(), path: ti.template()):
    for _ in range(1):
        for t in range(4):
            if t == 0:
                path[t] = x[0] * x[1]
            else:
                path[t] = ti.sin(path[t - 1])


@ti.kernel
def loop_beside_statement(x: ti.template(), y: ti.template()):
    y[0] = x[0]
    for i in range(1, 2):
        y[i] = x[i] * x[i]


@ti.kernel
def square_arrays(x: ti.types.ndarray(), y: ti.types.ndarray()):
    for i in x:
        y[i] = x[i] * x[i]


def layer(kernel, *fields, clears_gradients=True, zeroes_output=True, reloads=True, returns_gradient=True):
    """Runs `kernel` from each field into the next. Each option turns off one duty of a sound layer."""
    steps = list(zip(fields, fields[1:], strict=False))

    def run(x):
        fields[0].from_torch(x.detach().contiguous())
        if zeroes_output:
            fields[-1].fill(0)
        for step in steps:
            kernel(*step)

    class Layer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            run(x)
            return fields[-1].to_torch()

        @staticmethod
        def backward(ctx, upstream):
            if reloads:
                run(*ctx.saved_tensors)
            for each in fields:
                if clears_gradients and each.grad is not None and each.snode.ptr.has_adjoint():
                    each.grad.fill(0)
            fields[-1].grad.from_torch(upstream.contiguous())
            for step in reversed(steps):
                kernel.grad(*step)
            return fields[0].grad.to_torch() if returns_gradient else ()

    return Layer.apply


def found(fn, *values):
    report = audit(fn, torch.tensor(values, dtype=torch.float32, requires_grad=True))
    assert not report.undecided
    return [finding.kind for finding in report.findings], " ".join(f.message for f in report.findings)


@pytest.mark.parametrize(
    ("neglect", "kind"),
    [
        ("clears_gradients", "stale-state"),
        ("zeroes_output", "stale-state"),
        ("reloads", "shared-state"),
        ("returns_gradient", "error"),
    ],
)
def test_a_layer_that_neglects_one_duty(neglect, kind):
    assert found(layer(add_square, field(), field(), **{neglect: False}), 2, 3)[0] == [kind]


def test_the_early_design_which_neither_clears_nor_reloads():
    kinds, words = found(layer(square, field(), field(), clears_gradients=False, reloads=False), 2, 3)
    assert kinds == ["stale-state"]
    assert "a gradient buffer" in words


def test_sound_layers():
    assert found(layer(add_square, field(), field()), 2, 3)[0] == []
    assert found(layer(square, field(), field(), field()), 2, 3)[0] == []


def test_squaring_in_place():
    twice = field()
    kinds, words = found(layer(square, field(), twice, twice), 2, 3)
    assert kinds == ["wrong-gradient"]
    assert "but should be 108" in words


def test_no_needs_grad_in_between():
    assert found(layer(square, field(), field(needs_grad=False), field()), 1, 2)[0] == ["zero-gradient"]


def test_norm_at_zero():
    assert found(layer(squared_norm, field(), field()), 0, 0)[0] == ["non-finite"]
    assert found(layer(norm_sqr, field(), field()), 0, 0)[0] == []


def test_serialized_time_loop():
    assert found(layer(serialized_steps, field(), field(size=4)), 0.5, 2)[0] == ["wrong-gradient"]
    assert found(layer(nested_steps, field(), field(size=4)), 0.5, 2)[0] == []


def test_loop_beside_a_statement():
    kinds, words = found(layer(loop_beside_statement, field(), field()), 2, 3)
    assert kinds == ["error"]
    assert "Mixed usage of for-loops" in words


@ti.data_oriented
class Drifting:
    def __init__(self):
        self.x, self.y, self.weight, self.total = field(), field(), field(), field(needs_grad=False)

    @ti.kernel
    def step(self):
        for i in self.x:
            self.y[i] = self.weight[i] * self.x[i] * self.x[i] + self.total[i]

    @ti.kernel
    def count(self):
        for i in self.x:
            self.total[i] += 1.0


def test_a_tin_layers_fields_are_restored():
    from kernelgrad.tin import Tin

    op, weight = Drifting(), torch.tensor([2.0, 3.0])
    op.total.fill(5)
    tin = Tin(op, "cpu").register_kernel("step").register_kernel("count")
    tin.register_input_field(op.x).register_output_field(op.y)
    tin.register_internal_field(op.weight, value=weight, trainable=True)
    tin.register_internal_field(op.total).finish()
    assert found(torch.nn.Sequential(tin), 2, 3)[0] == ["stale-state"]
    assert op.total.to_torch().tolist() == [5, 5] and op.weight.to_torch().equal(weight)
    assert tin(torch.ones(2)).tolist() == [7, 8]


@pytest.mark.parametrize("detaches", [False, True])
def test_torch_tensor_as_ndarray(detaches):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            y = torch.zeros(x.shape)
            square_arrays(x.detach().contiguous(), y)
            return y

        @staticmethod
        def backward(ctx, upstream):
            (x,) = ctx.saved_tensors
            if detaches or not x.is_contiguous():
                x = x.detach().contiguous().requires_grad_()
            y = torch.zeros(x.shape, requires_grad=True)
            y.grad = upstream.contiguous().clone()
            square_arrays.grad(x, y)
            return x.grad

    assert found(Square.apply, 2, 3)[0] == ([] if detaches else ["writes-grad"])
