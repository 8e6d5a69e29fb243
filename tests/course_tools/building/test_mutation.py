"""`course mutate`."""

import pytest

from course_tools.building.mutation.mutants import mutants
from course_tools.cli import main
from tests.support.outside import new_lesson

SLANG = """%%slang total
void total(TensorView<float> x, TensorView<float> y)
{
    uint i = cudaThreadIdx().x; // one each
    if (i < x.size(0))
        y.InterlockedAdd(k, part, old);
    y[i] = -x[i] * 0.5;
}"""


def test_each_kind_of_change_is_made_to_the_learners_lines_alone():
    starter = "\n".join(SLANG.split("\n")[:4] + ["}"])
    changed = {mutant.change.partition(" => ")[2] for mutant in mutants(SLANG, starter)}
    assert {
        "if (i <= x.size(0))", "if (i < x.size(1))", "if (true)", "y[k] += part;", ";",
        "y[0] = -x[i] * 0.5;", "y[i] = x[i] * 0.5;", "y[i] = -x[i] / 0.5;", "y[i] = -x[i] * 0.525;",
        "y[i] += -x[i] * 0.5;",
    } <= changed  # fmt: skip
    assert not any("uint" in line or "TensorView" in line for line in changed)


def test_a_python_mutant_is_always_python_and_has_a_name_of_its_own():
    solution = "def f(x):\n    x = g(\n        x + 1,\n    )\n    x = -x\n    x = -x\n    return x"
    found = list(mutants(solution, "def f(x):\n    ..."))
    assert len({mutant.change for mutant in found}) == len(found) > 5
    for mutant in found:
        compile(mutant.cell, "cell", "exec")


LESSON = """\
# %% tags=["setup"]
import os
import course_lib
from course_lib import check
lesson = course_lib.lesson("quiz")

# %% tags=["answer"] exercise="count"
def count(n):
    # BEGIN SOLUTION
    if n == -1:
        os._exit(1)
    return max(n, 0)
    # STARTER
    #| ...
    # END SOLUTION

# %% tags=["check"] exercise="count"
check("count", count)
"""
CHECKS = """
from course_lib.verify import Exercise, Mistake

def verify(count):
    if [count(n) for n in (0, 3)] != [0, 3]:
        raise Mistake("It is wrong.")

EXERCISES = [Exercise(id="count", title="Count", answer="count", points=1, verify=verify)]
"""
RECORD = """
format_version = 1

[[equivalent]]
exercise = "count"
reason = "No count is negative."
changes = ["if n == -1: => if False:", "return max(n, 0) => return min(n, 0)"]
"""


@pytest.mark.integration
def test_survivors_are_listed_and_a_crash_counts_as_caught(tmp_path, capsys):
    folder = tmp_path / "quiz"
    new_lesson(folder)
    for name, text in {"lesson.py": LESSON, "checks.py": CHECKS, "equivalent_mutants.toml": RECORD}.items():
        (folder / name).write_text(text)
    assert main(["mutate", str(folder), "--exercise", "cuont"]) == 1
    assert "Did you mean 'count'?" in capsys.readouterr().err

    assert main(["mutate", str(folder)]) == 1
    printed = capsys.readouterr().out
    assert "count: 10 mutants: 5 caught, 1 equivalent, 4 survived." in printed
    assert 'survived: "if n == -1: => if n == -2:"' in printed
    assert 'no longer passes: "return max(n, 0) => return min(n, 0)"' in printed
