"""Each lesson's wrong_answers.py lists enough. trials.py types them into a notebook."""

import pytest

from tests.support.course import LESSONS


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_exercise_has_three_mistakes_and_another_right_answer(lesson):
    attempts = LESSONS[lesson].attempts()
    assert attempts.keys() == LESSONS[lesson].exercises.keys()
    for exercise_id, listed in attempts.items():
        mistakes = [attempt for attempt in listed if attempt.says]
        assert len(mistakes) >= 3 and len(listed) > len(mistakes), exercise_id
