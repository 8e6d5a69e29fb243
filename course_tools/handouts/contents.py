"""What students get of a lesson: its notebook, and only those of its files that the visible checks use."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from course_lib.catalogue.finding import CHECKOUT, COURSE_ROOT, HANDED_OUT
from course_lib.catalogue.folders import LessonError, LessonFolder
from course_lib.notebook.cells import read_notebook, starters

from ..building.build import drift
from .file_watch import is_installed
from .named_files import named_files, strings_in
from .rehearsal import Rehearsal, rehearse

# Also an editor's or a merge's copy of one, such as "lesson.py~" or "hidden_cases (old).py".
_NEVER = re.compile(
    r"\.|(lessons|solutions|__pycache__)$|lesson\b|hidden_cases|wrong_answers|.*\.(pyc|ipynb)$"
)


def require_built(lesson: LessonFolder) -> None:
    is_editable = lesson.notebooks_root != COURSE_ROOT or COURSE_ROOT == CHECKOUT
    if is_editable and drift(lesson):
        raise LessonError(f"{lesson.name} was edited since it was built. Run `course build {lesson.path}`.")


def handed_out_notebook(
    lesson: LessonFolder, points: Mapping[str, float] | None, solved: bool = False
) -> Any:
    notebook = read_notebook(lesson, solved)
    for cell in notebook.cells:
        if points is not None and "check" in cell.metadata.get("tags", ()):
            cell.metadata.nbgrader.points = points.get(cell.metadata.course.exercise, 0)
    return notebook


def handed_out_files(lesson: LessonFolder) -> dict[str, bytes]:
    """By their POSIX paths from the notebook's folder, once the checks have been seen to work with just these.

    The course's own lessons are installed, and need none.
    """
    if lesson.notebooks_root == COURSE_ROOT:
        return {}
    require_built(lesson)
    cells = read_notebook(lesson, solved=False).cells
    paths = named_files(lesson.path, [cell.source for cell in cells if cell.cell_type == "code"])
    inside = {path for path in paths if path.is_relative_to(lesson.path)}
    _refuse_outside_files(lesson, [str(path) for path in paths - inside if not is_installed(path)])
    named = {path.relative_to(lesson.path).as_posix() for path in inside}

    settings = {"lesson.toml": _settings(lesson)}
    everything = _contents(lesson.path) | settings
    allowed = {name for name in everything if not any(map(_NEVER.match, name.split("/")))}
    needed = allowed & {"checks.py", "helpers.py"}
    whole = None
    if allowed - needed:
        whole = rehearse(lesson, everything, exploring=True)
        _refuse_faults(lesson, whole, [])
        needed |= allowed & _needed(lesson, whole, named, "\n".join(cell.source for cell in cells))
    files = {name: everything[name] for name in sorted(needed)} | settings
    _prove(lesson, files, whole)

    if unused := sorted(allowed - needed):
        print(f"Not handed out from {lesson.name}: {', '.join(unused)}", file=sys.stderr)
    return {f"{HANDED_OUT}/{lesson.name}/{name}": data for name, data in files.items()}


def leftovers(folder: Path, files: Collection[str], has_record: bool) -> set[str]:
    """What an earlier handout may have left in `folder`, which no record of written files lists."""
    found = {path for path in (folder / HANDED_OUT).rglob("*") if path.is_file()}
    if has_record:  # Only a module that is no longer handed out, which trying the handout compiled.
        found = {
            path
            for path in found
            if path.parent.name == "__pycache__" and _source_of(path.relative_to(folder)) not in files
        }
    return {path.relative_to(folder).as_posix() for path in found}


def _source_of(compiled: Path) -> str:
    return (compiled.parent.parent / f"{compiled.name.partition('.')[0]}.py").as_posix()


def _contents(folder: Path) -> dict[str, bytes]:
    contents = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not _NEVER.match(name) or name.startswith("hidden_cases")]
        for path in (Path(parent, name) for name in files):
            if path.is_file():
                contents[path.relative_to(folder).as_posix()] = path.read_bytes()
    return contents


def _needed(lesson: LessonFolder, whole: Rehearsal, named: set[str], notebook_text: str) -> set[str]:
    """From a run with every file there, and from the files that the visible code names."""
    hidden_words = strings_in(lesson.path / "hidden_cases.py")
    hidden_words |= {PurePosixPath(word).name for word in hidden_words}

    def is_named_by_hidden(name: str) -> bool:
        return bool({PurePosixPath(name).name, PurePosixPath(name).stem} & hidden_words)

    # A check that takes whatever a folder holds also picks up the hidden cases' data.
    listed = {name for name in whole.read - named if PurePosixPath(name).parent.as_posix() in whole.listed}
    picked_up = set(filter(is_named_by_hidden, listed))
    if not listed <= whole.read_by_hidden:
        picked_up |= listed & whole.read_by_hidden
    # What only a solution reads may be its key, unless the notebook tells students of it.
    for_answers = {name for name in whole.read_by_answers if name in named or _is_told(name, notebook_text)}
    return (whole.read - picked_up) | for_answers | (named - whole.read_by_hidden)


def _is_told(name: str, notebook_text: str) -> bool:
    whole_name, stem = re.escape(PurePosixPath(name).name), re.escape(PurePosixPath(name).stem)
    return re.search(rf"""\b{whole_name}\b|["']{stem}["']""", notebook_text) is not None


def _prove(lesson: LessonFolder, files: Mapping[str, bytes], whole: Rehearsal | None) -> None:
    texts = {text for name in files if name.endswith(".py") for text in strings_in(lesson.path / name)}
    _refuse_outside_files(lesson, [text for text in texts if Path(text).is_relative_to(lesson.path)])
    handout = rehearse(lesson, files, exploring=False)
    tried = sorted((handout.read | handout.read_by_answers) - files.keys())
    faults = [
        f"It reads {name}, which is not handed out. Students get the files that a visible check, a helper "
        "or a given cell uses, and never the lesson's source or its hidden cases. A file that only an answer "
        "reads must be named in the notebook."
        for name in tried
        if (lesson.path / name).is_file() and "__pycache__" not in name
    ]
    if whole and (let_through := sorted(whole.rejected - handout.rejected)):
        faults.append(
            f"Without the files that are not handed out, its checks pass {'; '.join(let_through)}. "
            "Keep the hidden cases' data apart from what the visible checks read."
        )
    if whole and handout.faults and not faults:
        faults.append(
            "It works with all of its files. If a library or a program opens one for it, write that file's "
            'whole path, as in `Path(__file__).parent / "data" / "name.bin"`.'
        )
    _refuse_faults(lesson, handout, faults)


def _refuse_faults(lesson: LessonFolder, run: Rehearsal, causes: list[str]) -> None:
    _refuse_outside_files(lesson, run.outside)
    if causes or run.faults:
        heading = f"{lesson.name} would not work for students, who get only its notebook and {HANDED_OUT}."
        raise LessonError("\n".join([heading, *causes, *run.faults[:1]]))


def _refuse_outside_files(lesson: LessonFolder, paths: Collection[str]) -> None:
    if paths:
        raise LessonError(
            f"{lesson.name} reads {', '.join(sorted(paths))}, which students will not have at that place. "
            f"Keep each file in {lesson.path}, and find it from `Path(__file__).parent`."
        )


def _settings(lesson: LessonFolder) -> bytes:
    """With the starters' fingerprints in place of a second notebook, and without the author's comments."""
    settings = tomllib.loads((lesson.path / "lesson.toml").read_text("utf-8-sig"))
    settings["earlier_starters"] = [f"{exercise}:{digest}" for digest, exercise in starters(lesson).items()]
    return "".join(f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in settings.items()).encode()
