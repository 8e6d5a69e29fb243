"""Findings about how a function is called, rather than about its formula."""

import itertools

import pytest
import torch

from kernelgrad import audit

either_way = pytest.mark.parametrize("reference", [None, torch.square])


def function(forward=None, backward=None):
    """Squaring, with either pass replaced."""

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x) if forward else x * x

        @staticmethod
        def backward(ctx, upstream):
            (x,) = ctx.saved_tensors
            return backward(x, upstream) if backward else 2 * x * upstream

    return Square.apply


def findings(fn, reference=None, shape=(3, 4)):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    return audit(fn, x, reference=reference).findings


def raw(tensor, extra=0):
    """The tensor's memory as a kernel that ignores strides sees it."""
    return torch.empty(0).set_(tensor.untyped_storage(), tensor.storage_offset(), (tensor.numel() + extra,))


def wipes_grad(x, upstream):
    if x.grad is not None:
        x.grad.zero_()
    return 2 * x * upstream


def writes_grad_and_returns_none(x, upstream):
    x.grad = 2 * x * upstream


def overruns(x):
    raw(x, 1)[-1] = 0
    return x * x


KEPT = torch.zeros(3, 4)
CASES = {
    "kernel changes input": (function(lambda x: x.data.square_().clone()), "mutates-input", "forward"),
    "torch changes input": (lambda x: x.square_(), "mutates-input", "in place"),
    "backward changes input": (
        function(None, lambda x, up: 2 * x.data.mul_(up)),
        "mutates-input",
        "backward",
    ),
    "write past the end": (function(overruns), "mutates-input", "outside `x`"),
    "upstream changed": (function(None, lambda x, up: up.data.mul_(2 * x)), "mutates-upstream", "3*h"),
    "grad wiped": (function(None, wipes_grad), "writes-grad", "destroys"),
    "grad written": (function(None, writes_grad_and_returns_none), "writes-grad", "`x.grad["),
    "output accumulates": (function(lambda x: KEPT.add_(x * x).clone()), "stale-state", "an output"),
    "output reused": (function(lambda x: KEPT.data.copy_(x * x)), "shared-state", "`output["),
    "gradient reused": (
        function(None, lambda x, up: KEPT.data.copy_(2 * x * up)),
        "shared-state",
        "`x.grad[",
    ),
    "input strides": (function(lambda x: raw(x).view(3, 4) ** 2), "layout", "`x` is transposed"),
    "upstream strides": (function(None, lambda x, up: 2 * x * raw(up).view(3, 4)), "layout", "`.sum()`"),
}


@either_way
@pytest.mark.parametrize("case", CASES)
def test_one_cause_gives_one_finding(case, reference):
    fn, kind, words = CASES[case]
    KEPT.zero_()
    found = findings(fn, reference)
    assert [finding.kind for finding in found] == [kind]
    assert words in found[0].message


def test_gradient_buffer_that_only_forward_clears():
    buffer = torch.zeros(3, 4)
    fn = function(lambda x: x * x + buffer.zero_(), lambda x, upstream: buffer.add_(2 * x * upstream).clone())
    (finding,) = findings(fn)
    assert finding.kind == "stale-state"
    assert "second backward" in finding.message


def test_a_first_call_unlike_the_others():
    calls = itertools.count()
    assert [finding.kind for finding in findings(lambda x: x * min(next(calls) + 1, 2))] == ["stale-state"]


def test_one_saved_input_does_not_hide_an_unsaved_one():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, mask):
            ctx.save_for_backward(x)
            ctx.mask = mask
            return x * x * mask

        @staticmethod
        def backward(ctx, upstream):
            return 2 * ctx.saved_tensors[0] * ctx.mask * upstream, None

    (finding,) = audit(Product.apply, torch.ones(4, requires_grad=True), torch.ones(4)).findings
    assert finding.kind == "unsaved-input"
    assert "`mask`" in finding.message


def test_private_randomness_is_undecided_without_a_reference_and_wrong_with_one():
    generator = torch.Generator().manual_seed(0)

    def noisy(x):
        return x * x * torch.rand(x.shape, generator=generator)

    report = audit(noisy, torch.ones(5, requires_grad=True))
    assert not report.ok and not report.findings
    assert "random" in report.unchecked[0]
    assert [finding.kind for finding in findings(noisy, torch.square)] == ["wrong-value"]


@pytest.mark.parametrize("reference", [None, torch.sum])
@pytest.mark.parametrize("seed", range(5))
def test_sums_in_a_different_order_each_time_as_with_atomics(seed, reference):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(2000, generator=generator)

    def total(x):
        order = torch.randperm(len(x), generator=generator)
        return torch.zeros(1).index_add(0, torch.zeros_like(order), x[order])[0]

    # Centred, so that the sum is nothing but its rounding error.
    report = audit(total, (x - x.mean()).requires_grad_(), reference=reference)
    assert report.ok and not report.undecided, report
