"""The exported course, through the real nbgrader."""

import csv
import os
import subprocess
import sys
from importlib.util import find_spec

import nbformat
import pytest

from course_tools.handouts.nbgrader_export import export
from tests.support.course import LESSONS, released
from tests.support.jupyter import exercise_cells

LESSON = "01_forward_and_reverse"


def needs_nbgrader(test):
    reason = "needs the `nbgrader` extra"
    return pytest.mark.integration(pytest.mark.skipif(not find_spec("nbgrader"), reason=reason)(test))


def run(folder, module, *arguments):
    private = {f"JUPYTER_{name}_DIR": str(folder / f".{name}") for name in ("CONFIG", "RUNTIME", "DATA")}
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | private | {"PATH": path}
    # Under pytest, ipykernel stops relaying native stderr, which nbgrader scores.
    del environment["PYTEST_CURRENT_TEST"]
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def handed_out(course, name):
    return nbformat.read(course / "release" / name / f"{name}.ipynb", as_version=4)


def scores(path, student_column):
    with path.open(encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    return {row[student_column]: (float(row["score"]), float(row["max_score"])) for row in rows}


@needs_nbgrader
def test_nbgrader_hands_out_our_starters_with_its_default_settings(tmp_path):
    export(list(LESSONS.values()), tmp_path)
    (tmp_path / "nbgrader_config.py").unlink()
    run(tmp_path, "nbgrader", "generate_assignment", "*")
    for name in LESSONS:
        ours, theirs = nbformat.read(released(name, solved=False), as_version=4), handed_out(tmp_path, name)
        assert theirs.metadata.course == ours.metadata.course
        for our, their in zip(ours.cells, theirs.cells, strict=True):
            if "check" in our.metadata.get("tags", ()):
                assert our.source in their.source
                assert their.metadata.nbgrader.points == our.metadata.nbgrader.points
            else:
                assert their.source == our.source
            assert their.metadata.get("editable", True) == ("answer" in our.metadata.get("tags", ()))


@needs_nbgrader
def test_nbgrader_and_course_grade_give_the_same_scores(tmp_path):
    export([LESSONS[LESSON]], tmp_path)
    run(tmp_path, "nbgrader", "generate_assignment", LESSON)
    if not os.path.exists("/usr/local/share/nbgrader/exchange"):  # A real exchange is not ours to write in.
        run(tmp_path, "nbgrader", "release_assignment", LESSON)
        assert (tmp_path / "exchange" / tmp_path.name / "outbound" / LESSON / f"{LESSON}.ipynb").exists()
    right = exercise_cells(LESSON, True, "answer")
    partly = {
        "quotient-tangent": right["quotient-tangent"].replace(" - ", " + "),
        # Right, but it writes to stderr, which nbgrader takes for a failure.
        "reverse-by-hand": right["reverse-by-hand"].replace(
            "    return x_grad", "    __import__('warnings').warn('harmless')\n    return x_grad"
        ),
        "derivative-tester": right["derivative-tester"],
    }
    assert "harmless" in partly["reverse-by-hand"]
    for student, answers in {"right": right, "partly": partly, "untouched": {}}.items():
        notebook = handed_out(tmp_path, LESSON)
        for cell in notebook.cells:
            if "answer" in cell.metadata.get("tags", ()):
                cell.source = answers.get(cell.metadata.course.exercise, cell.source)
        folder = tmp_path / "submitted" / student / LESSON
        folder.mkdir(parents=True)
        nbformat.write(notebook, folder / f"{LESSON}.ipynb")

    expected = {"right": (8, 8), "partly": (5, 8), "untouched": (0, 8)}
    run(tmp_path, "nbgrader", "autograde", LESSON)
    run(tmp_path, "nbgrader", "export", "--to", "nbgrader.csv")
    assert scores(tmp_path / "nbgrader.csv", "student_id") == expected
    run(tmp_path, "course_tools.cli", "grade", "submitted", "--out", "ours", "--jobs", "1")
    assert scores(tmp_path / "ours" / "grades.csv", "student") == expected


@needs_nbgrader
def test_validate_fails_a_wrong_answer_in_a_learners_copy(tmp_path):
    answers = exercise_cells(LESSON, True, "answer")
    answers["quotient-tangent"] = answers["quotient-tangent"].replace(" - ", " + ")
    notebook = nbformat.read(released(LESSON, solved=False), as_version=4)
    notebook.cells = [cell for cell in notebook.cells if "demo" not in cell.metadata.get("tags", ())]
    for cell in notebook.cells:
        if "answer" in cell.metadata.get("tags", ()):
            cell.source = answers[cell.metadata.course.exercise]
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    said = run(tmp_path, "nbgrader", "validate", "mine.ipynb", "--Execute.timeout=300")
    assert "FAILED ON 1 CELL" in said and "quotient-tangent: not right yet" in said


def test_the_export_fills_gaps_and_overwrites_nothing(tmp_path, capsys):
    lessons = list(LESSONS.values())[:3]
    export(lessons, tmp_path)
    _record, config, edited, deleted, *_ = files = sorted(
        path for path in tmp_path.rglob("*") if path.is_file()
    )
    assert len(files) == len(lessons) + 2
    for path in (config, edited):
        path.write_text("mine")
    deleted.unlink()
    export(lessons, tmp_path)
    assert config.read_text() == edited.read_text() == "mine"
    assert deleted.exists()
    assert "c.Execute.timeout" in capsys.readouterr().out


def test_the_export_refuses_a_file(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="Name a folder"):
        export(list(LESSONS.values()), tmp_path / "file")
