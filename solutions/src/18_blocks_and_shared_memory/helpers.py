"""The attributes of `lesson`: its pictures, cells compiled again, and softmaxes against the clock."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from course_lib.display import Picture
from course_lib.display.costs import both_passes_ms, cost_bars
from kernelgrad.slang import inspection
from kernelgrad.slang.inspection import race_check

from .diagrams import lost_updates, three_memories, two_queues
from .trees import tree, tree_and_adjoint

__all__ = [
    "compile_error",
    "lost_updates",
    "race_check",
    "three_memories",
    "time_softmaxes",
    "tree",
    "tree_and_adjoint",
    "two_queues",
    "unchecked",
]

Softmax = Callable[[Tensor], Tensor]
_FIRST_LINE = 2  # A cell's own first line is `%%slang`.


def unchecked(module: inspection.Module) -> inspection.Module:
    """The same cell, with neither index checks nor the race check."""
    text, defines = inspection.source(module), inspection.defines(module)
    return inspection.load_source(text, defines, checked=False, first_line=_FIRST_LINE)


def compile_error(module: inspection.Module, edits: Mapping[str, str]) -> str:
    """What the compiler says against the cell once each old text is replaced by the new, if anything."""
    text = inspection.source(module)
    for old, new in edits.items():
        text = text.replace(old, new)
    try:
        inspection.load_source(text, first_line=_FIRST_LINE)
    except inspection.CompileError as error:
        return str(error)
    return ""


def _both_passes(softmax: Softmax, x: Tensor, y_grad: Tensor) -> list[Tensor]:
    x = x.detach().requires_grad_()
    y = softmax(x)
    return [y.detach().float(), torch.autograd.grad(y, x, y_grad.to(y))[0].float()]


def time_softmaxes(ways: Mapping[str, Softmax], rows: int, width: int, device: str) -> Picture:
    """Bars of each way's time on one CPU thread, once its value and gradient have matched float64."""
    x, y_grad = torch.randn(2, rows, width, generator=torch.Generator().manual_seed(0)).to(device)
    right = _both_passes(lambda x: x.softmax(1), x.double(), y_grad)
    costs, threads = {}, torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for name, softmax in ways.items():
            try:
                got = _both_passes(softmax, x, y_grad)
            except RuntimeError as error:  # as from torch.compile, on a machine with no compiler for it
                print(f"{name} cannot run here, and is left out:", str(error).strip().splitlines()[0])
                continue
            torch.testing.assert_close(got, right, rtol=1e-4, atol=1e-7)
            costs[name] = {"forward and backward (ms)": both_passes_ms(softmax, x)}
    finally:
        torch.set_num_threads(threads)
    return cost_bars(costs, device)
