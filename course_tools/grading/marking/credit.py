"""Partial credit: how far an answer gets. This runs in the grading kernel."""

from contextlib import closing

from course_lib.catalogue.folders import LessonFolder
from course_lib.checking.judging import judge
from course_lib.record.status import Status
from course_lib.verify import GRADIENT, SOUND, VALUES, Exercise, Steps
from course_lib.verify.steps import Stage, Staged, furthest_stage

from ..results import RIGHT_GRADIENT, RIGHT_VALUES

_CREDIT = {None: 0, VALUES: RIGHT_VALUES, GRADIENT: RIGHT_GRADIENT}


def stage_reached(lesson: LessonFolder, exercise: Exercise, answer: object) -> int:
    """For an answer that has failed: the last stage for which every visible case was tried and was right."""
    verify = exercise.verify
    if not isinstance(verify, Staged):
        # A plain verification stops at its first mistake, so only a pass shows that every case was tried.
        verdict = judge(lesson, exercise, answer)
        return RIGHT_GRADIENT if verdict.status == Status.PASSED or verdict.broken_rule == SOUND else 0

    reached: Stage | None = None
    stages: set[Stage] = set()

    def noted(steps: Steps) -> Steps:
        with closing(steps):
            for step in steps:
                stages.add(step.stage)
                yield step

    def measure(answer: object) -> None:
        nonlocal reached
        reached = furthest_stage(noted(verify.steps(answer)))

    # This fails an untouched starter, an answer that ran no kernel, and one that raised outside a step.
    verdict = judge(lesson, exercise, answer, verify=measure)
    if verdict.status == Status.PASSED or verdict.broken_rule == SOUND:
        return _CREDIT[reached]
    if verdict.broken_rule == GRADIENT and reached and VALUES in stages:
        return RIGHT_VALUES
    return 0
