"""What several ways of doing one job cost on this machine."""

import timeit
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from .live import Picture
from .style import FRAMEWORK_COLOURS, GREY, SKY, figure


def both_passes_ms(f: Callable[[Tensor], Tensor], x: Tensor) -> float:
    """The best of seven times for a forward and a backward pass."""
    x = x.detach().requires_grad_()

    def step() -> None:
        y = f(x)
        (x_grad,) = torch.autograd.grad(y, x, torch.ones_like(y))
        x_grad.flatten()[0].item()  # reading a number back waits for a GPU to finish

    return 1000 * min(timeit.repeat(step, number=1, repeat=7))


def cost_bars(costs: Mapping[str, Mapping[str, float]], device: str) -> Picture:
    """`costs[way][measure]` as a panel for each measure, with a bar for each way."""
    names = list(costs)
    measures = list(costs[names[0]])
    colours = [GREY if "PyTorch" in name else FRAMEWORK_COLOURS.get(name, SKY) for name in names]
    with figure(height=1.1 + 0.35 * len(names)) as drawn:
        panels = drawn.subplots(1, len(measures), sharey=True, squeeze=False)[0]
        for axes, measure in zip(panels, measures, strict=True):
            values = [costs[name][measure] for name in names]
            bars = axes.barh(names, values, color=colours)
            axes.bar_label(bars, [_rounded(value) for value in values], padding=3)
            axes.set(xlabel=measure, xlim=(0, 1.35 * max(values)), ylim=(len(names) - 0.4, -0.6))
        drawn.suptitle(f"Measured on a {'GPU' if device == 'cuda' else 'CPU'}", size=11)
        rows = []
        for name in names:
            amounts = "; ".join(f"{measure} {_rounded(value)}" for measure, value in costs[name].items())
            rows.append(f"{name}: {amounts}")
        return Picture(drawn, "Bars of cost. " + ". ".join(rows) + ".")


def _rounded(value: float) -> str:
    if value < 1:
        return f"{value:.2f}"
    if value < 100:
        return f"{value:.1f}"
    return f"{value:,.0f}"
