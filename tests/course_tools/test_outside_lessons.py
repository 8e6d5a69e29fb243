"""Somebody else's lesson, through every command, and beside folders that are broken."""

import json
import os
import shutil

import nbformat
import pytest

import course_lib
from course_lib.catalogue.finding import all_lessons
from course_lib.checking import session
from course_tools.cli import main
from tests.support.classroom import by_student, code, grade, hand_in, table
from tests.support.course import LESSONS, bump, released
from tests.support.jupyter import kernel_in
from tests.support.outside import EXERCISE, edit, new_lesson


@pytest.fixture(autouse=True)
def fresh_session(monkeypatch):
    monkeypatch.setattr(session, "current", session.Session())


def answered(path, body):
    return path.read_bytes().replace(b"raise NotImplementedError", body.encode())


@pytest.mark.integration
def test_from_new_to_marks(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = new_lesson(tmp_path / "mine" / "midterm")
    assert main(["build", "mine/midterm"]) == 0
    (new_lesson(tmp_path / "mine" / "broken") / "checks.py").write_text("1 / 0")
    monkeypatch.setenv("COURSE_PATH", "mine")

    assert main(["init", "work"]) == 0 and main(["slides", "decks"]) == 0
    assert main(["export-nbgrader", "nbgrader"]) == 0
    assert "Left out: " in capsys.readouterr().err
    assert {path.stem for path in (tmp_path / "work").iterdir()} == {*LESSONS, "midterm"}
    assert '<a href="midterm.html">Midterm</a>' in (tmp_path / "decks/index.html").read_text("utf-8")
    assert "<figure>" in (tmp_path / "decks/midterm.html").read_text("utf-8")
    assert (tmp_path / "nbgrader/source/midterm/midterm.ipynb").exists()

    handed_out = tmp_path / "work/midterm.ipynb"
    with kernel_in(tmp_path / "work") as kernel:
        cells = [cell.source for cell in nbformat.read(handed_out, 4).cells if cell.cell_type == "code"]
        assert f"{EXERCISE}: not attempted yet" in "".join(map(kernel.run, cells))
        assert "slope of log(u)" in kernel.run(f"hint({EXERCISE!r})")
        assert kernel.drive_controls()
        # The hidden case is for grading alone.
        assert kernel.value(f"check({EXERCISE!r}, lambda x, g: g * x.exp() / (1 + x.exp())).passed")

    answers = {
        "right": "return y_grad / (1 + torch.exp(-x))",
        "overflows": "return y_grad * x.exp() / (1 + x.exp())",
        "unseeded": "return torch.sigmoid(x)",
        "untouched": "raise NotImplementedError",
    }
    hand_in(tmp_path, {f"{name}/a.ipynb": answered(handed_out, body) for name, body in answers.items()})
    rows = grade(tmp_path)
    assert [(row["lesson"], row["score"], row["max_score"]) for row in rows] == [
        ("midterm", score, "2") for score in "0200"
    ]
    diagnoses = [row["diagnosis"] for row in table(tmp_path, "exercises.csv")]
    assert diagnoses == ["wrong values in x_grad", "", "The upstream gradient has been left out.", ""]

    grade(tmp_path)
    assert "Notebooks graded: 0." in capsys.readouterr().out
    edit(folder / "hidden_cases.py", "200.0", "20.0")
    assert by_student(grade(tmp_path))["overflows"]["score"] == "2"

    monkeypatch.delenv("COURSE_PATH")
    for row in grade(tmp_path):
        assert row["lesson"] == "" and row["status"].startswith("unreadable: it is from the lesson midterm,")


@pytest.mark.parametrize("kept", ["metadata and call", "call", "metadata", "our metadata"])
def test_an_unknown_lesson_is_never_taken_for_one_of_ours(tmp_path, kept):
    """It is our lesson under another name, so every cell but the first looks like ours."""
    document = json.loads(released("01_forward_and_reverse", False).read_text("utf-8"))
    ours = document["metadata"]
    document = json.loads(json.dumps(document).replace("01_forward_and_reverse", "exam-1"))
    if kept == "call":
        document["metadata"] = {}
    elif kept == "metadata":
        del document["cells"][1]
    elif kept == "our metadata":  # saved over one of our notebooks
        document |= {"metadata": ours, "cells": [document["cells"][1], code('check("theirs", f)')]}
    hand_in(tmp_path, {"a/a.ipynb": document})
    (row,) = grade(tmp_path)
    assert row["status"].startswith("unreadable: it is from the lesson exam-1, which is not on COURSE_PATH")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("checks.py", "1 / 0"),
        ("checks.py", "def ("),
        ("lesson.toml", "title ="),
        ("helpers.py", "import absent"),
    ],
)
def test_a_broken_folder_costs_no_other_lesson(tmp_path, monkeypatch, file, text):
    (new_lesson(tmp_path / "broken") / file).write_text(text)
    new_lesson(tmp_path / "sound")
    monkeypatch.setenv("COURSE_PATH", os.pathsep.join([str(tmp_path / "gone"), str(tmp_path)]))
    assert course_lib.check("first-backward", bump).passed
    assert "first-kernel" in course_lib.progress() and "Did you mean" in repr(course_lib.hint("nothing"))
    with pytest.raises(ValueError, match=f"broken.{file}"):
        course_lib.lesson("broken")
    course_lib.lesson("sound")
    assert course_lib.check(EXERCISE, lambda x, y_grad: y_grad * x.sigmoid()).passed


def test_two_lessons_may_share_an_id_but_not_a_name(tmp_path, monkeypatch, capsys):
    new_lesson(tmp_path / "plain")
    edit(new_lesson(tmp_path / "sine") / "checks.py", "torch.nn.functional.softplus", "torch.sin")
    shutil.copytree(tmp_path / "sine", tmp_path / "00_start_here")
    monkeypatch.setenv("COURSE_PATH", str(tmp_path))
    for name in ("plain", "sine"):
        course_lib.lesson(name)
        assert course_lib.check(EXERCISE, lambda x, y_grad: y_grad * x.cos()).passed == (name == "sine")
    assert all_lessons().lessons["00_start_here"].path == LESSONS["00_start_here"].path
    assert main(["build", str(tmp_path / "00_start_here")]) == 1
    assert "has the same name as" in capsys.readouterr().err


@pytest.mark.slow
def test_the_map_has_it_and_its_route(tmp_path, monkeypatch):
    edit(
        new_lesson(tmp_path / "quiz") / "lesson.toml",
        "prerequisites = []",
        'prerequisites = ["02_first_kernels"]',
    )
    monkeypatch.setenv("COURSE_PATH", str(tmp_path))
    picture = LESSONS["00_start_here"].helpers()["course_map"]()
    picture.controls["chosen"].value = "quiz"
    assert "00 Start here; 01 Forward and reverse; 02 First kernels; Quiz." in picture.view.value
