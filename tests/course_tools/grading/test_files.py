"""Finding, refusing and reporting files. An untouched notebook starts no kernel."""

import json

import pytest

from course_lib.catalogue.finding import Catalogue
from course_tools.cli import main
from course_tools.grading.marking.editions import EDITIONS
from course_tools.grading.marking.notebook import read_handed_in
from course_tools.grading.marking.plan import plan
from course_tools.grading.submissions.collecting import MAX_ARCHIVE_ENTRIES, MAX_FILE_BYTES
from tests.support import editions
from tests.support.classroom import (
    LESSON,
    as_bytes,
    by_student,
    code,
    grade,
    hand_in,
    notebook,
    table,
    zipped,
)
from tests.support.course import LESSONS, released

BLANK = as_bytes(notebook())


def read_notebook(document):
    return read_handed_in(as_bytes(document), Catalogue(LESSONS))


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_solved_lesson_is_known_without_metadata_and_needs_no_demonstration(lesson):
    cells = json.loads(released(lesson, solved=True).read_bytes())["cells"]
    read = read_notebook({"cells": [code(cell["source"]) for cell in cells if "outputs" in cell]})
    planned = plan(read)
    assert read.lesson.name == lesson
    assert all(planned.homes.values())
    assert [cell.role for cell in planned.cells] == ["own"] * len(read.exercises)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_notebook_reads_the_same_as_an_editor_saved_it(encoding):
    document = notebook(after=["größe = 'café'"])
    saved = json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    assert read_notebook(saved).cells[-1].source == "größe = 'café'"


def test_a_guess_at_a_notebooks_encoding_is_said(tmp_path):
    text = json.dumps(notebook(after=["größe = 'café'"]), ensure_ascii=False)
    hand_in(tmp_path, {"a/x.ipynb": text.encode("cp1252", "replace"), "b/x.ipynb": text.encode()})
    guessed, exact = grade(tmp_path)
    assert "it is not UTF-8 and was read as" in guessed["status"] and "UTF-8" not in exact["status"]


def test_only_an_unedited_demonstration_is_skipped():
    document = notebook()
    demo = next(cell for cell in document["cells"] if "demo" in cell["metadata"].get("tags", ()))
    demo["source"] += "\nmine = 1"
    assert plan(read_notebook(document)).cells[-1].source == demo["source"]


@pytest.mark.parametrize("wrapper", [None, "", "week 1/"])
def test_students_are_named_by_folder_canvas_or_moodle(tmp_path, wrapper):
    files = {
        "student_a/deep/any name.IPYNB": BLANK,
        "student_a/.ipynb_checkpoints/a-checkpoint.ipynb": BLANK,
        "student_a/figure.png": b"\x89PNG",
        "__MACOSX/student_a/._a.ipynb": b"\0",
        "studentb_LATE_11_901_my_work-1.ipynb": BLANK,
        "studentc_12_902_a.ipynb": BLANK,
        "studentc_13_903_a.ipynb": BLANK,
        "Student D_14_assignsubmission_file_/work.zip": zipped({"a.ipynb": BLANK}),
        "学生/a.ipynb": BLANK,
    }
    if wrapper is None:
        hand_in(tmp_path, files)
    else:
        (tmp_path / "in").write_bytes(zipped({wrapper + name: data for name, data in files.items()}))
    rows = grade(tmp_path)
    students = ["Student D", "student_a", "studentb", "studentc (12)", "studentc (13)", "学生"]
    assert [list(row.values()) for row in rows] == [[s, LESSON, "0", "8", "not attempted"] for s in students]


def test_each_bad_file_gets_a_row_that_says_why(tmp_path):
    newer = notebook()
    newer["metadata"]["course"]["format_version"] = 99
    cases = {
        "a/a.ipynb": (BLANK[: len(BLANK) // 2], "truncated"),
        "b/a.ipynb": (b"", "empty"),
        "c/a.pdf": (b"%PDF-1.7", "not a Jupyter notebook"),
        "d/a.ipynb": ({"cells": [code("import torch"), None, 3]}, "not a notebook of this course"),
        "e/a.ipynb": (b" " * (MAX_FILE_BYTES + 1), "over the limit of 25 MB"),
        "f/a.ipynb": (newer, "newer release"),
        "g/a.zip": (b"PK", "zip is damaged"),
        "h/a.zip": (zipped({"../../a.ipynb": BLANK}), "leaves its folder"),
        "i/a.ipynb": (b'{"cells":' + b"[" * 100_000, "damaged"),
        "j/.ipynb_checkpoints/a.ipynb": (BLANK, "holds no notebook"),
        "k/a.ipynb": (BLANK, "not attempted"),
    }
    hand_in(tmp_path, {name: content for name, (content, _) in cases.items()})
    for row, (_, why) in zip(grade(tmp_path), cases.values(), strict=True):
        assert why in row["status"] and row["score"] == "0"


@pytest.mark.slow
def test_archives_that_escape_or_are_too_large_are_refused(tmp_path, capsys):
    (tmp_path / "in").write_bytes(zipped({"a/a.ipynb": BLANK, "../b/a.ipynb": BLANK, "/c/a.ipynb": BLANK}))
    assert [row["status"].split(":")[0] for row in grade(tmp_path)] == ["not attempted", "refused", "refused"]
    (tmp_path / "in").write_bytes(zipped(dict.fromkeys(map(str, range(MAX_ARCHIVE_ENTRIES + 1)), b"")))
    assert main(["grade", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 1
    assert "over the limit of 50,000 entries" in capsys.readouterr().err


def without(document, exercise):
    document["cells"] = [cell for cell in document["cells"] if exercise not in cell["id"]]
    document["metadata"]["course"]["exercises"].remove(exercise)
    return document


def test_deleting_an_exercise_does_not_lower_the_maximum(tmp_path):
    hand_in(tmp_path, {"a/a.ipynb": without(notebook(), "derivative-tester")})
    assert [row["max_score"] for row in grade(tmp_path)] == ["8"]


def test_only_a_notebook_of_an_earlier_release_has_that_releases_exercises():
    lesson = "09_slang_bwd_kernels"
    older = json.loads((editions.RELEASES / "0.1.0" / f"{lesson}.ipynb").read_bytes())
    then = list(older["metadata"]["course"]["exercises"])
    assert [each.id for each in read_notebook(older).exercises] == then
    assert [each.id for each in read_notebook(without(older, then[0]) | {"metadata": {}}).exercises] == then
    disguised = without(notebook(lesson=lesson), "bump-kernel")
    assert disguised["metadata"]["course"]["exercises"] == then
    assert len(read_notebook(disguised).exercises) == len(then) + 1


def test_the_list_of_earlier_editions_is_up_to_date():
    assert json.loads(EDITIONS.read_bytes()) == editions.listing(), "Run `python -m tests.support.editions`."


def test_a_file_that_grading_did_not_write_is_kept(tmp_path, capsys):
    hand_in(tmp_path, {"a/a.ipynb": BLANK})
    out = tmp_path / "out"
    out.mkdir()
    for name in ("totals.csv", "results.json", "PARTIAL.txt", "notes.txt"):
        (out / name).write_text("mine")
    grade(tmp_path)
    (out / "feedback/a.html").write_text("edited")
    grade(tmp_path)
    places = ["earlier-1/totals.csv", "earlier-1/results.json", "PARTIAL.txt", "notes.txt"]
    assert [(out / place).read_text() for place in places] == ["mine"] * 4
    assert (out / "earlier-2/feedback/a.html").read_text() == "edited"
    assert "feedback/a.html" in capsys.readouterr().err


def test_a_page_from_a_run_with_no_record_is_put_aside(tmp_path):
    hand_in(tmp_path, {"a/a.ipynb": BLANK})
    grade(tmp_path)
    out = tmp_path / "out"
    (out / ".course-outputs.json").unlink()
    (out / "feedback/mine.html").write_text("mine")
    grade(tmp_path, "--student", "b")
    assert sorted(path.name for path in (out / "feedback").iterdir()) == ["b.html", "mine.html"]
    assert (out / "earlier-1/feedback/a.html").is_file()


def test_the_same_file_in_two_downloads_is_no_duplicate(tmp_path):
    hand_in(tmp_path, {"a_11_901_x.ipynb": BLANK, "b_12_902_x.ipynb": BLANK})
    again = {"a_LATE_11_903_x.ipynb": BLANK, "b_12_904_x.ipynb": BLANK + b"\n"}
    (tmp_path / "again.zip").write_bytes(zipped(again))
    assert (
        main(["grade", str(tmp_path / "in"), str(tmp_path / "again.zip"), "--out", str(tmp_path / "out")])
        == 0
    )
    assert ["duplicate" in row["status"] for row in table(tmp_path, "grades.csv")] == [False, True]
    assert [row["late"] for row in table(tmp_path, "totals.csv")] == ["no", "no"]


def test_names_stay_text_and_absentees_get_rows(tmp_path):
    hand_in(tmp_path, {"=1+1/a.ipynb": BLANK})
    (tmp_path / "roster.csv").write_text("student\n=1+1\n<b>../طالب</b>\n", encoding="utf-8")
    rows = by_student(grade(tmp_path, "--roster", str(tmp_path / "roster.csv")))
    assert set(rows) == {"'=1+1", "<b>../طالب</b>"}
    assert list(rows["<b>../طالب</b>"].values())[1:] == [LESSON, "0", "8", "missing: nothing was handed in"]
    pages = [path.read_text(encoding="utf-8") for path in (tmp_path / "out").rglob("*.html")]
    assert len(pages) == 3 and not any("<b>" in page for page in pages)
    assert sum("&lt;b&gt;../طالب" in page for page in pages) == 2
    grade(tmp_path)
    assert [path.name for path in (tmp_path / "out/feedback").iterdir()] == ["=1+1.html"]


@pytest.mark.parametrize("damage", [b"{", b"[]", b'{"format_version": 99}'])
def test_a_stored_result_that_cannot_be_read_is_graded_again(tmp_path, damage):
    hand_in(tmp_path, {"a/a.ipynb": BLANK})
    first = grade(tmp_path)
    (record,) = (tmp_path / "out/.results").iterdir()
    record.write_bytes(damage)
    assert grade(tmp_path) == first
    assert json.loads(record.read_bytes())["format_version"] == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("in --out in/out", "inside the submissions"),
        ("nowhere --out out", "no folder or zip"),
        ("in/a/a.ipynb --out out", "neither a folder nor a whole zip"),
        ("in --out out --jobs 0", "--jobs is 0"),
        ("in --out out --timeout nan", "--timeout is nan"),
        ("in --out out --roster absent.csv", "absent.csv"),
    ],
)
def test_bad_arguments_name_their_cause(tmp_path, monkeypatch, capsys, words, cause):
    hand_in(tmp_path, {"a/a.ipynb": BLANK})
    monkeypatch.chdir(tmp_path)
    assert main(["grade", *words.split()]) == 1
    assert cause in capsys.readouterr().err
