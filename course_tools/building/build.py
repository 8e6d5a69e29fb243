"""Writes a lesson's notebooks, or says where they differ from its source."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat

from course_lib.catalogue.folders import LessonError, LessonFolder
from course_lib.notebook.cells import read_notebook

from ..execution import execute
from ..outputs import recorded_outputs, write_outputs
from .notebooks import make_notebook
from .trials import plan_trials, run_trials


def build(lesson: LessonFolder) -> None:
    """Nothing is written unless the solved notebook executes, and the checks judge every trial as they should."""
    notebooks = {solved: make_notebook(lesson, solved) for solved in (False, True)}
    # Whatever can be found wrong without a kernel is heard of at once.
    lesson.helpers()
    lesson.hidden_cases()
    trials = list(plan_trials(lesson))
    execute(notebooks[True], lesson)
    if faults := [trial.fault for trial in run_trials(lesson, trials) if trial.fault]:
        raise LessonError("\n\n".join([f"{lesson.name} was not built.", *faults]))
    _write(lesson, notebooks)


def refresh_prose(lesson: LessonFolder) -> None:
    """Bring the notebooks' text up to date if their code has not changed, which needs no execution."""
    old, new = (read_notebook(lesson, solved=True), make_notebook(lesson, solved=True))
    old_code, new_code = ([cell for cell in each.cells if cell.cell_type == "code"] for each in (old, new))
    if [cell.source for cell in old_code] == [cell.source for cell in new_code]:
        for before, after in zip(old_code, new_code, strict=True):
            after.update(outputs=before.outputs, execution_count=before.execution_count)
        _write(lesson, {True: new, False: make_notebook(lesson, solved=False)})


def _write(lesson: LessonFolder, notebooks: Mapping[bool, Any]) -> None:
    root = lesson.notebooks_root
    files = {
        lesson.notebook(solved).relative_to(root).as_posix(): f"{nbformat.writes(notebook)}\n".encode()
        for solved, notebook in notebooks.items()
    }
    # A clone, a pull or an earlier release brings notebooks that no build here has recorded.
    recorded, drifted = recorded_outputs(root, "build"), drift(lesson)
    disposable = [
        name
        for name in files
        if _is_committed(root / name) or (name not in recorded and root / name not in drifted)
    ]
    write_outputs(root, files, command="build", remove_stale=False, disposable=disposable)


def _is_committed(path: Path) -> bool:
    def git(*words: str) -> bytes:
        return subprocess.run(["git", *words], cwd=path.parent, capture_output=True, check=True).stdout

    try:
        return git("rev-parse", f"HEAD:./{path.name}") == git("hash-object", "--", path.name)
    except (OSError, subprocess.CalledProcessError):
        return False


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
