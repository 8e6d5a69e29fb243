"""The gradient of x sin x in each framework, by which `course doctor` proves that it works."""

from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor

from course_lib.frameworks.slangpy import shared_device
from kernelgrad.slang import loadModule


def wave_gradient(framework: str, x: Tensor) -> tuple[str, Tensor]:
    """The tool's name, and the gradient as it computes it. The framework must have been started."""
    trials = {
        "warp": _in_warp,
        "taichi": _in_taichi,
        "slang": _in_slang,
        "luisa": _in_luisa,
        "triton": _in_triton,
        "slangpy": _in_slangpy,
    }
    return trials[framework](x)


def _in_warp(x: Tensor) -> tuple[str, Tensor]:
    import warp as wp

    @wp.kernel(module="unique")
    def wave(x: wp.array[float], y: wp.array[float]) -> None:
        i = wp.tid()
        y[i] = x[i] * wp.sin(x[i])

    y, x_grad = torch.zeros_like(x), torch.zeros_like(x)
    wp.launch(wave, len(x), [x], [y], [x_grad], [torch.ones_like(x)], adjoint=True)
    return f"warp-lang {version('warp-lang')}", x_grad


def _in_taichi(x: Tensor) -> tuple[str, Tensor]:
    import taichi as ti

    inputs, outputs = (ti.field(ti.f32, len(x), needs_grad=True) for _ in range(2))

    @ti.kernel
    def wave():  # type: ignore[no-untyped-def]  # Taichi reads `-> None` as a return type.
        for i in inputs:
            outputs[i] = inputs[i] * ti.sin(inputs[i])

    inputs.from_torch(x)
    outputs.grad.fill(1)
    wave.grad()
    return f"taichi {version('taichi')}", inputs.grad.to_torch()


def _in_slang(x: Tensor) -> tuple[str, Tensor]:
    x_grad = torch.zeros_like(x)
    module = loadModule(Path(__file__).with_name("wave.slang"))
    launch = module.wave.bwd(x=(x, x_grad), y=(torch.zeros_like(x), torch.ones_like(x)))
    launch.launchRaw(blockSize=(len(x), 1, 1), gridSize=(1, 1, 1))
    return "slangtorch" if x.is_cuda else "slangc and the C++ compiler", x_grad


def _in_luisa(x: Tensor) -> tuple[str, Tensor]:
    from course_lib.frameworks.luisa_trial import slopes

    return f"luisa-python {version('luisa-python')}", x.new_tensor(slopes(x.numpy()))


def _in_triton(x: Tensor) -> tuple[str, Tensor]:
    from .triton_kernel import slopes

    return f"triton {version('triton')}, interpreted", slopes(x)


def _in_slangpy(x: Tensor) -> tuple[str, Tensor]:
    import slangpy

    device, source = shared_device(), "[Differentiable] float wave(float x) { return x * sin(x); }"
    wave = slangpy.Module.load_from_source(device, "wave", source).wave
    inputs = slangpy.Tensor.from_numpy(device, x.numpy()).with_grads()
    outputs = wave(inputs).with_grads()
    outputs.grad.copy_from_numpy(x.new_ones(x.shape).numpy())
    wave.bwds(inputs, _result=outputs)
    return f"slangpy {version('slangpy')}", x.new_tensor(inputs.grad.to_numpy())
