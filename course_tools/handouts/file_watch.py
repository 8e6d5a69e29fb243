"""Runs in a lesson's Jupyter kernel, and notes which files its cells, checks and helpers read."""

import inspect
import os
import site
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from ipykernel.compiler import get_file_name

from course_lib.catalogue.finding import CODE_FOLDERS, COURSE_ROOT, HANDED_OUT

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/bin", "/usr/bin")
_PATH_MODULES = ("pathlib", "glob", "os")
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "_frozen_importlib_external")
# These go through whatever a lesson's folder holds, to digest it or to recognise a given kernel. They need none of it.
_SURVEYING_MODULES = ("course_lib.catalogue", "course_lib.checking")


@dataclass(frozen=True)
class FileUse:
    """What a run opened, or tried to. A name is a POSIX path from the lesson's folder."""

    read: set[str] = field(default_factory=set)
    """By the visible checks, the helpers and the given cells."""
    read_by_answers: set[str] = field(default_factory=set)
    read_by_hidden: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    """The folders that the visible code looked through."""
    outside: set[str] = field(default_factory=set)
    """The absolute paths of files that were read, and that only this machine has."""


def is_installed(path: Path) -> bool:
    """Whether a student who has installed the course has this file too."""
    course = [*CODE_FOLDERS, *(COURSE_ROOT / name for name in ("lessons", "solutions", "docs", "toolkit"))]
    python = [
        sys.executable,
        os.path.dirname(os.__file__),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    places = [*course, *map(Path, python), *map(Path, _SYSTEM_FOLDERS)]
    return any(path.resolve().is_relative_to(place.resolve()) for place in places)


class FileWatch:
    """The kernel's working folder is a copy of the handout, and `original` is the lesson's own folder.

    `answer_cells` are the sources of the answers that students do not get.
    """

    def __init__(self, original: Path, answer_cells: list[str]) -> None:
        self.use = FileUse()
        self.is_in_hidden_cases = False
        self._home = Path.cwd().resolve()
        self._lesson = self._home / HANDED_OUT / original.name
        self._original = original
        self._answer_files = {get_file_name(cell) for cell in answer_cells}
        self._started = time.time()
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "open", (name, _, flags) if not flags & os.O_WRONLY:
                note = self._note_reading
            case "ctypes.dlopen" | "sqlite3.connect", (name,):
                note = self._note_reading
            case "subprocess.Popen", (_, name, *_):  # A program may read any of its arguments.
                note = self._note_reading
            case "os.listdir" | "os.scandir", (name,):
                note = self._note_listing
            case _:
                return
        for path in _paths_among([name]):
            note(_absolute(path), _callers(inspect.currentframe()))

    def _note_reading(self, path: Path, callers: list[FrameType]) -> None:
        if not path.is_relative_to(self._lesson):
            if not self.is_in_hidden_cases and self._would_be_missing(path, callers):
                self.use.outside.add(str(path))
            return
        if _is_within(_asking_module(callers), _SURVEYING_MODULES):
            return
        name = path.relative_to(self._lesson).as_posix()
        if self.is_in_hidden_cases:
            self.use.read_by_hidden.add(name)
        elif any(frame.f_code.co_filename in self._answer_files for frame in callers):
            self.use.read_by_answers.add(name)
        else:
            self.use.read.add(name)

    def _note_listing(self, path: Path, callers: list[FrameType]) -> None:
        if self.is_in_hidden_cases or not path.is_relative_to(self._lesson):
            return
        if not _is_within(_asking_module(callers), _SURVEYING_MODULES + _IMPORT_SYSTEM):
            self.use.listed.add(path.relative_to(self._lesson).as_posix())

    def _would_be_missing(self, path: Path, callers: list[FrameType]) -> bool:
        """Whether the lesson needs a file that only this machine has. A library's own caches do not count."""
        if path.is_relative_to(self._home):
            return False
        if not path.is_relative_to(self._original) and not self._was_asked_for(path, callers):
            return False
        is_older_than_the_run = os.path.isfile(path) and path.stat().st_ctime < self._started
        return is_older_than_the_run and not is_installed(path)

    def _was_asked_for(self, path: Path, callers: list[FrameType]) -> bool:
        """Whether the lesson's own code opened or imported the file, or gave a library it or its folder."""
        own = [depth for depth, frame in enumerate(callers) if self._is_the_lessons(frame)]
        if not own:
            return False
        library_frames = callers[: own[0]]
        if all(_is_within(_module_of(frame), _IMPORT_SYSTEM) for frame in library_frames):
            return True
        call = inspect.getargvalues(library_frames[-1])
        arguments = [call.locals.get(name) for name in [*call.args, call.varargs] if name]
        places = [_absolute(given) for given in _paths_among(arguments) if given.name]  # Not "", "." or "/".
        return any(path.is_relative_to(place) for place in places)

    def _is_the_lessons(self, frame: FrameType) -> bool:
        return _module_of(frame) == "__main__" or frame.f_code.co_filename.startswith(str(self._lesson))


def _callers(frame: FrameType | None) -> list[FrameType]:
    """The frames that led to this one, from the innermost."""
    frames = []
    while frame and frame.f_back:
        frame = frame.f_back
        frames.append(frame)
    return frames


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_within(module: str, packages: Iterable[str]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def _asking_module(callers: list[FrameType]) -> str:
    """The innermost module that does more than handle paths for its caller."""
    modules = (_module_of(frame) for frame in callers)
    return next((module for module in modules if not _is_within(module, _PATH_MODULES)), "")


def _paths_among(values: Iterable[Any]) -> list[Path]:
    """Those of the values that could be paths, also from inside a list."""
    paths = []
    for value in values:
        items = value if isinstance(value, list | tuple) else [value]
        paths += [os.fsdecode(item) for item in items if isinstance(item, str | bytes | os.PathLike)]
    return [Path(path) for path in paths]


def _absolute(path: Path) -> Path:
    """With no ".." in it, and with its links as they are."""
    return Path(os.path.abspath(path))
