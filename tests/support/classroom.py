"""Notebooks as students hand them in, and what grading makes of them."""

import csv
import io
import json
import zipfile

import nbformat

from course_lib.catalogue.folders import LessonFolder
from course_tools.building.notebooks import make_notebook
from course_tools.cli import main
from course_tools.grading.roster.directory import Directory
from course_tools.grading.roster.reading import read_roster
from course_tools.grading.students import enrol
from course_tools.grading.submissions.collecting import File
from course_tools.grading.submissions.layout import Layout
from course_tools.grading.submissions.owners import Download, find_owners
from course_tools.grading.submissions.tree import tree_of
from course_tools.grading.words import held_by
from tests.support.course import LESSONS, released
from tests.support.jupyter import exercise_cells

LESSON = "01_forward_and_reverse"
SECOND = "02_first_kernels"
RIGHT = exercise_cells(LESSON, True, "answer")


def code(source):
    return {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}


def notebook(answers=None, lesson=LESSON, before=(), after=()):
    """The lesson as handed out, with some answer cells rewritten and some cells added."""
    document = json.loads(released(lesson, solved=False).read_bytes())
    for cell in document["cells"]:
        cell["source"] = "".join(cell["source"])
        if "answer" in cell["metadata"].get("tags", ()):
            cell["source"] = (answers or {}).get(cell["metadata"]["course"]["exercise"], cell["source"])
    document["cells"] = [*map(code, before), *document["cells"], *map(code, after)]
    return document


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return buffer.getvalue()


def private_lesson(folder):
    """What `course new` writes, with its notebooks made but not executed."""
    assert main(["new", str(folder)]) == 0
    lesson = LessonFolder.read(folder, folder)
    for solved in (False, True):
        lesson.notebook(solved).parent.mkdir()
        nbformat.write(make_notebook(lesson, solved), lesson.notebook(solved))
    return folder


def with_file(folder, flag, text):
    """The flag and its file, such as a roster."""
    path = folder / f"{flag}.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return f"--{flag}", str(path)


def hand_in(folder, files):
    for name, content in files.items():
        path = folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))


def table(folder, name, out="out"):
    with (folder / out / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def grade(folder, *flags, source="in"):
    assert main(["grade", str(folder / source), "--out", str(folder / "out"), "--jobs", "2", *flags]) == 0
    return table(folder, "grades.csv")


def by_student(rows):
    return {row["student"]: row for row in rows}


def statuses(folder, student):
    return [row["status"] for row in table(folder, "exercises.csv") if row["student"] == student]


def enrolled(folder, downloads, roster_text=None):
    """The students and the roster, for downloads given as lists of paths. A notebook is of the lesson in its name."""
    roster = None
    if roster_text:
        (folder / "roster.csv").write_text(roster_text, "utf-8")
        roster = read_roster(folder / "roster.csv", held_by(path for paths in downloads for path in paths))
    trees = [tree_of([File(tuple(path.split("/")), 0, io.BytesIO) for path in paths]) for paths in downloads]
    layout = Layout(LESSONS, lambda file: SECOND if SECOND in file.name else LESSON)
    found = find_owners([Download("all.zip", tree) for tree in trees], roster and Directory(roster), layout)
    return enrol(found, roster), roster
