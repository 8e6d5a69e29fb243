"""A lesson from outside the course, as `course new` writes it."""

import nbformat

from course_lib.catalogue.folders import LessonFolder
from course_tools.building.notebooks import make_notebook
from course_tools.cli import main

EXERCISE = "softplus-backward"


def new_lesson(folder):
    assert main(["new", str(folder)]) == 0
    return folder


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def add(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a", encoding="utf-8") as file:
            file.write(text)


def remake(folder):
    lesson = LessonFolder.read(folder, folder)
    for solved in (False, True):
        lesson.notebook(solved).parent.mkdir(exist_ok=True)
        nbformat.write(make_notebook(lesson, solved), lesson.notebook(solved))
