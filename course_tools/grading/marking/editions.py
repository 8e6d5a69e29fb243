"""Tells a notebook of an earlier release, which had fewer exercises, from one with exercises deleted."""

import json
from collections.abc import Collection
from functools import cache
from pathlib import Path

EDITIONS = Path(__file__).with_name("editions.json")
"""For each lesson that has gained an exercise: each earlier list of them, with that edition's given cells."""
PRINT_LENGTH = 8


@cache
def _editions() -> dict[str, list[dict[str, str]]]:
    return json.loads(EDITIONS.read_bytes())


def earlier_exercises(lesson: str, handed_in: Collection[str], todays: Collection[str]) -> list[str] | None:
    """The exercises of the edition that a notebook is, by the fingerprints of its cells and of today's.

    Deleting cells cannot make a notebook look older: it must hold most of the cells that only that edition had.
    """
    theirs, today = ({each[:PRINT_LENGTH] for each in prints} for prints in (handed_in, todays))
    best, most = None, 0
    for edition in _editions().get(lesson, ()):
        given = set(edition["cells"].split())
        only_then, only_now = given - today, today - given
        is_of_edition = 2 * len(theirs & only_then) > len(only_then)
        if is_of_edition and len(theirs & only_then) > len(theirs & only_now) and len(theirs & given) > most:
            best, most = edition["exercises"].split(), len(theirs & given)
    return best
