"""Tells the learner's code from the lesson's and from a library's."""

import inspect
import linecache
import os
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

import torch

from ..catalogue.finding import CODE_FOLDERS

_LIBRARIES = (
    *map(str, CODE_FOLDERS),
    str(Path(torch.__file__).parents[1]),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    "<frozen",
    "<string>",
    "<eval_with_key>",
)


class Authorship:
    """`runner` is the function that runs the answer. The frames from its own outward are not the answer's."""

    def __init__(self, lesson_folder: Path, runner: Callable[..., object]) -> None:
        self._lesson = f"{lesson_folder}{os.sep}"
        self._given = (*_LIBRARIES, self._lesson)
        self._floor = runner.__code__

    def is_learners(self, filename: str) -> bool:
        return not filename.startswith(self._given)

    def learners_frames(self) -> list[FrameType]:
        """Those that are running now, the innermost first."""
        return [frame for frame in self._frames() if self.is_learners(frame.f_code.co_filename)]

    def calling_learner(self) -> FrameType | None:
        """The learner's frame that led here through libraries and helpers alone, and through no check's code."""
        for frame in self._frames():
            filename = frame.f_code.co_filename
            if self.is_learners(filename):
                return frame
            if filename.startswith(self._lesson) and Path(filename).name != "helpers.py":
                break
        return None

    def _frames(self) -> Iterator[FrameType]:
        frame = inspect.currentframe()
        while frame is not None and frame.f_code is not self._floor:
            yield frame
            frame = frame.f_back


def quoted_line(filename: str, number: int, function: str) -> str:
    return f"At line {number}, in `{function}`:\n    {linecache.getline(filename, number).strip()}".rstrip()


def running_line(frame: FrameType) -> str:
    return quoted_line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
