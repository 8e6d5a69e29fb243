"""Slang, through the course's own runner."""

from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor

from kernelgrad.slang import inspection, loadModule

from .watching import Record


def problem(device: str) -> str | None:
    return inspection.problem(device)


def start(device: str) -> None:
    """Its compilers are programs, so there is nothing to start."""


def wave_gradient(x: Tensor) -> tuple[str, Tensor]:
    x_grad = torch.zeros_like(x)
    module = loadModule(Path(__file__).with_name("wave.slang"))
    launch = module.wave.bwd(x=(x, x_grad), y=(torch.zeros_like(x), torch.ones_like(x)))
    launch.launchRaw(blockSize=(len(x), 1, 1), gridSize=(1, 1, 1))
    return "slangtorch" if x.is_cuda else "slangc and the C++ compiler", x_grad


def watch(stack: ExitStack, record: Record) -> None:
    def seen(launch: inspection.Launch) -> None:
        record(launch.kernel_name, launch.mode == "bwd", inspection.source(launch.module))

    stack.enter_context(inspection.always_checked())
    # A check has a reference, and can say more about a wrong gradient than the spot check can.
    stack.enter_context(inspection.without_spot_check())
    stack.enter_context(inspection.on_launch(seen))
