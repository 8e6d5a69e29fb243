"""Reads a notebook as a learner's editor saved it."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from traitlets.utils.bunch import Bunch

from .cells import NOTEBOOK_FORMAT
from .digests import carried_digests

_LESSON_CALL = re.compile(r"""^[^#\n]*\blesson\(\s*["']([\w-]+)""", re.MULTILINE)
_CHECK_CALL = re.compile(r"""\bcheck\(\s*["']([\w-]+)""")


def read_saved(data: bytes) -> Any:
    """A notebook whose cells each have a type, a source and metadata. Raises ValueError if there is none."""
    import nbformat

    return _read(data, nbformat.v4.to_notebook_json)


def skim_saved(data: bytes) -> Any:
    """The same, only to be looked at: see `skim_notebook`."""
    return _read(data, Bunch)


def _read(data: bytes, convert: Callable[[Bunch], Any]) -> Any:
    try:
        notebook = json.loads(data, object_hook=Bunch)
        notebook.metadata = _sound_metadata(notebook)
        for cell in notebook.cells:
            cell.metadata = _sound_metadata(cell)
            cell.source = "".join(cell.get("source") or "")
            if cell.cell_type == "code":
                cell.setdefault("execution_count", None)
                cell.outputs = cell.get("outputs") or []
        notebook = convert(notebook)
        is_newer = notebook.metadata.get("course", {}).get("format_version", 0) > NOTEBOOK_FORMAT
    except (ValueError, AttributeError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"it is damaged, or is not a Jupyter notebook ({error})") from None
    if is_newer:
        raise ValueError("it is from a newer release of the course than this one")
    return notebook


def _sound_metadata(part: Any) -> Bunch:
    """Editors drop and mangle metadata. What we read must have its proper type, or be absent."""
    types = {"course": dict, "nbgrader": dict, "tags": list}
    found = part.get("metadata") or {}
    return Bunch({key: value for key, value in found.items() if isinstance(value, types.get(key, object))})


def checked_by(cell: Any) -> list[str]:
    return _CHECK_CALL.findall(cell.source) if cell.cell_type == "code" else []


def lesson_of(notebook: Any) -> str | None:
    """The lesson that its first `lesson(...)` starts, or else the one that its metadata names."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    if call := _LESSON_CALL.search(code):
        return call[1]
    name = notebook.metadata.get("course", {}).get("lesson")
    return name if isinstance(name, str) else None


def exercises_in(path: Path) -> set[str]:
    """Those that a notebook was handed out with or has a check for, and none if it cannot be read."""
    try:
        notebook = skim_saved(path.read_bytes())
        listed = set(notebook.metadata.get("course", {}).get("exercises", ()))
    except (OSError, ValueError, TypeError):
        return set()
    return listed.union(*map(checked_by, notebook.cells))


def starters_in(path: Path, lesson_name: str) -> dict[str, str]:
    """The starters that a notebook says it was handed out with, and none if it cannot be read."""
    try:
        return carried_digests(skim_saved(path.read_bytes()), lesson_name).starters
    except (OSError, ValueError):
        return {}
