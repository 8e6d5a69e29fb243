"""The course's one visual style, and the way from a figure to an image with alt text."""

import base64
import html
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from .rendering import render

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
INK = "#222222"
GREY = "#8A8A8A"
PALE = "#EDEDED"
FRAMEWORK_COLOURS = {"Warp": GREEN, "Taichi": BLUE, "Slang": ORANGE}

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "font.size": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 2,
    "figure.facecolor": "white",
}


@contextmanager
def figure(width: float = 8.6, height: float = 3.6) -> Iterator[Figure]:
    """Make a matplotlib figure in the course's style, for use in a `with` statement.

    It does not use pyplot, so the learner's own plots and settings are not changed.

    Args:
        width: The width in inches, at 100 pixels to the inch.
        height: The height in inches.

    Yields:
        An empty figure. Draw on it inside the `with` block, where the style applies.

    Example:
        >>> with figure(height=3) as drawn:
        ...     lines = drawn.subplots().plot([0, 1, 4, 9])
        ...     picture = Picture(drawn, alt="The squares of 0 to 3.")
    """
    with matplotlib.rc_context(_SETTINGS):
        yield Figure(figsize=(width, height), dpi=100, layout="constrained")


def png(drawn: Figure) -> bytes:
    with matplotlib.rc_context(_SETTINGS):
        return render(drawn)


def image_tag(image: bytes, alt: str) -> str:
    source = "data:image/png;base64," + base64.b64encode(image).decode()
    return f'<img src="{source}" alt="{html.escape(alt)}" style="max-width:100%;border-radius:4px">'
