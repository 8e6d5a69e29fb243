"""A learner's result drawn beside the right one."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from .style import BLUE, ORANGE, VERMILION, figure, image_tag, png


def comparison_html(name: str, got: Tensor, right: Tensor) -> str:
    """Empty when a picture would add nothing: for a few numbers, or shapes that differ."""
    if got.shape != right.shape or right.numel() < 4:
        return ""
    got, right = got.double().squeeze(), right.double().squeeze()
    with figure(7.4, 2.6) as drawn:
        if right.ndim >= 2 and min(right.shape[-2:]) >= 4:
            _as_images(drawn, got, right)
        else:
            _as_points(drawn, got, right)
        drawn.suptitle(name.replace("$", r"\$"), x=0.01, ha="left", size=11)
    image = image_tag(png(drawn), f"Your result for {name}, and the right one.")
    return f'<div style="margin-top:0.5em">{image}</div>'


def _as_points(drawn: Figure, got: Tensor, right: Tensor) -> None:
    got, right = got.flatten(), right.flatten()
    axes = drawn.subplots()
    size = 9 if len(right) <= 40 else 5
    axes.plot(right, "o", color=ORANGE, markerfacecolor="none", markersize=size, label="right")
    axes.plot(got, "o", color=BLUE, markersize=size / 2, label="yours")
    (lost,) = torch.where(~got.isfinite())
    if len(lost) > 0:
        axes.plot(lost, right[lost], "x", color=VERMILION, markersize=size, label="yours is not finite")
    axes.set(xlabel="element", ylabel="value")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    drawn.legend(loc="outside right center")


def _as_images(drawn: Figure, got: Tensor, right: Tensor) -> None:
    limit = float(right.abs().max()) or 1.0
    panels = drawn.subplots(1, 3, sharey=True)
    shown = {"yours": got, "right": right, "difference": got - right}
    for axes, (title, values) in zip(panels, shown.items(), strict=True):
        slices = values.reshape(-1, *values.shape[-2:])
        side_by_side = torch.cat(list(slices), dim=1).numpy()
        image = axes.imshow(side_by_side, cmap="PuOr_r", vmin=-limit, vmax=limit, aspect="auto")
        axes.set(title=title, xlabel="column" if values.ndim == 2 else "column, slice by slice")
    panels[0].set_ylabel("row")
    drawn.colorbar(image, ax=panels)
