"""Tells which kernel frameworks a function runs, from the files that its Python calls come from."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

# A package, a name that tells it from a namesake, and its framework.
_PACKAGES = [
    ("warp", "Tape", "warp"),
    ("taichi", "SNode", "taichi"),
    ("slangtorch", "loadModule", "slang"),
    ("kernelgrad.slang", "loadModule", "slang"),
]


def _folders() -> dict[Path, str]:
    folders: dict[Path, str] = {}
    for package, landmark, framework in _PACKAGES:
        module = sys.modules.get(package)
        if hasattr(module, landmark):
            folders |= {Path(folder): framework for folder in getattr(module, "__path__", ())}
    return folders


def watch(run: Callable[[], object], note: Callable[[str, FrameType], None]) -> None:
    """Runs `run`, and hands `note` the framework and the frame of each call into one."""
    if sys.getprofile() is not None:  # someone else's profiler could not be put back
        return
    folders = _folders()
    owners: dict[str, str | None] = {}

    def profile(frame: FrameType, event: str, argument: object) -> None:
        if event != "call":
            return
        file = frame.f_code.co_filename
        if file not in owners:
            owners[file] = next((folders[folder] for folder in Path(file).parents if folder in folders), None)
        if framework := owners[file]:
            note(framework, frame)

    sys.setprofile(profile)
    try:
        with suppress(Exception):
            run()
    finally:
        sys.setprofile(None)
