"""Faults that show only when an input is frozen or an output is unused."""

import pytest
import torch
from torch import nn

from kernelgrad import audit

from .support import assert_clean, function, kinds, leaf

INPUTS = [leaf(5, seed=seed) for seed in range(3)]


def product(wanted):
    def backward(ctx, g, a, b, c):
        gradients = g * b * c, g * a * c, g * a * b
        return tuple(each if wanted(ctx.needs_input_grad, k) else None for k, each in enumerate(gradients))

    return function(lambda a, b, c: a * b * c, backward)


@pytest.mark.parametrize(
    "wanted",
    [
        lambda needs, k: needs[0],
        lambda needs, k: needs[min(k, 1)],
        lambda needs, k: needs[0] or needs[1],
        lambda needs, k: all(needs) or 1 / 0,
    ],
)
def test_a_wrong_guard(wanted):
    assert kinds(audit(product(wanted), *INPUTS)) == ["frozen-input"]


def test_a_right_guard():
    assert_clean(audit(product(lambda needs, k: needs[k]), *INPUTS))


def test_parameters_are_frozen_too_and_thawed_again():
    module = nn.ParameterList(x.detach() for x in INPUTS)
    report = audit(lambda module: product(lambda needs, k: needs[1])(*module), module)
    assert "When `module.1` does not require grad" in report.findings[0].seen
    assert all(parameter.requires_grad for parameter in module)


@pytest.mark.parametrize("expects_none", [False, True])
def test_none_for_an_unused_output(expects_none):
    class Both(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return 2 * x, 3 * x

        @staticmethod
        def backward(ctx, *upstreams):
            return sum(
                n * g for n, g in zip((2, 3), upstreams, strict=True) if not (expects_none and g is None)
            )

    assert kinds(audit(Both.apply, leaf(4))) == ["unused-output"] * (not expects_none)
