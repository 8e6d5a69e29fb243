"""Short ways to build a layer, and to compare it with float64 PyTorch."""

from contextlib import contextmanager

import taichi as ti
import torch
from taichi.lang.enums import AutodiffMode
from taichi.lang.kernel_impl import Kernel

from kernelgrad.tin import EmptyTin
from kernelgrad.tin.patching import wrapped


def field(shape=4, needs_grad=True):
    return ti.field(ti.f32, shape, needs_grad=needs_grad)


def unfinished(x, y, *steps, **options):
    """A step is a kernel, or a tuple of a kernel and its arguments."""
    layer = EmptyTin("cpu", **options).register_input_field(x).register_output_field(y)
    for step in steps:
        layer.register_kernel(*(step if isinstance(step, tuple) else [step]))
    return layer


def layer_of(x, y, *steps, scratch=(), **options):
    layer = unfinished(x, y, *steps, **options)
    for each in scratch:
        layer.register_scratch_field(each)
    return layer.finish()


def assert_agrees(layer, reference, values, between=lambda: None):
    """In value and in gradient. `between` runs after the forward pass, and before the backward one."""
    x = torch.as_tensor(values, dtype=torch.float32).clone().requires_grad_()
    exact = x.detach().double().requires_grad_()
    y, right = layer(x), reference(exact)
    between()
    seed = torch.linspace(1, 2, y.numel()).reshape(y.shape)
    y.backward(seed)
    right.backward(seed.double())
    torch.testing.assert_close([y, x.grad], [right, exact.grad], check_dtype=False, rtol=1e-4, atol=1e-5)


@contextmanager
def launched_kernels():
    """The name of each forward kernel that is launched within the block."""
    names = []

    def noted(launch, kernel, *args):
        if kernel.autodiff_mode == AutodiffMode.NONE:
            names.append(kernel.func.__name__)
        return launch(kernel, *args)

    with wrapped(Kernel, "launch_kernel", noted):
        yield names
