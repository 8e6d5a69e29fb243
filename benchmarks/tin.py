"""`Tin` against stannum's, on the same Taichi kernel."""

import os
from collections.abc import Callable
from typing import Any

import torch

from course_lib import frameworks

from .measuring import both_passes, compare, comparison_heading, race, require_close

# With a cheap kernel the time is the layer's own. With a dear one it is the kernel's.
FORMULAS: dict[str, Callable[..., Any]] = {"x²": lambda x: x * x, "x sin x": lambda x: x * x.sin()}
CASES = [("x²", 16, 1.2), ("x²", 1_000_000, 1.5), ("x sin x", 1_000_000, 1.5)]


def layer_over(tin: Any, title: str, n: int) -> torch.nn.Module:
    import taichi as ti

    x, y = (ti.field(ti.f32, n, needs_grad=True) for _ in range(2))

    @ti.kernel
    def apply():  # Taichi reads `-> None` as a return type.
        for i in x:
            y[i] = x[i] * (x[i] if ti.static(title == "x²") else ti.sin(x[i]))

    return tin.register_kernel(apply).register_input_field(x).register_output_field(y).finish()


def run(device: str) -> None:
    os.environ["TI_CPU_MAX_NUM_THREADS"] = "2"
    torch.set_num_threads(2)
    frameworks.start("taichi", device)
    import stannum

    from kernelgrad.tin import EmptyTin

    comparison_heading()
    for title, n, target in CASES:
        eager = FORMULAS[title]
        x, y_grad = torch.randn(2, n, device=device)
        functions = {
            "ours": layer_over(EmptyTin(device), title, n),
            "stannum": layer_over(stannum.EmptyTin(torch.device(device), auto_clear_grad=True), title, n),
            "Eager PyTorch": eager,
        }
        ways = {name: both_passes(f, x, y_grad) for name, f in functions.items()}
        for name, way in ways.items():
            require_close(name, way(), both_passes(eager, x.double(), y_grad.double())())
        times = race(ways, device)
        ours = times.pop("ours")
        for peer, theirs in times.items():
            compare(
                f"`Tin` for {title}, {n:,} elements",
                ours,
                peer,
                theirs,
                target if peer == "stannum" else None,
            )
