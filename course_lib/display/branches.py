"""Several ways to differentiate a function with a branch, drawn over each other."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .live import Live, Picture, choice, slider
from .style import BLUE, INK, ORANGE, PALE, figure

_EDGE = 8
_CELLS = 128
_LOOKS: list[dict[str, Any]] = [
    {"color": ORANGE, "linewidth": 8, "solid_capstyle": "butt"},
    {"color": BLUE, "linewidth": 3},
    {"color": INK, "linewidth": 1.3, "linestyle": (0, (3, 2))},
]

Derivatives = Callable[[Tensor, Tensor, float], Mapping[str, Tensor]]
"""From x, y and one setting to each method's (n, 2) gradient, with reverse mode first."""


def explorer(derivatives: Derivatives, control: Any) -> Live:
    """One partial derivative over the plane, and each method's version of it along a line."""
    ticks = (torch.arange(_CELLS) + 0.5) * _EDGE / _CELLS
    across, up = (each.flatten() for each in torch.meshgrid(ticks, ticks, indexing="xy"))
    line = (torch.arange(400) + 0.5) * _EDGE / 400
    ramp = torch.arange(1024.0)

    def draw(by: str, height: float, setting: float) -> Picture:
        def partials(x: Tensor, y: Tensor) -> dict[str, Tensor]:
            column = 0 if by == "x" else 1
            return {name: both[:, column].cpu() for name, both in derivatives(x, y, setting).items()}

        def gap(results: dict[str, Tensor]) -> float:
            stacked = torch.stack(list(results.values()))
            return float((stacked.amax(dim=0) - stacked.amin(dim=0)).max())

        by_reverse_mode, *_ = partials(across, up).values()
        plane = by_reverse_mode.reshape(_CELLS, _CELLS)
        along = partials(line, torch.full_like(line, height))
        symbol = rf"$\partial f / \partial {by}$"
        with figure(height=4.0) as drawn:
            left, right = drawn.subplots(1, 2, width_ratios=[1, 1.15])
            image = left.imshow(
                plane.numpy(), origin="lower", extent=(0, _EDGE, 0, _EDGE), cmap="Blues", vmin=0, vmax=11
            )
            drawn.colorbar(image, ax=left, shrink=0.8, pad=0.02)
            left.plot([0, _EDGE], [0, _EDGE], color=INK, linewidth=1)
            left.axhline(height, color=ORANGE, linewidth=3, label="the line on the right")
            left.plot(ramp[:7], ramp[:7] + 1, "o", color=INK, clip_on=False, label="the test inputs")
            left.text(7.8, 2.2, "$x > y$", ha="right", fontsize=12)
            left.text(0.2, 7.3, r"$x \leq y$", fontsize=12)
            left.set(xlabel="$x$", ylabel="$y$", title=f"{symbol}, by reverse mode")
            left.legend(loc="lower right", frameon=True)

            right.axvspan(height, _EDGE, color=PALE)
            right.text(0.99, 0.02, "$x > y$", ha="right", transform=right.transAxes, fontsize=12)
            for (name, values), look in zip(along.items(), _LOOKS, strict=True):
                # One piece for each branch, so that no stroke is drawn across the jump.
                right.plot(line[line <= height], values[line <= height], label=name.replace("_", " "), **look)
                right.plot(line[line > height], values[line > height], **look)
            limits = (height - 2, height + 3.6) if by == "x" else (-0.5, 12)
            right.set(xlabel=f"$x$, at $y$ = {height:g}", ylabel=symbol, xlim=(0, _EDGE), ylim=limits)
            right.legend(loc="upper left")
            tested, here = gap(partials(ramp, ramp + 1)), gap(along)
            right.set_title(f"Largest gap on the test inputs: {tested:.2f}\nOn this line: {here:.2f}")
            alt = (
                f"The derivative of f by {by} over the plane, with every test input above the diagonal. Along "
                f"y = {height:g}, {', '.join(along)} differ by up to {here:.2f}; on the test inputs, by {tested:.2f}."
            )
            return Picture(drawn, alt)

    return Live(
        draw,
        by=choice("Derivative by", ["x", "y"], "x"),
        height=slider("Line at y =", 1, 7, 5, step=0.5),
        setting=control,
    )
