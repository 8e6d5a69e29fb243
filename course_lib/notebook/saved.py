"""The one reader of a notebook that somebody has worked in, for `course update` and for grading.

Editors drop and mangle metadata. What comes out of here has a regular shape.
"""

import json
import re
from pathlib import Path
from typing import Any

from traitlets.utils.bunch import Bunch

from .cells import NOTEBOOK_FORMAT

# The backslash is for a damaged file, whose text is searched as the JSON that it was.
LESSON_CALL = re.compile(r"""\blesson\(\s*\\?["']([\w-]+)""")
CHECK_CALL = re.compile(r"""\bcheck\(\s*["']([\w-]+)""")
_METADATA_TYPES = {"course": dict, "nbgrader": dict, "tags": list}


class Unreadable(ValueError):
    """The file is no notebook that this release can read. The message says why, with "it" for the file."""


class Damaged(Unreadable):
    """The file starts as a notebook does, but is not whole."""


def read_saved(text: str) -> Any:
    """A notebook's `metadata` and `cells`, each of which has a `cell_type`, a `source` and `metadata`."""
    document = _parse(text)
    metadata = _regular_metadata(document)
    version = metadata.get("course", {}).get("format_version")
    if isinstance(version, int) and version > NOTEBOOK_FORMAT:
        raise Unreadable("it comes from a newer release of the course. Upgrade, then try again")
    return Bunch(metadata=metadata, cells=[_regular_cell(cell) for cell in document.cells])


def open_saved(path: Path) -> Any:
    """The running notebook's own file, which Jupyter keeps in UTF-8. It is empty if it cannot be read."""
    try:
        return read_saved(path.read_text("utf-8-sig"))
    except (OSError, ValueError):
        return empty_notebook()


def empty_notebook() -> Any:
    return Bunch(metadata=Bunch(), cells=[])


def _parse(text: str) -> Bunch:
    if not text.strip():
        raise Unreadable("the file is empty")
    if not text.lstrip().startswith("{"):
        raise Unreadable("it is not a Jupyter notebook. The .ipynb file itself is needed")
    try:
        document = json.loads(text, object_hook=Bunch, strict=False)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"the file is truncated or damaged ({error})") from None
    if not isinstance(document.get("cells"), list):
        raise Unreadable("it has no list of cells, so it is not a Jupyter notebook of version 4")
    return document


def _regular_cell(stored: object) -> Bunch:
    cell = stored if isinstance(stored, Bunch) else Bunch()
    cell.setdefault("cell_type", "raw")
    cell.metadata = _regular_metadata(cell)
    cell.source = _regular_source(cell.get("source") or "")
    if cell.cell_type == "code":
        cell.setdefault("execution_count", None)
        cell.outputs = cell.get("outputs") or []
    return cell


def _regular_source(stored: object) -> str:
    text = "".join(map(str, stored)) if isinstance(stored, list) else str(stored)
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff")
    return text.encode(errors="replace").decode()  # Half of a surrogate pair could not be written again.


def _regular_metadata(part: Bunch) -> Bunch:
    """Each entry that we read has its proper type, or is absent."""
    stored = part.get("metadata")
    if not isinstance(stored, dict):
        return Bunch()
    return Bunch(
        {key: value for key, value in stored.items() if isinstance(value, _METADATA_TYPES.get(key, object))}
    )


def checked_by(cell: Any) -> list[str]:
    """The ids of the exercises that a cell checks."""
    return CHECK_CALL.findall(cell.source) if cell.cell_type == "code" else []


def claimed_lesson(notebook: Any) -> str | None:
    """The lesson that its metadata names."""
    name = notebook.metadata.get("course", {}).get("lesson")
    return name if isinstance(name, str) and name else None


def lesson_of(notebook: Any) -> str | None:
    """The lesson that its first `lesson(...)` starts, or else the one that its metadata names."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    without_comments = re.sub(r"#.*", "", code)
    if call := LESSON_CALL.search(without_comments):
        return call[1]
    return claimed_lesson(notebook)


def exercises_in(notebook: Any) -> set[str]:
    """Those that it was handed out with, or has a check for."""
    listed = notebook.metadata.get("course", {}).get("exercises")
    exercises = set(map(str, listed)) if isinstance(listed, list) else set()
    for cell in notebook.cells:
        exercises.update(checked_by(cell))
    return exercises
