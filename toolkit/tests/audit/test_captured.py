"""Tensors that the function reads from a closure have their gradients tested too."""

import pytest
import torch
from torch import nn

from kernelgrad import audit

from .support import assert_clean, function, leaf

doubled = function(torch.clone, lambda ctx, g, x: 2 * g)


@pytest.mark.parametrize("with_reference", [False, True])
def test_a_wrong_gradient_of_a_captured_parameter_is_named(with_reference):
    torch.manual_seed(0)
    layer = nn.Linear(4, 3)
    layer.weight.grad = grad = torch.ones(3, 4)
    before = layer.weight.detach().clone()
    reference = (lambda x: x @ layer.weight.double().T + layer.bias) if with_reference else None

    assert_clean(audit(lambda x: layer(x), leaf(2, 4), reference=reference))
    report = audit(lambda x: x @ doubled(layer.weight).T + layer.bias, leaf(2, 4), reference=reference)
    assert "`layer.weight.grad[" in report.findings[0].seen
    assert layer.weight.equal(before) and layer.weight.grad is grad and grad.eq(1).all()
    assert layer.bias.grad is None


def test_what_was_computed_before_the_call_is_a_constant():
    weight = leaf(4, seed=1)
    cached = weight.exp()
    assert_clean(audit(lambda x: x * cached + weight * x, leaf(4)))


def test_a_leaf_that_the_function_makes_is_left_alone():
    assert_clean(audit(lambda x: x * torch.ones(4, requires_grad=True), leaf(4)))


def test_an_argument_that_is_also_captured():
    x = leaf(4)
    assert_clean(audit(lambda y: y * x, x))
