"""What lesson 19 is given: its target, its pictures, and the renderers that the learner's is timed against."""

from typing import Any

from course_lib.display.costs import cost_bars
from kernelgrad.slang import inspection
from kernelgrad.slang.inspection import stored_bytes

from .landscape import landscape
from .pictures import anatomy, bins_of_a_tile, converging, kept_curves, light_path, seams, the_target
from .rivals import all_pairs_torch, binned_torch, blend
from .tuned import TUNED_FILE, render_tuned, tuned_bins

__all__ = [
    "all_pairs_torch",
    "anatomy",
    "binned_torch",
    "bins_of_a_tile",
    "blend",
    "converging",
    "cost_bars",
    "kept_curves",
    "landscape",
    "light_path",
    "render_tuned",
    "seams",
    "stored_bytes",
    "the_target",
    "tuned_bins",
    "tuned_lines",
    "unchecked",
]


def unchecked(module: inspection.Module, **defines: Any) -> inspection.Module:
    """The same source, built again with no checks."""
    return inspection.load_source(inspection.source(module), defines, checked=False)


def tuned_lines(first: str, last: str) -> str:
    """The lines of tuned.slang from the one that holds `first` to the next that holds `last`."""
    text = TUNED_FILE.read_text("utf-8")
    start = text.rindex("\n", 0, text.index(first)) + 1
    return text[start : text.index("\n", text.index(last, start))]
