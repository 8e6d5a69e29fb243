"""`python -m tests.support.editions` lists the released notebooks that lack some of today's exercises, for grading."""

import json

import nbformat

from course_lib.notebook.cells import fingerprint
from course_tools.grading.marking.editions import EDITIONS, PRINT_LENGTH
from tests.support.course import LESSONS, RELEASES


def listing():
    lessons = {}
    for path in sorted(RELEASES.glob("*/*.ipynb")):
        notebook = nbformat.read(path, 4)
        exercises = notebook.metadata.course.exercises
        if LESSONS[path.stem].exercises.keys() - set(exercises):
            given = [
                c for c in notebook.cells if not {"answer", "solution-only"} & {*c.metadata.get("tags", ())}
            ]
            prints = sorted({fingerprint(cell.source)[:PRINT_LENGTH] for cell in given})
            lessons.setdefault(path.stem, []).append(
                {"exercises": " ".join(exercises), "cells": " ".join(prints)}
            )
    return lessons


if __name__ == "__main__":
    EDITIONS.write_text(json.dumps(listing(), indent=1) + "\n", "utf-8")
