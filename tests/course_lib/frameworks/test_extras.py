"""Triton and SlangPy: what is lost without them, and that their lessons can be graded."""

import os

import pytest

from course_lib import frameworks
from course_tools.workspace import doctor
from tests.support.classroom import grade, hand_in, notebook, statuses
from tests.support.course import LESSONS
from tests.support.jupyter import CellError, code_cells, exercise_cells, kernel_in

pytestmark = pytest.mark.integration
ELECTIVES = {"triton": "20_elective_triton", "slangpy": "21_elective_slangpy"}


@pytest.fixture
def without_extras(tmp_path, monkeypatch):
    """For each child process. None in sys.modules is how Python itself marks a package as not importable."""
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(triton=None, slangpy=None)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def test_each_serves_one_lesson():
    for framework, name in ELECTIVES.items():
        assert [each.name for each in LESSONS.values() if framework in each.frameworks] == [name]
        assert not [each.name for each in LESSONS.values() if name in each.prerequisites]


def test_the_doctor_says_what_they_need_and_still_passes(without_extras, monkeypatch, capsys):
    monkeypatch.setattr(frameworks, "NAMES", {each: frameworks.NAMES[each] for each in ELECTIVES})
    assert doctor.examine(list(LESSONS.values()))
    report = capsys.readouterr().out
    for framework, name in ELECTIVES.items():
        assert f"{frameworks.NAMES[framework]:<14}optional" in report
        assert f"pip install {framework}" in report and f"Lessons that use it: {name}\n" in report


@pytest.mark.parametrize("other", ["01_forward_and_reverse"])
def test_without_them_only_their_lessons_are_lost(without_extras, other, tmp_path):
    with kernel_in(tmp_path) as kernel:
        for framework, name in ELECTIVES.items():
            with pytest.raises(CellError, match=f"is not installed.*pip install {framework}"):
                kernel.run(code_cells(name, False)[0].source)
        for cell in code_cells(other, True, "setup", "answer", "check"):
            kernel.run(cell.source)
        assert kernel.value("all(progress().values())")
        # The map, and `course progress`, read every lesson's checks.
        kernel.run("from course_lib.catalogue.finding import own_lessons")
        readable = kernel.value("[name for name, each in own_lessons().lessons.items() if each.exercises]")
        assert readable == list(LESSONS)


@pytest.mark.parametrize(
    ("lesson", "exercise", "slip"),
    [
        ("20_elective_triton", "triton-cube", ("y_grad, mask=inside)", "y_grad)")),
        ("21_elective_slangpy", "slangpy-port", ("u * u", "pow(u, 2.0)")),
    ],
    ids=ELECTIVES.values(),
)
def test_a_submission_is_graded(lesson, exercise, slip, tmp_path):
    answers = exercise_cells(lesson, True, "answer")
    slipped = answers | {exercise: answers[exercise].replace(*slip)}
    hand_in(tmp_path, {"slip.ipynb": notebook(slipped, lesson)})
    grade(tmp_path, "--timeout", "600")
    assert statuses(tmp_path, "slip") == ["failed"] + ["passed"] * (len(answers) - 1)
