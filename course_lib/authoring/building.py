"""Writes a lesson's notebooks, or says where they differ from its source."""

from pathlib import Path
from typing import Any

import nbformat

from ..notebook.cells import read_notebook
from ..notebook.files import write_whole
from ..notebook.folders import LessonError, LessonFolder
from ._execution import execute
from ._notebooks import make_notebook
from .trials import plan_trials, run_trials


def build(lesson: LessonFolder) -> None:
    """Nothing is written unless the solved notebook executes, and the checks judge every trial as they should."""
    notebooks = {solved: make_notebook(lesson, solved) for solved in (False, True)}
    # Whatever can be found wrong without a kernel is heard of at once.
    lesson.helpers()
    lesson.hidden_cases()
    trials = list(plan_trials(lesson))
    execute(notebooks[True])
    if faults := [trial.fault for trial in run_trials(lesson, trials) if trial.fault]:
        raise LessonError("\n\n".join([f"{lesson.name} was not built.", *faults]))
    for solved, notebook in notebooks.items():
        _write(lesson.notebook(solved), notebook)


def refresh_prose(lesson: LessonFolder) -> None:
    """Bring the notebooks' text up to date if their code has not changed, which needs no execution."""
    old, new = (read_notebook(lesson, solved=True), make_notebook(lesson, solved=True))
    old_code, new_code = ([cell for cell in each.cells if cell.cell_type == "code"] for each in (old, new))
    if [cell.source for cell in old_code] == [cell.source for cell in new_code]:
        for before, after in zip(old_code, new_code, strict=True):
            after.update(outputs=before.outputs, execution_count=before.execution_count)
        _write(lesson.notebook(solved=True), new)
        _write(lesson.notebook(solved=False), make_notebook(lesson, solved=False))


def _write(path: Path, notebook: Any) -> None:
    write_whole(path, f"{nbformat.writes(notebook)}\n".encode())


def drift(lesson: LessonFolder) -> list[Path]:
    """The generated notebooks that are missing or unlike their source. Outputs may differ."""
    return [lesson.notebook(solved) for solved in (False, True) if not _matches_source(lesson, solved)]


def _matches_source(lesson: LessonFolder, solved: bool) -> bool:
    stored = _without_results(lesson.notebook(solved), solved)
    if stored is None:
        return False
    fresh = make_notebook(lesson, solved)
    course = stored.metadata.get("course")
    if isinstance(course, dict) and "digests" not in course:  # Release 0.2.0 built it.
        del fresh.metadata.course["digests"]
    return stored == fresh


def _without_results(path: Path, solved: bool) -> Any:
    try:
        notebook = nbformat.read(path, as_version=4)
    except (OSError, ValueError, nbformat.ValidationError):
        return None
    for cell in notebook.cells:
        if solved and cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    return notebook
