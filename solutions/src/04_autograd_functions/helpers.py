"""The swarm in Rosenbrock's valley, and who writes to which gradient."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import torch
from matplotlib.patches import Patch
from torch import Tensor

from course_lib.display import Live, Picture, Placeholder, choice, figure, steps
from course_lib.display.costs import both_passes_ms, cost_bars
from course_lib.display.style import BLUE, GREY, INK, ORANGE

__all__ = ["both_passes_ms", "cost_bars", "swarm", "who_writes"]

_STEPS = [0, 1, 2, 5, 10, 20, 50, 100, 200]
# The valley's walls are so steep that SGD needs a far smaller rate than Adam.
_USUAL_RATES = {"Adam": 0.05, "SGD": 5e-5}
_RINGED = 40

Surface = Callable[[Tensor], Tensor]


def swarm(
    f: Surface | None, reference: Surface, descend: Callable[..., Tensor], optimiser: str = "Adam"
) -> Live | Placeholder:
    """Particles that descend through `f`, against the same ones through `reference`."""
    if f is None:
        return Placeholder("rosenbrock-function")
    across, up = torch.meshgrid(torch.linspace(-2.6, 2.6, 120), torch.linspace(-2.4, 3.4, 120), indexing="xy")
    heights = reference(torch.stack([across, up], dim=-1).reshape(-1, 2)).reshape(across.shape).log1p()

    @cache
    def paths(name: str, rate: float) -> list[Tensor]:
        kind = getattr(torch.optim, name)
        return [descend(each, kind, rate, _STEPS[-1])[_STEPS].cpu() for each in (f, reference)]

    def draw(name: str, factor: float, step: int) -> Picture:
        rate = _USUAL_RATES[name] * factor
        ours, torchs = paths(name, rate)
        now = _STEPS.index(step)
        with figure(height=4.1) as drawn:
            valley, curves = drawn.subplots(1, 2, width_ratios=[1.35, 1])
            valley.contourf(across, up, heights, levels=12, cmap="Greys", vmin=0, vmax=30)
            valley.scatter(*ours[now].T, s=3, color=BLUE, alpha=0.3, linewidths=0)
            valley.scatter(*ours[now, :_RINGED].T, s=14, color=BLUE, linewidths=0, label="the Function")
            rings = {"s": 62, "facecolors": "none", "edgecolors": ORANGE, "linewidths": 1.3}
            valley.scatter(*torchs[now, :_RINGED].T, **rings, label=f"plain PyTorch (first {_RINGED})")
            valley.plot(1, 1, "*", color=INK, markersize=12, label="the minimum")
            valley.set(xlim=(-2.6, 2.6), ylim=(-2.4, 3.4), xlabel="$x_0$", ylabel="$x_1$")
            valley.set_title(f"{name} at rate {rate:g}, step {step}")
            valley.legend(loc="lower right", frameon=True)

            for path, colour, width in [(torchs, ORANGE, 6), (ours, BLUE, 2)]:
                medians = [float(reference(points).nan_to_num(torch.inf).median()) for points in path]
                curves.plot(_STEPS, medians, color=colour, linewidth=width)
            curves.axvline(step, color=INK, linewidth=1, linestyle=":")
            curves.set(
                xscale="symlog", yscale="log", xlabel="step", ylabel="median of $y$", xlim=(0, _STEPS[-1])
            )
            gap = float((ours[now] - torchs[now]).norm(dim=1).nanmedian())
            lost = int((~ours[now].isfinite().all(dim=1)).sum())
            title = f"Median gap from dot to ring: {gap:.3f}"
            curves.set_title(f"{title}\n{lost} diverged" if lost else title)
            alt = f"Particles in Rosenbrock's valley after {step} steps of {name}, {gap:.3f} from PyTorch's."
            return Picture(drawn, alt)

    return Live(
        draw,
        name=choice("Optimiser", list(_USUAL_RATES), optimiser),
        factor=steps("Learning rate ×", [0.25, 0.5, 1, 2, 4], 1),
        step=steps("Step", _STEPS, 20),
    )


def who_writes() -> Picture:
    """The memory that one element's backward pass goes through, in the usual pattern and in the recipe."""
    launch = ("adjoint\nlaunch", GREY)
    rows = {
        "The usual pattern": (
            {0: ("y_grad\n1, then 0", ORANGE), 2: launch, 4: ("x.grad\n3, then 6", ORANGE)},
            ["Warp reads it, and zeroes it", "Warp adds 3, and\nautograd adds 3 again"],
        ),
        "The recipe": (
            {
                0: ("y_grad\nstays 1", ORANGE),
                1: ("a copy\n1, then 0", BLUE),
                2: launch,
                3: ("x_grad\n0, then 3", BLUE),
                4: ("x.grad\n3", ORANGE),
            },
            ["copied", "used up", "Warp\nadds 3", "autograd\nadds 3"],
        ),
    }
    with figure(height=3.2) as drawn:
        for axes, (title, (boxes, labels)) in zip(drawn.subplots(2), rows.items(), strict=True):
            for x, (text, colour) in boxes.items():
                look = {"boxstyle": "round,pad=0.5", "facecolor": colour + "30", "edgecolor": colour}
                axes.text(x, 0, text, ha="center", va="center", bbox=look)
            for (start, end), label in zip(pairwise(boxes), labels, strict=True):
                axes.annotate(
                    "", (end - 0.28, 0), (start + 0.28, 0), arrowprops={"arrowstyle": "-|>", "color": INK}
                )
                axes.text((start + end) / 2, 0.12, label, ha="center", va="bottom", size=9)
            axes.set(title=title, xlim=(-0.35, 4.35), ylim=(-0.7, 0.8))
            axes.set_axis_off()
        owners = {"autograd's memory": ORANGE, "made by this call of backward": BLUE}
        handles = [
            Patch(facecolor=tint + "30", edgecolor=tint, label=owner) for owner, tint in owners.items()
        ]
        drawn.legend(handles=handles, loc="outside lower center", ncols=2)
        return Picture(
            drawn,
            "In the usual pattern Warp zeroes autograd's y_grad and adds into x.grad, which autograd then adds to "
            "again. In the recipe Warp uses up a copy of y_grad, and adds into fresh zeros that autograd adds once.",
        )
