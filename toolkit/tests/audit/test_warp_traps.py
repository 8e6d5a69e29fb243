"""Real mistakes with real Warp, audited with no reference, each beside its repair."""

import pytest
import torch

from kernelgrad import audit

wp = pytest.importorskip("warp")
Floats = wp.array(dtype=float)


@pytest.fixture(scope="module", autouse=True)
def runtime():
    wp.init()


@wp.kernel
def square(x: Floats, y: Floats):
    i = wp.tid()
    y[i] = x[i] * x[i]


@wp.kernel
def times(x: Floats, factor: Floats, y: Floats):
    i = wp.tid()
    y[i] = x[i] * factor[i]


@wp.kernel
def times_in_place(x: Floats, y: Floats):
    i = wp.tid()
    y[i] *= x[i]


@wp.kernel
def written_twice(x: Floats, y: Floats):
    i = wp.tid()
    y[i] = 10.0 * x[i]
    y[i] = 3.0 * x[i]


@wp.kernel
def dynamic_product(x: Floats, y: Floats):
    p = float(1.0)  # noqa: UP018 - Warp's spelling of a variable that a loop may change
    for k in range(x.shape[0]):
        p = p * x[k]
    y[wp.tid()] = p


@wp.kernel
def static_product(x: Floats, y: Floats):
    p = 1.0
    for k in range(3):
        p = p * x[k]
    y[wp.tid()] = p


def power(trips):
    @wp.kernel
    def kernel(x: Floats, y: Floats):
        p = float(1.0)  # noqa: UP018
        for _ in range(trips):
            p = p * x[0]
        y[0] = p

    return kernel


POWER_16, POWER_17 = power(16), power(17)


@wp.kernel
def squared_sum(x: Floats, y: Floats):
    total = float(0.0)  # noqa: UP018
    for k in range(x.shape[0]):
        total += x[k]
    y[0] = total * total


@wp.func
def add_up(x: Floats):
    total = float(0.0)  # noqa: UP018
    for k in range(x.shape[0]):
        total += x[k]
    return total


@wp.kernel
def squared_sum_in_func(x: Floats, y: Floats):
    total = add_up(x)
    y[0] = total * total


@wp.kernel
def sqrt_length(x: Floats, y: Floats):
    y[0] = wp.sqrt(x[0] * x[0] + x[1] * x[1])


@wp.kernel
def safe_length(x: Floats, y: Floats):
    y[0] = wp.length(wp.vec2(x[0], x[1]))


@wp.kernel
def where_root(x: Floats, y: Floats):
    i = wp.tid()
    y[i] = wp.where(x[i] > 0.0, wp.sqrt(x[i]), 0.0)


@wp.kernel
def branch_root(x: Floats, y: Floats):
    i = wp.tid()
    if x[i] > 0.0:
        y[i] = wp.sqrt(x[i])


@wp.kernel
def scale_by_value(x: Floats, factor: float, y: Floats):
    i = wp.tid()
    y[i] = factor * x[i]


def launch(kernel, *arrays, **options):
    wp.launch(kernel, len(arrays[-1]), list(arrays), device="cpu", **options)


def fresh(x, size=None, requires_grad=True):
    return wp.zeros(size or len(x), dtype=float, device="cpu", requires_grad=requires_grad)


def once(kernel, size=None):
    def program(x):
        y = fresh(x, size)
        launch(kernel, x, y)
        return y

    return program


def squarings(count, buffers):
    def program(x):
        pool = buffers(x)
        for step in range(count):
            launch(square, x, x := pool[step % len(pool)])
        return x

    return program


def cube(in_place):
    def program(x):
        y, z = once(square)(x), fresh(x)
        launch(times_in_place, x, y) if in_place else launch(times, x, y, z)
        return y if in_place else z

    return program


class Taped(torch.autograd.Function):
    """A sound bridge to a program of Warp launches, so that any finding is the program's."""

    @staticmethod
    def forward(ctx, x, program):
        ctx.save_for_backward(x)
        ctx.program = program
        return wp.to_torch(program(wp.from_torch(x.detach().contiguous())), requires_grad=False)

    @staticmethod
    def backward(ctx, upstream):
        x = wp.from_torch(ctx.saved_tensors[0].detach().contiguous(), requires_grad=True)
        with wp.Tape() as tape:
            y = ctx.program(x)
        tape.backward(grads={y: wp.from_torch(upstream.contiguous().clone())})
        return wp.to_torch(x.grad), None


def kinds(report):
    return sorted(finding.kind for finding in report.findings)


def leaf(*values):
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


KERNEL_TRAPS = {
    "product in a run-time loop": (
        once(dynamic_product, 1), once(static_product, 1), (2, 3, 4),
        "wrong-gradient", "is 288 but should be 12",
    ),
    "loop past the unroll limit": (
        once(POWER_17), once(POWER_16), (1.1,), "wrong-gradient", "is 128.6 but should be 78.11",
    ),
    "sum in a run-time loop, squared": (
        once(squared_sum, 1), once(squared_sum_in_func, 1), (1, 2, 3),
        "zero-gradient", "is 0 but should be 12",
    ),
    "reused buffers": (
        squarings(4, lambda x: [fresh(x), fresh(x)]), squarings(4, lambda x: [fresh(x) for _ in range(4)]),
        (1.1, 1.2), "wrong-gradient", "is 6563 but should be 246.5",
    ),
    "multiplying in place": (cube(True), cube(False), (2, 3), "wrong-gradient", "is 45 but should be 27"),
    "no requires_grad in between": (
        squarings(2, lambda x: [fresh(x, requires_grad=False), fresh(x)]),
        squarings(2, lambda x: [fresh(x), fresh(x)]), (1, 2), "zero-gradient", "is 0 but should be 32",
    ),
    "sqrt at zero": (once(sqrt_length, 1), once(safe_length, 1), (0, 0), "non-finite", "is nan"),
    "where with NaN": (once(where_root), once(branch_root), (-1, 4), "non-finite", "`x.grad[0]` is nan"),
}  # fmt: skip


@pytest.mark.parametrize("trap", KERNEL_TRAPS)
def test_kernel_trap_and_its_repair(trap):
    broken, repaired, values, kind, words = KERNEL_TRAPS[trap]
    report = audit(Taped.apply, leaf(*values), broken)
    assert kinds(report) == [kind], report
    assert words in report.findings[0].message
    report = audit(Taped.apply, leaf(*values), repaired)
    assert report.ok and not report.undecided, report


USUAL_FAULTS = ["layout", "mutates-upstream", "unsaved-input", "writes-grad"]


def usual_pattern(faults):
    """The bridge of older examples and forum answers, with every fault but `faults` repaired."""

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            if "unsaved-input" not in faults:
                ctx.save_for_backward(x)
            x = x if "writes-grad" in faults else x.detach()
            if "layout" not in faults and not x.is_contiguous():
                x = x.contiguous()
            ctx.x = wp.from_torch(x, requires_grad=True)
            ctx.y = fresh(ctx.x)
            launch(square, ctx.x, ctx.y)
            return wp.to_torch(ctx.y, requires_grad=False)

        @staticmethod
        def backward(ctx, upstream):
            _ = ctx.saved_tensors
            upstream = upstream if "layout" in faults else upstream.contiguous()
            ctx.y.grad = wp.from_torch(upstream)
            if "mutates-upstream" not in faults:
                ctx.y.grad = wp.from_torch(upstream.clone())
            if "writes-grad" not in faults:
                ctx.x.grad = fresh(ctx.x, requires_grad=False)
            launch(square, ctx.x, ctx.y, adj_inputs=[None, None], adjoint=True)
            return wp.to_torch(ctx.x.grad)

    return Square.apply


@pytest.mark.parametrize("reference", [None, torch.square])
@pytest.mark.parametrize("faults", [USUAL_FAULTS, [], *([fault] for fault in USUAL_FAULTS)], ids=str)
def test_each_cause_in_the_usual_pattern_gives_one_finding(faults, reference):
    report = audit(usual_pattern(faults), leaf(1, -2, 3, 0.5), reference=reference)
    assert kinds(report) == faults, report


def forward(kernel, x):
    y = torch.zeros(x.shape)
    launch(kernel, wp.from_torch(x.detach().contiguous()), wp.from_torch(y))
    return y


def adjoint(kernel, x, upstream):
    """The adjoint launch, into gradient buffers that are no array's own `.grad`."""
    tensors = [
        x.detach().contiguous(),
        torch.zeros(x.shape),
        torch.zeros(x.shape),
        upstream.contiguous().clone(),
    ]
    arrays = [wp.from_torch(tensor, return_ctype=True) for tensor in tensors]
    wp.launch(kernel, len(x), arrays[:2], adj_inputs=arrays[2:], adjoint=True, device="cpu")
    return tensors[2]


class OwnBuffers(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, kernel):
        ctx.save_for_backward(x)
        ctx.kernel = kernel
        return forward(kernel, x)

    @staticmethod
    def backward(ctx, upstream):
        return adjoint(ctx.kernel, *ctx.saved_tensors, upstream), None


def test_own_buffers_are_sound_unless_an_output_is_written_twice():
    assert audit(OwnBuffers.apply, leaf(1, 2), square).ok
    (finding,) = audit(OwnBuffers.apply, leaf(1, 2), written_twice).findings
    assert "is 13 but should be 3" in finding.message


@wp.kernel
def square_through_a_view(x: wp.array2d(dtype=float), y: wp.array2d(dtype=float)):
    row = x[wp.tid()]
    y[wp.tid(), 0] = row[0] * row[0]


def test_a_view_is_suggested_where_lent_buffers_get_nothing():
    x = torch.ones(2, 1, requires_grad=True)
    (finding,) = audit(OwnBuffers.apply, x, square_through_a_view).findings
    assert finding.kind == "zero-gradient"
    assert "a view such as `row = x[r]`" in finding.cause and "Slang" not in finding.message


def test_a_value_argument_receives_no_gradient():
    def program(x):
        y = fresh(x)
        launch(scale_by_value, wp.ones(1, dtype=float, device="cpu"), float(x.numpy()[0]), y)
        return y

    assert kinds(audit(Taped.apply, leaf(2), program)) == ["zero-gradient"]


@pytest.mark.parametrize("factor", [1, 2])
def test_custom_op_with_a_doubled_gradient(factor):
    @torch.library.custom_op(f"audit_tests::square_{factor}", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return forward(square, x)

    op.register_autograd(
        lambda ctx, upstream: factor * adjoint(square, *ctx.saved_tensors, upstream),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    report = audit(op, leaf(1, 2, 3))
    assert kinds(report) == ["wrong-gradient"] * (factor - 1)
    assert ("2 times the right value" in str(report)) == (factor == 2)
