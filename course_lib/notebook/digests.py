"""What a notebook's cells said when it was handed out, so that a given cell can be told from an edited one.

A notebook carries the digests of its own cells in its metadata. Those of releases 0.1.0 and 0.2.0 do not, so their
digests are in released_cells.json, which never changes.

A student can edit a notebook's metadata, so grading must never use `carried_digests`.
"""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

DIGESTS_FORMAT = 1
RELEASED_CELLS = Path(__file__).with_name("released_cells.json")


class Digests(msgspec.Struct, omit_defaults=True):
    """The first three each hold short fingerprints, with spaces between them."""

    given: str = ""
    explanations: str = ""
    """Of the cells that only a solved notebook has."""
    solutions: str = ""
    starters: dict[str, str] = {}
    """From each starter's whole fingerprint to its exercise's id."""

    def as_metadata(self) -> dict[str, Any]:
        return {"format_version": DIGESTS_FORMAT, **msgspec.to_builtins(self)}


def carried_digests(notebook: Any, lesson_name: str) -> Digests:
    """Empty if they are missing, damaged, in a newer format or from another lesson."""
    course = notebook.metadata.get("course", {})
    stored = course.get("digests")
    if course.get("lesson") != lesson_name or not isinstance(stored, dict):
        return Digests()
    if stored.get("format_version") != DIGESTS_FORMAT:
        return Digests()
    try:
        return msgspec.convert(stored, Digests)
    except msgspec.ValidationError:
        return Digests()


def released_digests(lesson_name: str) -> Digests:
    return _released().get(lesson_name, Digests())


@cache
def _released() -> dict[str, Digests]:
    return msgspec.json.decode(RELEASED_CELLS.read_bytes(), type=dict[str, Digests])
