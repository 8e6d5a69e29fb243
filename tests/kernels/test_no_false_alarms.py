"""The course's own Slang has no race, so the race check must find none."""

import pytest
import torch

from course_lib import frameworks, slang
from course_lib.frameworks.slang import wave_gradient
from course_lib.kernels import bezier
from course_lib.slang import inspection
from tests.course import LESSONS, released
from tests.jupyter import code_cells, kernel_in

pytestmark = pytest.mark.skipif(bool(frameworks.problem("slang")), reason="needs Slang")

JUDGE = """
from course_lib.notebook import judging, session
from course_lib.slang.inspection import race_check

def verdict_under_race_check(exercise, answer):
    folder = session.current.lesson
    with race_check():
        verdict = judging.judge(folder, folder.exercises[exercise], answer, hidden=True)
    return verdict.status == judging.PASSED, verdict.text
"""


def slang_exercises(name):
    return [exercise for exercise in LESSONS[name].exercises.values() if exercise.framework == "slang"]


@pytest.mark.integration
@pytest.mark.parametrize("name", list(filter(slang_exercises, LESSONS)))
def test_every_solution(name):
    with kernel_in(released(name, True).parent) as kernel:
        for cell in code_cells(name, True, "setup", "answer"):
            kernel.run(cell.source)
        kernel.run(JUDGE)
        for exercise in slang_exercises(name):
            passed, text = kernel.value(f"verdict_under_race_check({exercise.id!r}, {exercise.answer})")
            assert passed, text


@pytest.mark.slow
def test_the_librarys_kernels():
    x, control, matrix = torch.randn(33), (torch.randn(6, 2), torch.zeros(6, 2)), torch.randn(2, 37, 10, 10)
    sylvester = slang.loadModule(bezier.SYLVESTER_FILE, {"N": 6}, checkRaces=True).sylvester
    with inspection.race_check() as seen:
        wave_gradient(x)
        for mode in (sylvester, sylvester.bwd):
            mode(control=control, points=torch.randn(37, 2), matrix=tuple(matrix)).launchRaw(
                (16, 1, 1), (3, 1, 1)
            )
    assert seen.atomics > 33 + 37
