"""The routes through a small function, a Jacobian uncovered pass by pass, and the error of a finite difference."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from torch import Tensor

from course_lib.display import Live, Picture, choice, figure, slider, steps
from course_lib.display.style import BLUE, GREY, INK, ORANGE, PALE

__all__ = ["routes", "step_sizes", "uncover"]

_MODES = ["forward (JVP)", "reverse (VJP)"]
_STEP_SIZES = np.logspace(-12, -0.25, 95).tolist()
_FLOOR = 1e-14


def routes(mode: str) -> Picture:
    """One pass, "forward" or "reverse", through z = xy + sin(pi x / 4) at x = 1 and y = 2."""
    x, y, forward = 1.0, 2.0, mode == "forward"
    s = np.sin(np.pi * x / 4)
    places = {"x": (0, 1), "y": (0, 0), "s": (1, 1), "p": (1, 0), "z": (2, 0.5)}
    values = {"x": x, "y": y, "s": s, "p": x * y, "z": x * y + s}
    slopes = {"xs": np.pi / 4 * np.cos(np.pi * x / 4), "xp": y, "yp": x, "sz": 1.0, "pz": 1.0}
    arrows = list(slopes.items()) if forward else [(ends[::-1], slopes[ends]) for ends in reversed(slopes)]
    carried = dict.fromkeys(places, 0.0) | {"x" if forward else "z": 1.0}
    for ends, slope in arrows:
        carried[ends[1]] += slope * carried[ends[0]]
    colour, accent = (BLUE, "dot") if forward else (ORANGE, "bar")
    with figure(height=2.9) as drawn:
        axes = drawn.subplots()
        look = {"boxstyle": "round,pad=0.5", "facecolor": colour + "30", "edgecolor": colour}
        for name, place in places.items():
            text = f"${name}$ = {values[name]:.4f}\n$\\{accent} {name}$ = {carried[name]:.4f}"
            axes.text(*place, text, ha="center", va="center", bbox=look, linespacing=1.5)
        for ends, slope in arrows:
            start, end = np.array(places[ends[0]]), np.array(places[ends[1]])
            style = {"arrowstyle": "-|>", "color": colour, "linewidth": 2}
            tail, head = start + 0.2 * (end - start), start + 0.8 * (end - start)
            axes.annotate("", tuple(head), tuple(tail), arrowprops=style)
            middle = (start + end) / 2
            plain = {"facecolor": "white", "edgecolor": "none", "pad": 2}
            axes.text(middle[0], middle[1], f"× {slope:.4g}", ha="center", va="center", bbox=plain)
        title = "Forward mode: tangents follow" if forward else "Reverse mode: adjoints run back along"
        axes.set(title=f"{title} the routes, and add where they meet", xlim=(-0.3, 2.3), ylim=(-0.3, 1.3))
        axes.set_axis_off()
        numbers = ", ".join(f"{name} {number:.4f}" for name, number in carried.items())
        return Picture(
            drawn, f"x feeds s and p, y feeds p, and s and p feed z. {title} the routes: {numbers}."
        )


def _cells(axes: Axes, values: np.ndarray, left: float = 0, top: float = 0, digits: int = 2) -> None:
    """A block of numbers, blue where positive and orange where negative. NaN stands for not yet known."""
    for (row, column), value in np.ndenumerate(values):
        known = not np.isnan(value)
        colour = (BLUE if value > 0 else ORANGE, 0.6 * min(abs(value), 1)) if known else PALE
        x, y = left + column, top + row
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor=GREY, linewidth=0.5))
        text = "?" if not known else f"{value:.{digits}f}" if value else "0"
        axes.text(x, y, text, ha="center", va="center", color=INK if known else GREY)


def uncover(jvp: Callable[[Tensor], Tensor], vjp: Callable[[Tensor], Tensor], point: Tensor) -> Live:
    """The part of the Jacobian at `point` that so many one-hot passes have revealed."""
    n, m = len(point), len(jvp(point))

    def draw(mode: str, passes: int) -> Picture:
        forward = mode == _MODES[0]
        run, needed = (jvp, n) if forward else (vjp, m)
        made = min(passes, needed)
        one_hots = torch.eye(needed).to(point)[:made]
        results = torch.stack([run(each) for each in one_hots]).cpu().numpy()
        known = np.full((m, n), np.nan)
        (known.T if forward else known)[:made] = results
        given, returned = one_hots[-1].cpu().numpy(), results[-1]
        with figure(height=3.9) as drawn:
            axes = drawn.subplots()
            _cells(axes, known)
            _cells(axes, (given if forward else returned)[None], top=-1.7, digits=0 if forward else 2)
            _cells(axes, (returned if forward else given)[:, None], left=n + 0.6, digits=2 if forward else 0)
            above = r"in: the tangent $\dot x$" if forward else r"out: the adjoint $\bar x$"
            beside = "out: the\ntangent $\\dot y$" if forward else "in: the\nseed $\\bar y$"
            axes.text(n - 0.35, -1.7, above, va="center")
            axes.text(n + 1.25, (m - 1) / 2, beside, va="center")
            last = made - 1
            corner, width, height = ((last - 0.5, -0.5), 1, m) if forward else ((-0.5, last - 0.5), n, 1)
            axes.add_patch(Rectangle(corner, width, height, fill=False, edgecolor=INK, linewidth=2.5))
            arrows = [((last, -1.15), (last, -0.55)), ((n - 0.45, (m - 1) / 2), (n + 0.05, (m - 1) / 2))]
            if not forward:
                arrows = [((n + 0.05, last), (n - 0.45, last)), (((n - 1) / 2, -0.55), ((n - 1) / 2, -1.15))]
            for start, end in arrows:
                axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": INK, "linewidth": 2})
            axes.set(xlim=(-0.6, n + 2.5), ylim=(m - 0.4, -2.3), xticks=range(n), yticks=range(m))
            axes.set_xlabel("input $j$", x=0.36)
            axes.set_ylabel("output $i$", y=0.35)
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
            title = f"Pass {made} of {mode} returns {'column' if forward else 'row'} {last} of the Jacobian"
            if made == needed:
                title += ", which completes it"
            axes.set_title(title)
            return Picture(drawn, f"A {m} by {n} matrix of derivatives. {title}.")

    return Live(draw, mode=choice("Mode", _MODES, _MODES[0]), passes=slider("Passes", 1, max(n, m), 3))


def step_sizes(measure: Callable[[int, float, torch.dtype, bool], Tensor], slopes: Tensor) -> Live:
    """How far `measure(element, h, dtype, central)` is from the true slope, against h."""

    @cache
    def errors(element: int, dtype: torch.dtype, central: bool) -> np.ndarray:
        measured = np.array([float(measure(element, h, dtype, central)) for h in _STEP_SIZES])
        return np.abs(measured / float(slopes[element]) - 1).clip(_FLOOR)

    def draw(element: int, formula: str) -> Picture:
        with figure(height=3.9) as drawn:
            axes = drawn.subplots()
            axes.axhspan(1e-2, 1e2, color=PALE)
            axes.text(0.9, 20, "out by more than 1%", ha="right", va="center", color=INK)
            good = []
            for name, colour, style, size in [("float32", ORANGE, "o-", 5.5), ("float64", BLUE, "s-", 2.5)]:
                found = errors(element, getattr(torch, name), formula == "central")
                axes.plot(_STEP_SIZES, found, style, markersize=size, linewidth=1, color=colour, label=name)
                good.append(f"{int((found < 1e-4).sum())} in {name}")
            axes.set(xscale="log", yscale="log", xlim=(1e-12, 1), ylim=(_FLOOR / 3, 1e2))
            axes.set(xticks=10.0 ** np.arange(-12, 1, 2), yticks=10.0 ** np.arange(-14, 3, 4))
            axes.minorticks_off()
            axes.set_xlabel("step size $h$   (rounding rules on the left, truncation on the right)")
            axes.set_ylabel("relative error of the slope")
            title = f"Of {len(_STEP_SIZES)} step sizes, four digits are right for {' and '.join(good)}"
            axes.set_title(title)
            axes.legend(loc="lower left")
            alt = f"The error of a {formula} difference at element {element} against step size. {title}."
            return Picture(drawn, alt)

    return Live(
        draw,
        element=steps("Element", [1, 11, 101, 1001], 1),
        formula=choice("Difference", ["central", "one-sided"], "central"),
    )
