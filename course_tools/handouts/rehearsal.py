"""Runs a lesson as a student would get it, in a scratch folder, with the solved answers typed in."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbformat.v4 import new_code_cell

from course_lib.catalogue.finding import HANDED_OUT
from course_lib.catalogue.folders import LessonError, LessonFolder
from course_lib.notebook.cells import read_notebook

from ..building.source import tags
from ..building.trials import plan_trials
from ..execution import execute
from ..files import write_whole
from . import file_watch


@dataclass(frozen=True)
class Rehearsal:
    """Files and folders are named by their POSIX paths from the lesson's folder."""

    faults: list[str]
    """The given cells that raised, and the checks that the solutions did not pass."""
    rejected: set[str]
    """The starters and the answers of wrong_answers.py that the visible checks did not pass."""
    read: set[str]
    """What the visible checks, the helpers and the given cells opened, or tried to."""
    read_by_answers: set[str]
    read_by_hidden: set[str]
    listed: set[str]
    outside: set[str]
    """The absolute paths of files that were read, and that only this machine has."""


def rehearse(lesson: LessonFolder, files: Mapping[str, bytes], exploring: bool) -> Rehearsal:
    """`files` are all that the lesson's folder holds. `exploring` also tries controls and hidden cases."""
    notebook = read_notebook(lesson, solved=False)
    starters = [cell.source for cell in notebook.cells if "answer" in tags(cell)]
    trials = list(plan_trials(lesson))
    solutions = {
        cell.metadata.course.exercise: cell.source
        for cell in read_notebook(lesson, solved=True).cells
        if "answer" in tags(cell)
    }

    def call(method: str, exercise: str) -> Any:
        return new_code_cell(f"_file_watch.{method}({exercise!r}, {lesson.exercises[exercise].answer})")

    private = [each.cell for each in trials if not each.cell.startswith(tuple(starters))]
    start = f"from {file_watch.__name__} import FileWatch as _FileWatch\n"
    start += f"_file_watch = _FileWatch{(lesson.name, str(lesson.path), [*private, *solutions.values()])!r}"
    given = [new_code_cell(start)]
    for cell in notebook.cells:
        if "answer" in tags(cell):
            given.append(new_code_cell(solutions[cell.metadata.course.exercise]))
        elif "check" in tags(cell):
            given.append(call("check", cell.metadata.course.exercise))
        elif cell.cell_type == "code":
            given.append(new_code_cell(cell.source))

    # A check may read a file only to explain a mistake.
    further = [new_code_cell("_file_watch.move_controls()")] if exploring else []
    checks = {}
    for trial in trials:
        if trial.cell != solutions[trial.exercise]:
            checks[f"{trial.exercise}, {trial.name}"] = checked = call("check", trial.exercise)
            further += [new_code_cell(trial.cell), checked, new_code_cell(solutions[trial.exercise])]
    if exploring:
        further += [call("try_hidden_cases", exercise) for exercise in lesson.exercises]
    last = new_code_cell("_file_watch.report()")
    notebook.cells = [*given, *further, last]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home = Path(scratch, "handout").resolve()
        for name, data in files.items():
            write_whole(home / HANDED_OUT / lesson.name / name, data)
        execute(notebook, lesson, allow_errors=True, as_student_in=home)
    faults = [fault.replace(str(home), "HANDOUT") for cell in given for fault in _faults(cell)]
    if not (reports := _reports(last)):
        raise LessonError("\n".join([f"{lesson.name} did not run to its end.", *faults, *_faults(last)]))
    rejected = {name for name, cell in checks.items() if _faults(cell)}
    return Rehearsal(faults, rejected, **{kind: set(names) for kind, names in reports[0].items()})


def _reports(cell: Any) -> list[Any]:
    outputs = (output.get("data", {}) for output in cell.outputs)
    return [data[file_watch.REPORT] for data in outputs if file_watch.REPORT in data]


def _faults(cell: Any) -> list[str]:
    errors = [f"{output.ename}: {output.evalue}" for output in cell.outputs if output.output_type == "error"]
    return errors + [report["message"] for report in _reports(cell) if not report["passed"]]
