"""Each lesson's wrong_answers.py, typed into a real notebook kernel as `course build` does it."""

from functools import cache

import pytest

from course_lib.authoring.trials import plan_trials, run_trials
from course_lib.notebook.judging import FAILED, NOT_ATTEMPTED
from tests.course import LESSONS


@cache
def outcomes(lesson):
    return run_trials(LESSONS[lesson], list(plan_trials(LESSONS[lesson])))


def cases():
    for name, lesson in LESSONS.items():
        for place, trial in enumerate(plan_trials(lesson)):
            group = pytest.mark.xdist_group(f"{name}-trials")
            yield pytest.param(name, place, id=f"{name}-{trial.exercise}-{trial.name}", marks=group)


@pytest.mark.integration
@pytest.mark.parametrize(("lesson", "place"), list(cases()))
def test_trial(lesson, place):
    trial = outcomes(lesson)[place]
    assert trial.fault is None, trial.fault
    assert not any(name in trial.message for name in ("course_lib", "kernelgrad", "site-packages")), (
        trial.message
    )
    if trial.name == "the starter":
        answer = LESSONS[lesson].exercises[trial.exercise].answer
        is_blank = f"\n{answer} = ..." in f"\n{trial.cell}" or "raise NotImplementedError" in trial.cell
        assert trial.status == (NOT_ATTEMPTED if is_blank else FAILED), trial.message


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_exercise_has_three_mistakes_and_another_right_answer(lesson):
    attempts = LESSONS[lesson].attempts()
    assert attempts.keys() == LESSONS[lesson].exercises.keys()
    for exercise_id, listed in attempts.items():
        mistakes = [attempt for attempt in listed if attempt.says]
        assert len(mistakes) >= 3 and len(listed) > len(mistakes), exercise_id
