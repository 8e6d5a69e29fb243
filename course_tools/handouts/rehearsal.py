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
from ..building.trials import answer_cells, plan_trials
from ..execution import execute
from ..files import write_whole
from . import stand_in
from .file_watch import FileUse


@dataclass(frozen=True)
class Rehearsal:
    faults: list[str]
    """The given cells that raised, and the checks that the solutions did not pass."""
    rejected: set[str]
    """The starters and the answers of wrong_answers.py that the visible checks did not pass."""
    files: FileUse


def rehearse(lesson: LessonFolder, files: Mapping[str, bytes], exploring: bool) -> Rehearsal:
    """`files` are all that the lesson's folder holds. `exploring` also tries controls and hidden cases."""
    notebook = read_notebook(lesson, solved=False)
    solutions = answer_cells(read_notebook(lesson, solved=True))
    trials = list(plan_trials(lesson))
    starters = tuple(answer_cells(notebook).values())
    private_answers = [trial.cell for trial in trials if not trial.cell.startswith(starters)]

    given = [_start_cell(lesson, [*private_answers, *solutions.values()])]
    for cell in notebook.cells:
        if "answer" in tags(cell):
            given.append(new_code_cell(solutions[cell.metadata.course.exercise]))
        elif "check" in tags(cell):
            given.append(_call_cell("check", lesson, cell.metadata.course.exercise))
        elif cell.cell_type == "code":
            given.append(new_code_cell(cell.source))

    further = []
    if exploring:
        further.append(new_code_cell("_stand_in.move_controls()"))
    # A check may read a file only to explain a mistake.
    trial_checks = {}
    for trial in trials:
        if trial.cell != solutions[trial.exercise]:
            checked = _call_cell("check", lesson, trial.exercise)
            trial_checks[f"{trial.exercise}, {trial.name}"] = checked
            further += [new_code_cell(trial.cell), checked, new_code_cell(solutions[trial.exercise])]
    if exploring:
        further += [_call_cell("try_hidden_cases", lesson, exercise) for exercise in lesson.exercises]
    last = new_code_cell("_stand_in.report_files()")
    notebook.cells = [*given, *further, last]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home = Path(scratch, "handout").resolve()
        for name, data in files.items():
            write_whole(home / HANDED_OUT / lesson.name / name, data)
        execute(notebook, lesson, allow_errors=True, as_student_in=home)

    faults = [fault.replace(str(home), "HANDOUT") for cell in given for fault in _faults(cell)]
    if not (reports := _reports(last)):
        raise LessonError("\n".join([f"{lesson.name} did not run to its end.", *faults, *_faults(last)]))
    rejected = {name for name, cell in trial_checks.items() if _faults(cell)}
    return Rehearsal(faults, rejected, FileUse(**{kind: set(names) for kind, names in reports[0].items()}))


def _start_cell(lesson: LessonFolder, private_answers: list[str]) -> Any:
    return new_code_cell(
        f"from {stand_in.__name__} import StandIn as _StandIn\n"
        f"_stand_in = _StandIn({str(lesson.path)!r}, {private_answers!r})"
    )


def _call_cell(method: str, lesson: LessonFolder, exercise: str) -> Any:
    return new_code_cell(f"_stand_in.{method}({exercise!r}, {lesson.exercises[exercise].answer})")


def _reports(cell: Any) -> list[Any]:
    outputs = (output.get("data", {}) for output in cell.outputs)
    return [data[stand_in.REPORT] for data in outputs if stand_in.REPORT in data]


def _faults(cell: Any) -> list[str]:
    errors = [f"{output.ename}: {output.evalue}" for output in cell.outputs if output.output_type == "error"]
    return errors + [report["message"] for report in _reports(cell) if not report["passed"]]
