"""The lessons' own cells, so that what is timed is what is taught."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from course_lib import frameworks
from tests.support.course import LESSONS
from tests.support.jupyter import Kernel, code_cells, kernel_in


def names_of(lesson: str, *demos: str) -> dict[str, Any]:
    """What a solved lesson's setup and answers define, and the first demos that contain these texts."""
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    wanted = [
        next(cell for cell in code_cells(lesson, True, "demo") if text in cell.source) for text in demos
    ]
    for cell in code_cells(lesson, True, "setup", "answer") + wanted:
        shell.run_cell(cell.source, silent=True).raise_error()
    return shell.user_ns


def runnable() -> list[str]:
    return [name for name, entry in LESSONS.items() if not any(map(frameworks.problem, entry.frameworks))]


@contextmanager
def new_kernel() -> Iterator[Kernel]:
    with tempfile.TemporaryDirectory() as folder, kernel_in(folder, stdout=subprocess.DEVNULL) as kernel:
        yield kernel


@contextmanager
def empty_caches() -> Iterator[None]:
    """Processes started within this share compiler caches that begin empty."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        for name in (
            "COURSE_CACHE_DIR",
            "WARP_CACHE_PATH",
            "TI_OFFLINE_CACHE_FILE_PATH",
            "TORCHINDUCTOR_CACHE_DIR",
        ):
            os.environ[name] = os.path.join(folder, name)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
