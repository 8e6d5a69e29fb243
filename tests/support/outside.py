"""A lesson from outside the course, as `course new` writes it."""

from course_tools.cli import main

EXERCISE = "softplus-backward"


def new_lesson(folder):
    assert main(["new", str(folder)]) == 0
    return folder


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
