"""Runs in a lesson's Jupyter kernel. It does what a student and the grader would do, and reports back."""

import gc
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from IPython.display import display

from course_lib.checking import session
from course_lib.checking.calls import check
from course_lib.checking.judging import judge

from .file_watch import FileWatch

REPORT = "application/x-course-rehearsal+json"
_MOST_SETTINGS = 32


class StandIn:
    def __init__(self, lesson_folder: str, answer_cells: list[str]) -> None:
        self._watch = FileWatch(Path(lesson_folder), answer_cells)

    def check(self, exercise: str, answer: object) -> None:
        result = check(exercise, answer)
        display({REPORT: {"passed": result.passed, "message": result.message}}, raw=True)

    def move_controls(self) -> None:
        """A picture may read a file only once a student picks it from a menu."""
        from course_lib.display import Live

        pictures = [each for each in gc.get_objects() if issubclass(type(each), Live)]
        for picture in pictures:
            for control in picture.controls.values():
                _try_settings(control)

    def try_hidden_cases(self, exercise: str, answer: object) -> None:
        """This comes last, since everything that is read from here on counts as the hidden cases'."""
        lesson = session.current.lesson
        assert lesson is not None
        self._watch.is_in_hidden_cases = True
        if case := lesson.hidden_cases().get(exercise):
            judge(lesson, replace(lesson.exercises[exercise], verify=case), answer)

    def report_files(self) -> None:
        use = asdict(self._watch.use)
        display({REPORT: {kind: sorted(names) for kind, names in use.items()}}, raw=True)


def _try_settings(control: Any) -> None:
    from ipywidgets import IntSlider

    first = control.value
    for index in range(len(getattr(control, "options", ()))):
        control.index = index
    if isinstance(control, IntSlider):
        values = range(control.min, control.max + 1, control.step)
        if len(values) <= _MOST_SETTINGS:
            for value in values:
                control.value = value
    control.value = first
