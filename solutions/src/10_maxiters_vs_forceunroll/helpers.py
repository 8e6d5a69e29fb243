"""The Sylvester kernel, instruments for Slang modules, and the cost curves."""

import json
import math
import re
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from tqdm.contrib.concurrent import thread_map

from course_lib.display import Live, Picture, figure, steps
from course_lib.display.bezier import TEARDROP, draw_field, query_grid
from course_lib.display.live import progress_bar
from course_lib.display.style import BLUE, GREY, INK, ORANGE, SKY, VERMILION
from course_lib.kernels import bezier
from course_lib.kernels.bezier import SYLVESTER_FILE as sylvester_file
from course_lib.kernels.bezier import sylvester_torch
from kernelgrad.slang import inspection
from kernelgrad.slang.inspection import Module, build_seconds, gpu_resources, stored_bytes

from .listing import listing

__all__ = [
    "build_each",
    "build_seconds",
    "building",
    "cost_curves",
    "generated_lines",
    "gpu_resources",
    "implicit_field",
    "listing",
    "loop_history",
    "overrun",
    "reworded",
    "stored_bytes",
    "sylvester_file",
    "sylvester_torch",
    "variant",
]


def building(items: Iterable[Any]) -> Iterable[Any]:
    return progress_bar(items, "Building")


def build_each(build: Callable[[Any], Any], items: Iterable[Any]) -> dict[Any, Any]:
    """`{item: build(item)}`, with a build on each core."""
    items = list(items)
    built = thread_map(build, items, max_workers=torch.get_num_threads(), desc="Building", leave=False)
    return dict(zip(items, built, strict=True))


def variant(module: Module, **defines: object) -> Module:
    """The same source with other defines, and without the checks. The spot check would need a second build."""
    return inspection.load_source(inspection.source(module), defines, checked=False, spot_check=False)


def reworded(module: Module, old: str, new: str) -> Module:
    """The module with some of its text replaced, as slangc builds it: with no repair."""
    source = inspection.source(module)
    if old not in source:
        raise ValueError(f"The module's source does not contain {old!r}.")
    return inspection.load_source(source.replace(old, new), inspection.defines(module), repair=False)


def loop_history(start: float, trips: int) -> Picture:
    """The values of v = 1.1 sin v, and the adjoints that come back from a seed of 1."""
    values = [start]
    for _ in range(trips):
        values.append(1.1 * math.sin(values[-1]))
    slopes = [1.1 * math.cos(v) for v in values[:-1]]
    with figure(height=2.5) as drawn:
        axes = drawn.subplots()

        def box(k: int, height: float, label: str, colour: str) -> None:
            look = {"boxstyle": "square,pad=0.5", "facecolor": colour + "70", "linewidth": 0}
            axes.text(k, height, label, ha="center", va="center", color=INK, bbox=look)

        def arrow(tail: tuple[float, float], head: tuple[float, float], colour: str) -> None:
            axes.annotate("", head, tail, arrowprops={"arrowstyle": "->", "color": colour})

        for k, value in enumerate(values):
            box(k, 1, f"$v_{k}$ = {value:.3f}", SKY)
            box(k, 0, f"$\\bar v_{k}$ = {math.prod(slopes[k:]):.3f}", ORANGE)
        for k, slope in enumerate(slopes):
            arrow((k + 0.27, 1), (k + 0.73, 1), BLUE)
            arrow((k + 0.73, 0), (k + 0.27, 0), VERMILION)
            arrow((k + 0.1, 0.82), (k + 0.45, 0.25), GREY)
            axes.text(k + 0.5, 1.07, "1.1 sin", ha="center", color=BLUE)
            axes.text(k + 0.5, 0.07, f"× {slope:.3f}", ha="center", color=VERMILION)
            axes.text(k + 0.33, 0.55, "1.1 cos", color=INK)
        axes.set(xlim=(-0.3, trips + 0.3), ylim=(-0.25, 1.3), xticks=[])
        axes.set_yticks([0, 1], ["backward", "forward"])
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        return Picture(
            drawn, "A loop's values run left to right. Each gives the slope for one step of the way back."
        )


def generated_lines(module: Module, pattern: str) -> list[str]:
    """The lines of the compiler's CUDA output that match a regular expression."""
    return [
        line.strip() for line in inspection.generated_code(module).splitlines() if re.search(pattern, line)
    ]


def overrun(module: Module, trips: int) -> str:
    """What comes of the `iterate` kernel's gradient at 0.1 with no checks, in a child process."""
    request = json.dumps([inspection.source(module), inspection.defines(module), trips])
    command = [sys.executable, "-P", str(Path(__file__).with_name("unchecked_gradient.py"))]
    try:
        child = subprocess.run(command, input=request, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        return "the process hung, and was stopped"
    if "Traceback" in child.stderr:
        raise RuntimeError(f"The kernel could not be launched: {child.stderr.strip().splitlines()[-1]}")
    return child.stdout.strip() or f"the process crashed, with exit status {child.returncode}"


def implicit_field(module: Module, device: str) -> Picture:
    """The field of a closed curve with six control points, from the given build of the kernel."""
    control, points = TEARDROP.to(device), query_grid(128).to(device)
    matrix = points.new_zeros(len(points), 10, 10)
    launch = module.sylvester(control=control, points=points, matrix=matrix)
    launch.launchRaw(blockSize=(128, 1, 1), gridSize=(128, 1, 1))
    with figure(height=3.9) as drawn:
        left, right = drawn.subplots(1, 2, width_ratios=[1, 1.15])
        example = matrix[len(points) // 2 + 100].cpu()
        limit = float(example.abs().max())
        left.imshow(example.numpy(), cmap="PuOr_r", vmin=-limit, vmax=limit)
        for row, column in example.nonzero().tolist():
            value = float(example[row, column])
            colour = "white" if abs(value) > 0.6 * limit else INK
            left.text(column, row, f"{value:.1f}", ha="center", va="center", size=7.5, color=colour)
        left.set(title="$S$ at one point: five shifts of each", xlabel="column", ylabel="row")
        draw_field(right, bezier.implicit_field(matrix.double()), control)
        right.set_title("The implicit field $f$")
        return Picture(
            drawn, "A banded 10 by 10 matrix, and a field that changes sign across a closed curve."
        )


def cost_curves(modules: Mapping[tuple[int, bool], Module], prepare: Callable[..., Any]) -> Live:
    """`modules` is keyed by (control points, unrolled); `prepare(module, N, n)[1]` is a backward launch."""
    sizes = sorted({size for size, _ in modules})

    @cache
    def backward(size: int, unrolled: bool, points: int) -> Callable[[], torch.Tensor]:
        return prepare(modules[size, unrolled], size, points)[1]

    def draw(points: int) -> Picture:
        costs: dict[str, Callable[[int, bool], float]] = {
            "Backward pass (CPU), ms": lambda size, unrolled: (
                1000 * min(timeit.repeat(backward(size, unrolled, points), number=1, repeat=3))
            ),
            "Stored, bytes a thread": lambda size, unrolled: stored_bytes(
                modules[size, unrolled], "sylvester"
            ),
            "First build (CPU), s": lambda size, unrolled: build_seconds(modules[size, unrolled]),
        }
        with figure(height=3.3) as drawn:
            panels = drawn.subplots(1, 3)
            for axes, (label, cost) in zip(panels, costs.items(), strict=True):
                rolled, flat = ([cost(size, unrolled) for size in sizes] for unrolled in (False, True))
                axes.plot(sizes, rolled, "o-", color=VERMILION, label="[MaxIters]")
                axes.plot(sizes, flat, "s-", color=BLUE, label="[ForceUnroll]")
                axes.set(xlabel="control points, $N$", ylabel=label, xticks=sizes, ylim=(0, None))
                ratio = rolled[-1] / flat[-1]
                loser = f"Rolled: {ratio:.1f}×" if ratio > 1 else f"Unrolled: {1 / ratio:.1f}×"
                axes.set_title(f"{loser} at N = {sizes[-1]}")
            panels[0].legend(loc="upper left")
            return Picture(
                drawn, "Backward time, stored bytes and build time against N, for both attributes."
            )

    return Live(draw, points=steps("Points", [64, 128, 256, 512, 1024], 512))
