"""An input may hold infinity or NaN where the function masks it."""

import pytest
import torch

from kernelgrad import Audit, audit

from .support import assert_clean, function, kinds, leaf


def masked(value):
    return leaf(5, 5).detach().masked_fill(torch.ones(5, 5).tril() == 0, value).requires_grad_()


CASES = {
    "softmax": (lambda x: x.softmax(1), -torch.inf),
    "softmax with the lowest float": (lambda x: x.softmax(1), torch.finfo().min),
    "log_softmax": (lambda x: x.log_softmax(1), -torch.inf),
    "logsumexp": (lambda x: x.logsumexp(1), -torch.inf),
    "least distance": (lambda x: x.amin(1), torch.inf),
    "missing values": (lambda x: x.nanmean(1), torch.nan),
}


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_sound_gradient_is_clean_and_a_wrong_one_is_found(name, with_reference):
    fn, value = CASES[name]
    reference = fn if with_reference else None
    assert_clean(audit(fn, masked(value), reference=reference))
    slip = function(torch.clone, lambda ctx, g, x: 1.03 * g)
    assert kinds(audit(lambda x: fn(slip(x)), masked(value), reference=reference)) == ["wrong-gradient"]


def test_a_gradient_that_leaks_into_the_mask_is_found():
    leak = function(torch.clone, lambda ctx, g, x: torch.where(x.isinf(), g.roll(1, 1), g))
    (finding,) = audit(lambda x: leak(x).softmax(1), masked(-torch.inf)).findings
    assert finding.kind == "wrong-gradient" and "= -inf" in finding.seen


def test_a_row_that_is_masked_throughout_gives_nan():
    x = leaf(3, 4).detach().index_fill(0, torch.tensor(1), -torch.inf).requires_grad_()
    assert kinds(audit(lambda x: x.softmax(1), x)) == ["non-finite"]


def test_second_derivatives_and_forward_mode():
    assert_clean(Audit(second_order=True, forward_mode=True)(lambda x: x.softmax(1), masked(-torch.inf)))
