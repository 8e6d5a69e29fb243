"""slangc's derivatives do not go through groupshared memory, and it does not always say so."""

from pathlib import Path

import pytest
import torch
from torch import ones, zeros

from kernelgrad import slang
from kernelgrad.slang import inspection

pytestmark = pytest.mark.slow

X = torch.tensor([1.0, 2.0, 3.0, 4.0])


@pytest.fixture
def module(load):
    return load("shared_gradients", races=True)


@pytest.fixture(scope="module")
def unrepaired():
    file = Path(__file__).with_name("kernels") / "shared_gradients.slang"
    return slang.loadModule(file, checkRaces=True, repair=False)


def gradient(kernel):
    y, x_grad = zeros(4), zeros(4)
    kernel(x=X, y=y).launchRaw((4, 1, 1), (1, 1, 1))
    assert torch.equal(y, X * X.flip(0))
    kernel.bwd(x=(X, x_grad), y=(y, ones(4))).launchRaw((4, 1, 1), (1, 1, 1))
    return x_grad


@pytest.mark.parametrize(("name", "helper"), [("passed", "put"), ("staged", "stage"), ("added", "add")])
def test_a_dropped_gradient_is_refused(module, unrepaired, name, helper):
    assert torch.equal(gradient(getattr(unrepaired, name)), X.flip(0))  # half of what is right
    for mode in ("bwd", "fwd"):
        with pytest.raises(ValueError, match=rf"what '{helper}' stores in 'tile'.*\[BackwardDerivative\]"):
            getattr(getattr(module, name), mode)(x=(X, zeros(4)), y=(zeros(4), ones(4)))


@pytest.mark.parametrize("name", ["inlined", "element", "field"])
def test_a_copy_of_the_whole_array_is_refused(module, unrepaired, name):
    with pytest.raises(inspection.Race):
        gradient(getattr(unrepaired, name))
    with pytest.raises(ValueError, match="copy all of it and write all of it back"):
        gradient(getattr(module, name))


@pytest.mark.parametrize(("name", "factor"), [("constant", 1), ("indexed", 1), ("byHand", 2)])
def test_what_is_right_is_let_through(module, name, factor):
    assert torch.equal(gradient(getattr(module, name)), factor * X.flip(0))


def test_forward_mode_needs_a_derivative_of_its_own(module):
    module.tensorsByHand.bwd(x=(X, zeros(4)), y=(zeros(4), ones(4)))
    with pytest.raises(ValueError, match="needs the forward derivative of 'copy'"):
        module.tensorsByHand.fwd(x=(X, ones(4)), y=(zeros(4), zeros(4)))


def test_slangcs_own_refusal_gets_the_right_repair():
    text = """groupshared float tile[4];
    [AutoPyBindCUDA] [CUDAKernel] [Differentiable]
    void k(DiffTensorView x) { tile[0] = x[0]; x[1] = tile[0]; }"""
    with pytest.raises(inspection.CompileError, match="cannot differentiate through groupshared memory"):
        inspection.load_source(text)
