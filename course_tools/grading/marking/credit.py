"""Partial credit: how far an answer gets. This runs in the grading kernel."""

from dataclasses import replace

from course_lib.catalogue.folders import LessonFolder
from course_lib.checking.judging import judge
from course_lib.record.status import Status
from course_lib.verify import GRADIENT, VALUES, Exercise
from course_lib.verify.steps import Stage, Staged, furthest_stage

from ..results import RIGHT_GRADIENT, RIGHT_VALUES

_CREDIT = {None: 0, VALUES: RIGHT_VALUES, GRADIENT: RIGHT_GRADIENT}


def stage_reached(lesson: LessonFolder, exercise: Exercise, answer: object) -> int:
    """For an answer that has failed: the last stage for which every visible case was tried and was right."""
    verify = exercise.verify
    if not isinstance(verify, Staged):
        # A plain verification stops at its first mistake, so only a pass shows that every case was tried.
        return RIGHT_GRADIENT if judge(lesson, exercise, answer).status == Status.PASSED else 0

    reached: Stage | None = None

    def measure(answer: object) -> None:
        nonlocal reached
        reached = furthest_stage(verify.steps(answer))

    # This fails an untouched starter, an answer that ran no kernel, and one that raised outside a step.
    if judge(lesson, replace(exercise, verify=measure), answer).status != Status.PASSED:
        return 0
    return _CREDIT[reached]
