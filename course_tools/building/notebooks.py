"""The learner's notebook and the solved one, each a filter over a source's cells."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import nbformat

from course_lib.catalogue.folders import LessonError, LessonFolder
from course_lib.notebook.cells import NOTEBOOK_FORMAT, fingerprint, short_print
from course_lib.notebook.digests import Digests

from .footer import footer_cells
from .source import read_cells, split_answer, tags

NOT_FOR_LEARNERS = {"slide-only", "notes", "solution-only"}


def make_notebook(lesson: LessonFolder, solved: bool) -> Any:
    cells = read_cells(lesson.source)
    _require_agreement(lesson, cells)
    left_out = NOT_FOR_LEARNERS - {"solution-only"} if solved else NOT_FOR_LEARNERS
    points = {each.id: each.points for each in lesson.exercises.values()}
    kept = [(identity, cell) for identity, cell in identified(cells) if not tags(cell) & left_out]
    made = [_make_cell(cell, identity, points, solved) for identity, cell in kept]
    made += footer_cells(lesson, [cell for cell in cells if not tags(cell) & NOT_FOR_LEARNERS])
    metadata = notebook_metadata(lesson.name, cells)
    metadata["course"]["digests"] = _digests(made, solved).as_metadata()
    return nbformat.v4.new_notebook(cells=made, metadata=metadata)


def _digests(cells: list[Any], solved: bool) -> Digests:
    """Only of this notebook's own cells, so a learner's copy says nothing about the solutions."""
    given, explanations, solutions, starters = [], [], [], {}
    for cell in cells:
        if "solution-only" in tags(cell):
            explanations.append(short_print(cell))
        elif "answer" not in tags(cell):
            given.append(short_print(cell))
        elif solved:
            solutions.append(short_print(cell))
        else:
            starters[fingerprint(cell.source)] = cell.metadata.course.exercise
    return Digests(" ".join(given), " ".join(explanations), " ".join(solutions), starters)


def _require_agreement(lesson: LessonFolder, cells: list[Any]) -> None:
    """The grader takes the lesson from the set-up, and each answer from checks.py."""
    setup = "\n".join(cell.source for cell in cells if "setup" in tags(cell))
    if not re.search(rf"""\blesson\(\s*["']{re.escape(lesson.name)}["']""", setup):
        raise LessonError(f'{lesson.source}: a setup cell must call `course_lib.lesson("{lesson.name}")`.')
    calls = {cell.metadata["exercise"]: cell.source for cell in cells if "check" in tags(cell)}
    if calls.keys() != lesson.exercises.keys():
        raise LessonError(
            f"{lesson.source} has the exercises {list(calls)}, but checks.py has {list(lesson.exercises)}."
        )
    for each in lesson.exercises.values():
        call = f'check("{each.id}", {each.answer})'
        if calls[each.id].strip() != call:
            raise LessonError(f"{lesson.source}: the check cell of {each.id!r} must be exactly `{call}`.")


def identified(cells: list[Any]) -> Iterator[tuple[str, Any]]:
    """An id comes from the cell's content, so that editing one cell leaves the others' ids alone."""
    taken = set()
    for cell in cells:
        if exercise := cell.metadata.get("exercise"):
            role = "answer" if "answer" in tags(cell) else "check"
            identity = f"{role}-{exercise}"
        else:
            identity = f"cell-{short_print(cell)}"
        while identity in taken:
            identity += "-again"
        taken.add(identity)
        yield identity, cell


def notebook_metadata(name: str, cells: list[Any]) -> dict[str, Any]:
    # A later release may add exercises, and a learner may delete cells, so record what was handed out.
    exercises = [cell.metadata["exercise"] for cell in cells if "answer" in tags(cell)]
    return {
        "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
        "course": {"format_version": NOTEBOOK_FORMAT, "lesson": name, "exercises": exercises},
    }


def _make_cell(cell: Any, identity: str, points: Mapping[str, int], solved: bool) -> Any:
    is_answer, is_check = "answer" in tags(cell), "check" in tags(cell)
    nbgrader = {
        "grade": is_check,
        "grade_id": identity,
        "locked": not is_answer,
        "schema_version": 3,
        "solution": is_answer,
        "task": False,
    }
    metadata: dict[str, Any] = {"nbgrader": nbgrader}
    # Which cells a deck shows is no part of the lesson, so editing a deck needs no new build.
    if lesson_tags := tags(cell) - {"slide"}:
        metadata["tags"] = sorted(lesson_tags)
    if is_answer or is_check:
        metadata["course"] = {"exercise": cell.metadata["exercise"]}
    if is_check:
        nbgrader["points"] = points[cell.metadata["exercise"]]
    solution, starter = split_answer(cell.source)
    new_cell = nbformat.v4.new_code_cell if cell.cell_type == "code" else nbformat.v4.new_markdown_cell
    return new_cell(solution if solved else starter, id=identity, metadata=metadata)
