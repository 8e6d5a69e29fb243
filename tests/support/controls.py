"""Runs inside a lesson's kernel: moves each control of each live picture to both ends."""

import gc
import re
import sys
import time
from contextlib import contextmanager, nullcontext

import torch

from course_lib.display import Live


@contextmanager
def builds():
    """What is compiled or loaded meanwhile, seen through Python's audit events. test_controls.py tries each."""
    seen, is_open = [], True
    warp = sys.modules.get("warp")

    def hear(event, arguments):
        if not is_open:
            return
        if event == "ctypes.dlopen":
            seen.append(f"the library {arguments[0]}")
        elif event == "open" and warp and str(arguments[0]).startswith(warp.config.kernel_cache_dir):
            seen.append(f"the Warp module {arguments[0]}")
        # Taichi parses a kernel's source each time that it builds it.
        elif event == "compile" and (kernel := re.search(r"@(?:ti\.)?kernel.*?def (\w+)", str(arguments[0]))):
            seen.append(f"the Taichi kernel {kernel[1]}")

    sys.addaudithook(hear)
    # Setting the stance imports the compiler, which takes seconds, so only where it is in use.
    with torch.compiler.set_stance("fail_on_recompile") if "torch._dynamo" in sys.modules else nullcontext():
        try:
            yield seen
        finally:
            is_open = False


def drive():
    with builds() as built:
        timings = _drive()
    assert not built, f"moving a control built {built}"
    return timings


def _drive():
    """For each picture, the names of its controls and the seconds that each redraw took."""
    gc.collect()
    timings = []
    for picture in [found for found in gc.get_objects() if type(found) is Live]:
        seconds = []
        for name, control in picture.controls.items():
            start, seen = control.value, {picture.view.value}
            has_options = hasattr(control, "options")
            # A menu's entries are all different cases, whereas a slider has two ends.
            last = len(control.options) - 1 if has_options else control.max
            ends = (
                range(last + 1)
                if type(control).__name__ == "Dropdown"
                else (0 if has_options else control.min, last)
            )
            for end in ends:
                before, began = control.value, time.perf_counter()
                setattr(control, "index" if has_options else "value", end)
                seconds += [time.perf_counter() - began] * (control.value != before)
                assert picture.view.value.startswith("<img"), (name, end)
                seen.add(picture.view.value)
            assert len(seen) > 1, f"the control {name} changes nothing"
            control.value = start
        timings.append((", ".join(picture.controls), seconds))
    return timings
