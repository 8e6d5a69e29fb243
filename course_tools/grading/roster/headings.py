"""What a roster's headings say about its columns, and which platform it is from."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import permutations

from ..results import BRIGHTSPACE, CANVAS, MOODLE
from ..words import key, words


class Kind(Enum):
    NAME = auto()
    GIVEN_NAME = auto()
    FAMILY_NAME = auto()
    IDENTIFIER = auto()
    GROUP = auto()
    SECTION = auto()
    MARK = auto()
    OTHER = auto()


# Headings as `key` leaves them.
_HEADINGS = {
    Kind.NAME: {"student", "students", "studentname", "name", "names", "fullname", "nom", "nombre"},
    Kind.GIVEN_NAME: {
        *("firstname", "firstnames", "givenname", "givennames", "forename", "forenames", "first"),
        *("vorname", "prénom"),
    },
    Kind.FAMILY_NAME: {"lastname", "surname", "familyname", "last", "nachname", "nomdefamille", "apellidos"},
    Kind.IDENTIFIER: {
        *("username", "login", "identifier", "alias", "email", "emailaddress", "idnumber", "sid", "uid"),
        *("studentid", "studentnumber", "studentno", "userid", "netid", "orgdefinedid"),
    },
    Kind.GROUP: {"group", "groupname"},
    Kind.SECTION: {
        *("section", "sections", "class", "cohort", "lab", "labsection", "tutorial", "recitation"),
        *("sectionid", "classid", "courseid"),
    },
}
_MARK = re.compile(
    r"(grade|score|point|pt|mark|total|percent|percentage|quiz|exam|test|homework|hw|midterm|final|lab|"
    r"assignment|project)s?\d*"
)

PERSONAL = (Kind.NAME, Kind.GIVEN_NAME, Kind.FAMILY_NAME, Kind.IDENTIFIER)


def kind_of(heading: str) -> Kind:
    for kind, headings in _HEADINGS.items():
        if key(heading) in headings:
            return kind
    if words(heading)[-1:] == ["id"]:
        return Kind.IDENTIFIER
    return Kind.MARK if any(map(_MARK.fullmatch, words(heading))) else Kind.OTHER


def names_students(header: Sequence[str]) -> bool:
    kinds = set(map(kind_of, header))
    return bool(kinds & {Kind.NAME, Kind.IDENTIFIER}) or {Kind.GIVEN_NAME, Kind.FAMILY_NAME} <= kinds


def platform_of(header: Sequence[str]) -> str:
    keys = [key(heading) for heading in header if kind_of(heading) is not Kind.GROUP]
    starts_as_canvas = keys[:2] == ["student", "id"] or keys[:3] == ["lastname", "firstname", "id"]
    if "section" in keys and (starts_as_canvas or {"id", "sisloginid"} <= set(keys)):
        return CANVAS
    if {"identifier", "grade", "lastmodifiedgrade"} <= set(keys):
        return MOODLE
    return BRIGHTSPACE if "endoflineindicator" in keys else ""


def column_kinds(header: Sequence[str], body: Sequence[Sequence[str]], platform: str) -> list[Kind]:
    """In a platform's gradebook, whatever does not say who a student is counts as a mark."""
    kinds = list(map(kind_of, header))
    # Beside a column with one part of the name, `Name` is the other part, unless it repeats the first.
    for part, other in permutations((Kind.GIVEN_NAME, Kind.FAMILY_NAME)):
        if Kind.NAME in kinds and part in kinds and other not in kinds:
            name_at, part_at = kinds.index(Kind.NAME), kinds.index(part)
            repeats = sum(key(cells[part_at]) in key(cells[name_at]) for cells in body)
            if 2 * repeats <= len(body):
                kinds[name_at] = other
    return [Kind.MARK if platform and kind is Kind.OTHER else kind for kind in kinds]
