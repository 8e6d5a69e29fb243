"""A lesson's record of the mutants that are right answers too."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from course_lib.catalogue.folders import LessonFolder
from course_lib.catalogue.toml_files import Texts, Title, TomlFile

FILE_NAME = "equivalent_mutants.toml"


@dataclass
class _File:
    format_version: Annotated[Literal[1], Meta(description="1, the only format that this release reads")]
    equivalent: Annotated[list[dict[str, Any]], Meta(description="a list of [[equivalent]] tables")]


@dataclass
class _Equivalent:
    exercise: Title
    reason: Title
    changes: Texts


def equivalents(lesson: LessonFolder) -> set[tuple[str, str]]:
    """Each one's exercise and change."""
    if not (lesson.path / FILE_NAME).exists():
        return set()
    file = TomlFile(lesson.path / FILE_NAME)
    count = len(file.table(_File).equivalent)
    entries = [file.table(_Equivalent, ("equivalent", number)) for number in range(count)]
    return {(entry.exercise, change) for entry in entries for change in entry.changes}
