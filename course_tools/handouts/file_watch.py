"""Runs in a lesson's Jupyter kernel, and notes which files its cells, checks and helpers read."""

import gc
import inspect
import os
import site
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

from ipykernel.compiler import get_file_name
from IPython.display import display

from course_lib import catalogue
from course_lib.catalogue.finding import CODE_FOLDERS, COURSE_ROOT, HANDED_OUT
from course_lib.checking import session
from course_lib.checking.calls import check
from course_lib.checking.judging import judge

REPORT = "application/x-course-rehearsal+json"
_OPENING = ("open", "ctypes.dlopen", "sqlite3.connect")
_LISTING = ("os.listdir", "os.scandir")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/bin", "/usr/bin")
_MOST_SETTINGS = 32


def is_installed(path: Path) -> bool:
    """Whether a student who has installed the course has this file too."""
    folders = [
        *CODE_FOLDERS,
        *(COURSE_ROOT / name for name in ("lessons", "solutions", "docs", "toolkit")),
        Path(sys.executable),
        Path(os.__file__).parent,
        *map(Path, [*site.getsitepackages(), site.getusersitepackages(), *_SYSTEM_FOLDERS]),
    ]
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)


class FileWatch:
    """The kernel's working folder is a copy of the handout. `private_cells` are the solved answers."""

    def __init__(self, name: str, original: str, private_cells: list[str]) -> None:
        self._home = Path.cwd().resolve()
        self._lesson = self._home / HANDED_OUT / name
        self._original = Path(original)
        self._private_cells = {get_file_name(cell) for cell in private_cells}
        self._started = time.time()
        self._is_grading = False
        self._seen: dict[str, set[str]] = {
            kind: set() for kind in ("read", "read_by_answers", "read_by_hidden", "listed", "outside")
        }
        sys.addaudithook(self._hear)

    def check(self, exercise: str, answer: object) -> None:
        result = check(exercise, answer)
        display({REPORT: {"passed": result.passed, "message": result.message}}, raw=True)

    def move_controls(self) -> None:
        """A picture may read a file only once a student picks it from a menu."""
        from ipywidgets import IntSlider

        from course_lib.display import Live

        for picture in [each for each in gc.get_objects() if issubclass(type(each), Live)]:
            for control in picture.controls.values():
                first = control.value
                for index in range(len(getattr(control, "options", ()))):
                    control.index = index
                if isinstance(control, IntSlider):
                    values = range(control.min, control.max + 1, control.step)
                    if len(values) <= _MOST_SETTINGS:
                        for value in values:
                            control.value = value
                control.value = first

    def try_hidden_cases(self, exercise: str, answer: object) -> None:
        lesson = session.current.lesson
        assert lesson is not None
        self._is_grading = True
        if case := lesson.hidden_cases().get(exercise):
            judge(lesson, replace(lesson.exercises[exercise], verify=case), answer)

    def report(self) -> None:
        display({REPORT: {kind: sorted(names) for kind, names in self._seen.items()}}, raw=True)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            names = _flattened([arguments[1]])
        elif event in _OPENING or event in _LISTING:
            is_written = event == "open" and arguments[2] & os.O_WRONLY
            names = [] if is_written else _flattened([arguments[0]])
        else:
            return
        frames = list(_stack(inspect.currentframe()))[1:]
        for name in names:
            path = Path(os.path.abspath(name))
            if path.is_relative_to(self._lesson):
                self._note_inside(path.relative_to(self._lesson).as_posix(), event, frames)
            elif event not in _LISTING and not self._is_grading and self._is_lacking(path, frames):
                self._seen["outside"].add(str(path))

    def _note_inside(self, name: str, event: str, frames: list[FrameType]) -> None:
        modules = (_module_of(frame) for frame in frames)
        reader = next((each for each in modules if not each.startswith(("pathlib", "glob", "os"))), "")
        if reader.startswith(catalogue.__name__):  # The loader digests every file of a lesson.
            return
        if self._is_grading:
            kind = "read_by_hidden"
        elif event in _LISTING:
            if reader.startswith(("importlib", "_frozen_importlib")):
                return
            kind = "listed"
        elif any(frame.f_code.co_filename in self._private_cells for frame in frames):
            kind = "read_by_answers"
        else:
            kind = "read"
        self._seen[kind].add(name)

    def _is_lacking(self, path: Path, frames: list[FrameType]) -> bool:
        """Whether the lesson asked for a file that is on this machine alone. A library's caches do not count."""
        if path.is_relative_to(self._home):
            return False
        if not path.is_relative_to(self._original) and not self._was_asked_for(path, frames):
            return False
        return os.path.isfile(path) and path.stat().st_ctime < self._started and not is_installed(path)

    def _was_asked_for(self, path: Path, frames: list[FrameType]) -> bool:
        """Whether the lesson's own code opened or imported it, or passed its name to a library."""
        called: list[FrameType] = []
        for frame in frames:
            if _module_of(frame) == "__main__" or frame.f_code.co_filename.startswith(str(self._lesson)):
                break
            called.append(frame)
        else:
            return False
        if all(_module_of(frame).startswith(("importlib", "_frozen_importlib")) for frame in called):
            return True
        given = inspect.getargvalues(called[-1])
        values = [given.locals.get(name) for name in [*given.args, given.varargs] if name]
        places = (Path(name) for name in _flattened(values))
        return any(
            place.name and (path == Path(os.path.abspath(place)) or path.is_relative_to(place))
            for place in places
        )


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _flattened(values: list[Any]) -> list[str]:
    """Those of the values that could be paths, also from inside a list."""
    items = (item for each in values for item in (each if isinstance(each, list | tuple) else [each]))
    return [os.fsdecode(item) for item in items if isinstance(item, str | bytes | os.PathLike)]
