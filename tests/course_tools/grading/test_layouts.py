"""Whose each file is, and who is on the roster. An untouched notebook starts no kernel."""

import pytest

from course_tools.cli import main
from tests.support.classroom import (
    LESSON,
    SECOND,
    as_bytes,
    by_student,
    grade,
    hand_in,
    notebook,
    table,
    with_file,
    zipped,
)
from tests.support.course import released

ONE, TWO = as_bytes(notebook()), as_bytes(notebook(lesson=SECOND))
ATTEMPT = "attempt_2026-10-01-12-00-00"
PAIR = ["student_a", "student_b"]


def each(*paths):
    return dict.fromkeys(paths, ONE)


def handed_in(rows):
    return sorted({row["student"] for row in rows if not row["status"].startswith("missing")})


LAYOUTS = {
    "loose notebooks in a folder": (each("hw/student_a.ipynb", "hw/student_b.ipynb"), PAIR),
    "a loose notebook beside folders": (each("hw/student_a/x.ipynb", "hw/student_b.ipynb"), PAIR),
    "two wrapping folders": (each("term/hw/student_a/x.ipynb", "term/hw/student_b/x.ipynb"), PAIR),
    "stray files": (
        each("hw/student_a/x.ipynb", "hw/student_b/x.ipynb") | {"class.csv": b"name", "hw/notes.txt": b""},
        PAIR,
    ),
    "zips in a folder": ({f"hw/{name}.zip": zipped(each("work/x.ipynb")) for name in PAIR}, PAIR),
    "a zip of zips": ({"all.zip": zipped({f"{name}.zip": zipped(each("x.ipynb")) for name in PAIR})}, PAIR),
    "one student's lessons": ({"student_a/1.ipynb": ONE, "student_a/2.ipynb": TWO}, ["student_a"]),
    "one student's drafts": (each("student_a/draft.ipynb", "student_a/final.ipynb"), ["student_a"]),
    "one student's clone": (each("student_a/lessons/x.ipynb", "student_a/workspace/x.ipynb"), ["student_a"]),
    "names like Canvas's by chance": (each("student_a/hw_1_2_x.ipynb", "student_b/hw_1_2_x.ipynb"), PAIR),
    "Blackboard": (
        each(f"HW_1_jo_x_{ATTEMPT}_a_1_2_b.ipynb", f"HW_1_ja_x_{ATTEMPT}_a.ipynb")
        | {f"HW_1_jo_x_{ATTEMPT}.txt": b"Name: "},
        ["ja_x", "jo_x"],
    ),
    "anonymous Canvas": (
        each("anon_Ab3xZ_9001_x.ipynb", "LATE_anon_12345_9002_x.ipynb"),
        ["anon_12345", "anon_Ab3xZ"],
    ),
    "odd Canvas names": (
        each("hw/3po_11_901_10_loops.ipynb", "hw/team_7_12_902_x.ipynb", "hw/team_7b_LATE_13_903_01_x.ipynb"),
        ["3po", "team_7", "team_7b"],
    ),
    "blind Moodle": (
        each(*(f"Participant_{n}_assignsubmission_file/x.ipynb" for n in (71, 72))),
        ["Participant 71", "Participant 72"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_read_and_reported(tmp_path, capsys, name):
    files, students = LAYOUTS[name]
    (tmp_path / "in.zip").write_bytes(zipped(files))
    rows = grade(tmp_path, source="in.zip")
    assert handed_in(rows) == students and {row["status"].split(";")[0] for row in rows} == {"not attempted"}
    assert f"such as {students[0]}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "students"),
    [
        (each("student_a/a.ipynb", "student_a/b.ipynb"), ["student_a"]),
        ({"hw/student_a.ipynb": ONE, "hw/student_b.ipynb": TWO}, PAIR),
        (each("hw/student_a/x.ipynb", "late/student_b/x.ipynb"), PAIR),
        (each(f"HW_student_a_{ATTEMPT}_x.ipynb", f"HW_student_b_{ATTEMPT}_x.ipynb"), PAIR),
        (each("am/student_a/x.ipynb", "am/c/x.ipynb", "pm/student_b/x.ipynb"), ["c", *PAIR]),
        (each("stranger/1.ipynb", "student_b/1.ipynb"), ["stranger", "student_b"]),
    ],
)
def test_the_roster_settles_a_doubtful_layout(tmp_path, files, students):
    hand_in(tmp_path, files)
    roster = with_file(tmp_path, "roster", "id,name\n1,student_a\n2,student_b\n")
    assert handed_in(grade(tmp_path, *roster)) == students


@pytest.mark.parametrize(
    ("path", "roster", "absent"),
    [
        ("Student B_1_assignsubmission_file_/x.ipynb", "id,name\n1,Student A\n2,Student B\n", ["Student A"]),
        ("bstudent_1_901_x.ipynb", "id,name\n1,Student A\n2,Student B\n", ["Student A"]),
        ("astudent_2_901_x.ipynb", 'Student,ID\n"A, Student",1\n"A, Student",2\n', ["A, Student"]),
        ("nickname_2_901_x.ipynb", "Student,ID,Section\nStudent A,1,\nStudent B,2,\n", ["Student A"]),
        ("beleve_9_901_x.ipynb", "name\nÉlève A\nÉlève B\n", ["Élève A"]),
    ],
)
def test_the_right_student_is_absent(tmp_path, path, roster, absent):
    hand_in(tmp_path, each(path))
    rows = grade(tmp_path, *with_file(tmp_path, "roster", roster))
    assert [row["student"] for row in rows if row["status"] != "not attempted"] == absent


def test_strangers_and_namesakes_are_flagged_in_the_results(tmp_path, capsys):
    hand_in(tmp_path, each("A/x.ipynb", "B/x.ipynb", "C/x.ipynb"))
    rows = by_student(grade(tmp_path, *with_file(tmp_path, "roster", "name,id\nA,1\nA,2\nB,3\n")))
    assert list(rows) == ["A", "A (1)", "A (2)", "B", "C"] and rows["B"]["status"] == "not attempted"
    assert "namesakes" in rows["A"]["status"] and "not on the roster" in rows["C"]["status"]
    assert "not on the roster" in (tmp_path / "out/summary.html").read_text("utf-8")
    assert "WARNING" not in capsys.readouterr().err
    grade(tmp_path, *with_file(tmp_path, "roster", "name\nD\n"))
    assert "NOBODY" in capsys.readouterr().err and "NOBODY" in (tmp_path / "out/summary.html").read_text(
        "utf-8"
    )


def test_everybody_has_a_row_for_every_lesson_and_a_total(tmp_path):
    hand_in(tmp_path, {"a/1.ipynb": ONE, "a/2.ipynb": TWO, "b/1.ipynb": ONE, "c/1.ipynb": b""})
    rows = grade(tmp_path)
    assert [(row["student"], row["lesson"]) for row in rows if row["lesson"]] == [
        (student, lesson) for student in "abc" for lesson in (LESSON, SECOND)
    ]
    points = str(sum(int(row["max_score"]) for row in rows[:2]))
    assert [row["max_score"] for row in table(tmp_path, "totals.csv")] == [points] * 3


def test_late_work_joins_the_class_or_keeps_its_marks_aside(tmp_path, capsys):
    hand_in(tmp_path, each("astudent_11_901_x.ipynb"))
    (tmp_path / "late.zip").write_bytes(zipped(each("bstudent_LATE_12_902_x.ipynb", "Student A.ipynb")))
    roster = with_file(tmp_path, "roster", "name\nStudent A\nStudent B\nStudent C\n")
    grade(tmp_path, *roster)
    flags = ["--out", str(tmp_path / "out"), *roster]
    assert main(["grade", str(tmp_path / "in"), str(tmp_path / "late.zip"), *flags]) == 0
    assert [list(row.values()) for row in table(tmp_path, "gradebook.csv")] == [
        [f"Student {name}", "0", "0", late] for name, late in zip("ABC", ["no", "yes", "no"], strict=True)
    ]
    assert not list((tmp_path / "out").glob("earlier*"))
    before = {
        name: (tmp_path / "out" / name).read_bytes() for name in ("grades.csv", "feedback/bstudent.html")
    }
    grade(tmp_path, *roster)
    assert {name: (tmp_path / "out/earlier-1" / name).read_bytes() for name in before} == before
    assert str(tmp_path / "out/earlier-1") in capsys.readouterr().err


@pytest.mark.parametrize("roster", [None, "name\nStudent A\nStudent B\nStudent C\n"])
def test_a_students_own_zip_is_theirs(tmp_path, roster):
    hand_in(tmp_path, each("Student A/x.ipynb") | {"Student A/notes.txt": b"Notes"})
    late = [tmp_path / f"Student {name}.zip" for name in "BC"]
    for path in late:
        path.write_bytes(zipped(each(f"handout/{LESSON}.ipynb")))
    flags = ["--out", str(tmp_path / "out"), *(with_file(tmp_path, "roster", roster) if roster else ())]
    assert main(["grade", str(tmp_path / "in"), *map(str, late), *flags]) == 0
    assert handed_in(table(tmp_path, "grades.csv")) == ["Student A", "Student B", "Student C"]


def test_a_copy_of_the_solutions_is_flagged_and_not_counted(tmp_path):
    copies = {
        f"solutions/{name}.ipynb": released(name, solved=True).read_bytes() for name in (LESSON, SECOND)
    }
    hand_in(tmp_path, each("a/mine.ipynb") | {f"{s}/{path}": copies[path] for path in copies for s in "ab"})
    own, none = grade(tmp_path)
    assert own["score"] == none["score"] == "0" and own["status"].startswith("not attempted")
    assert all("a copy of the course's solutions" in row["status"] for row in (own, none))
