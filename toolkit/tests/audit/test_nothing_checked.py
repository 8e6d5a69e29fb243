"""A report is not ok when nothing could be checked, and a jump is called a jump."""

import pytest
import torch

from kernelgrad import Audit, audit

from .support import assert_clean, function, kinds, leaf


def at(*values):
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


JUMPS = {
    "a high step": (lambda x: 2 * x - 500 * (x > 3), at(3, 3, 3), "jumps by 500"),
    "a low step": (lambda x: x.sin() + 0.01 * (x >= 0), at(0, 0), "jumps by 0.01"),
    "a step under a sum": (lambda x: torch.where(x < 0.5, x, x * x + 1).sum(), at(0.5, 0.5), "jumps by 0.75"),
    "a single point": (lambda x: torch.where(x == 2, 0, x), at(2), "jumps by 2"),
    "floor": (torch.floor, at(-2, 0, 1, 70), "jumps by 1"),
    "sign": (torch.sign, at(0, 0), "jumps by 1"),
    "frac": (torch.frac, at(99, 100, 101), "jumps by 1"),
    "a comparison of two elements": (lambda x: x.sum() + (x[0] > x[1]), at(1, 1), "jumps by 1"),
}


@pytest.mark.parametrize("name", JUMPS)
def test_an_input_that_is_at_a_jump_throughout_is_not_ok(name):
    fn, x, words = JUMPS[name]
    report = audit(fn, x)
    assert not report.ok and not report.findings
    (note,) = report.undecided
    assert words in note and "rounding" not in note
    assert audit(fn, (x + torch.linspace(0.2, 0.3, len(x))).detach().requires_grad_()).ok


def test_one_element_at_a_jump_is_named_and_the_others_are_checked():
    report = audit(torch.frac, at(0.5, 1.25, 2, 2.5))
    assert report.ok and "`input0[2]` = 2" in report.undecided[0]
    assert kinds(audit(function(torch.frac, lambda ctx, g, x: 2 * g), at(0.5, 2))) == ["wrong-gradient"]


def test_another_input_does_not_make_a_pass_of_one_at_a_jump():
    report = audit(lambda x, w: w * x + (x >= 1), at(1, 1), at(0.3, 0.6))
    assert not report.ok and "element of `x` is at a jump" in report.unchecked[0]


def test_a_second_derivative_at_a_kink_is_not_ok():
    assert_clean(audit(torch.abs, at(0, 0)))
    assert "jumps" in Audit(second_order=True)(torch.abs, at(0, 0)).unchecked[0]


@pytest.mark.parametrize(
    "fn", [torch.relu, lambda x: torch.nn.functional.normalize(x, dim=0), lambda x: (1e4 * x).tanh()]
)
def test_a_kink_or_a_steep_slope_is_no_jump(fn):
    report = audit(fn, at(0, 0, 0))
    assert report.ok and "jump" not in str(report)


@pytest.mark.parametrize("centre", [10, 100, 1000, 10_000])
@pytest.mark.parametrize("fn", [torch.frac, lambda x: x.frac().sum(), lambda x: (x - x.floor()).square()])
def test_a_sawtooth_is_not_accused_close_to_its_jumps(fn, centre):
    for x in (centre + torch.linspace(-0.01, 0.01, 5), torch.full((3,), centre + 0.001)):
        assert not audit(fn, x.requires_grad_()).findings


def test_a_slope_that_holds_only_from_afar_is_not_ok():
    report = audit(function(torch.frac, lambda ctx, g, x: 0 * g), at(100.3, 100.6))
    assert not report.ok and "jumps" in str(report)


def test_a_wrong_slope_beside_a_jump_is_compared_with_the_right_one():
    wrong = function(torch.frac, lambda ctx, g, x: 1.1 * g)
    (finding,) = audit(wrong, at(100.001, 100.002, 100.001)).findings
    assert "is 1.1 but should be 1," in finding.seen


@pytest.mark.parametrize("reference", [None, lambda x: x / 0])
def test_an_output_with_no_finite_element_is_not_ok(reference):
    report = audit(function(lambda x: x / 0, lambda ctx, g, x: g), leaf(4), reference=reference)
    assert not report.ok and "only NaN or infinity" in report.unchecked[0]


def test_a_slope_that_rounding_hides_altogether_is_not_ok():
    report = audit(lambda x: x.sin() + 1e8, leaf(6))
    assert not report.ok and "not ok: Nothing could be checked" in str(report)


@pytest.mark.parametrize("fn", [lambda x: x.softmax(0).sum(), lambda x: (x + 15).tanh()])
def test_a_slope_that_is_measured_to_be_next_to_nothing_is_ok(fn):
    assert audit(fn, leaf(6)).ok
    assert kinds(audit(lambda x: fn(x) + 0.01 * (x - x.detach()), leaf(6))) == ["wrong-gradient"]


def test_a_limit_on_calls_fails_the_report_only_if_it_leaves_a_question_unasked():
    assert not Audit(max_calls=10)(torch.sin, leaf(6)).ok
    late = Audit(max_calls=8)(torch.sin, leaf(6), reference=torch.sin)
    assert late.ok and "max_calls" in late.undecided[0]
    assert not Audit(max_calls=8, second_order=True)(torch.sin, leaf(6), reference=torch.sin).ok


def test_a_gradient_that_is_wrong_only_among_equal_elements_is_no_tie():
    def backward(ctx, g, x):
        return g * torch.tensor([1.0, -1, 0]) * (0.1 if x[0] == x[1] else 1)

    assert kinds(audit(function(lambda x: x[0] - x[1], backward), at(0, 0, 0))) == ["wrong-gradient"]
