"""Reads a handed-in notebook, and recognises its lesson and the cells that were given."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from ..notebook.catalogue import Catalogue
from ..notebook.cells import NOTEBOOK_FORMAT, fingerprint, read_notebook, starters
from ..notebook.folders import LessonFolder
from ..verify import Exercise
from ._results import Rejected
from ._text import decode
from .editions import earlier_exercises

MAX_CELLS = 2000
OWN = "own"

_LESSON_CALL = re.compile(r"""\blesson\(\s*\\?["']([\w-]+)""")
_CHECK_CALL = re.compile(r"""\bcheck\(\s*["']([\w-]+)""")
_INSTALL = re.compile(
    r"^([ \t]*)(?:[%!][ \t]*(?:sudo +)?(?:\S+ +-m +)?(?:pip3?|conda|mamba|micromamba|uv|apt|apt-get)\b"
    r"|(?:pip3?|conda|mamba) +(?:un)?install\b)(?:.*\\\n)*.*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Cell:
    number: int
    """Its place in the notebook, from 1, counting text cells too."""
    source: str
    role: str
    """The tag that it was handed out with if it is unedited, else OWN."""
    exercise: str = ""
    is_text: bool = False
    """An answer whose cell had become markdown."""


@dataclass(frozen=True)
class Notebook:
    lesson: LessonFolder
    exercises: tuple[Exercise, ...]
    cells: tuple[Cell, ...]
    has_explanations: bool = False
    """Whether it has a cell that only the solved notebook has."""
    partial_credit: bool = False
    guessed_encoding: str = ""

    def is_copy_in(self, folders: Sequence[str]) -> bool:
        """Of the solutions. The very same answers prove nothing by themselves, since some are one line."""
        answers = {
            fingerprint(cell.source) for cell in release(self.lesson, solved=True) if cell.role == "answer"
        }
        is_verbatim = answers <= {fingerprint(cell.source) for cell in self.cells}
        return self.has_explanations or (is_verbatim and is_shelf(folders))


def is_shelf(folders: Sequence[str]) -> bool:
    """Whether a file is where a clone of the course keeps its solutions."""
    return "solutions" in map(str.casefold, folders)


def read(data: bytes, catalogue: Catalogue) -> Notebook:
    text, encoding = decode(data)
    guess = "" if text.isascii() or encoding.startswith("utf") else encoding
    document = _parse(text, catalogue)
    course = _field(document, "metadata", "course")
    version = _field(course, "format_version")
    if isinstance(version, int) and version > NOTEBOOK_FORMAT:
        raise Rejected("unreadable: it comes from a newer release of the course. Upgrade, then grade again")
    lesson = _recognise(document["cells"], _field(course, "lesson"), catalogue)
    roles = {
        fingerprint(cell.source): cell.role for cell in release(lesson, solved=True) if cell.role != "answer"
    }
    roles |= {fingerprint(cell.source): cell.role for cell in release(lesson)}
    roles |= dict.fromkeys(starters(lesson), "answer")
    cells, texts = [], []
    for number, raw in enumerate(document["cells"], 1):
        source = _INSTALL.sub(lambda line: line[1] and f"{line[1]}pass", _source(raw))
        if not source.strip():
            continue
        exercise = _field(raw, "metadata", "course", "exercise") if _role(raw) == "answer" else ""
        digest = fingerprint(source)
        # An id is made from the text, so it also vouches for another release's demonstration.
        is_demo = _role(raw) == "demo" and raw.get("id") == f"cell-{digest[:8]}"
        role = roles.get(digest, "demo" if is_demo else OWN)
        cell = Cell(number, source, role, exercise if isinstance(exercise, str) else "")
        if _field(raw, "cell_type") == "code":
            cells.append(cell)
        elif digest not in roles:
            texts.append(cell)
    cells = sorted([*cells, *_answers_among(texts, cells, lesson)], key=lambda cell: cell.number)
    exercises, is_explained = _shipped(lesson, document, cells), _has_explanations(document, lesson)
    return Notebook(lesson, exercises, tuple(cells), is_explained, guessed_encoding=guess)


def _answers_among(texts: list[Cell], code: list[Cell], lesson: LessonFolder) -> set[Cell]:
    """One stray key makes a cell markdown. But beside an answer in code, it is a draft that was put away."""
    found = set()
    for exercise in lesson.exercises.values():
        name = answer_name(exercise)
        defines = re.compile(rf"^(?:(?:def|class|%%slang) +{name}\b|{name} *=[^=])", re.MULTILINE).search
        if not any(cell.role == OWN and defines(cell.source) for cell in code):
            drafts = [
                cell for cell in texts if defines(cell.source) and (cell.exercise or "```" not in cell.source)
            ]
            for cell in [cell for cell in drafts if cell.exercise == exercise.id] or drafts[-1:]:
                found.add(replace(cell, source=re.sub(r"(?m)^```.*\n?", "", cell.source), is_text=True))
    return found


def _has_explanations(document: dict[str, Any], lesson: LessonFolder) -> bool:
    """By its tag or, with the tags gone, by most of them: a student may paste in one."""
    solved, handed_out = (
        {fingerprint(cell.source) for cell in release(lesson, each) if cell.role != "answer"}
        for each in (True, False)
    )
    only_solved, cells = solved - handed_out, document["cells"]
    is_tagged = any("solution-only" in str(_field(cell, "metadata", "tags")) for cell in cells)
    return is_tagged or 2 * len(only_solved & {fingerprint(_source(cell)) for cell in cells}) > len(
        only_solved
    )


def of_starter(lesson: LessonFolder, exercise_id: str) -> Notebook:
    """An exercise's starter as if it had been attempted, after the earlier exercises were solved."""
    cells = []
    for cell in release(lesson, solved=True):
        if cell.role == "answer" and cell.exercise == exercise_id:
            break
        if cell.role == "answer":
            cells.append(cell.source)
    starter = next(c.source for c in release(lesson) if c.role == "answer" and c.exercise == exercise_id)
    cells.append(starter + ("\n// attempted" if starter.lstrip().startswith("%%slang") else "\n# attempted"))
    own = tuple(Cell(number, source, OWN) for number, source in enumerate(cells, 1))
    return Notebook(lesson, (lesson.exercises[exercise_id],), own, partial_credit=True)


@cache
def release(lesson: LessonFolder, solved: bool = False) -> tuple[Cell, ...]:
    return tuple(
        Cell(0, _source(cell), _role(cell), _field(cell, "metadata", "course", "exercise") or "")
        for cell in read_notebook(lesson, solved).cells
    )


def _parse(text: str, catalogue: Catalogue) -> dict[str, Any]:
    if not text.strip():
        raise Rejected("unreadable: the file is empty")
    if not text.lstrip().startswith("{"):
        raise Rejected("unreadable: it is not a Jupyter notebook. Hand in the .ipynb file itself")
    try:
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        lesson = next((name for name in _LESSON_CALL.findall(text) if name in catalogue.lessons), "")
        raise Rejected(f"unreadable: the file is truncated or damaged ({error})", lesson) from None
    if not isinstance(document.get("cells"), list):
        raise Rejected("unreadable: it has no list of cells, so it is not a Jupyter notebook of version 4")
    if len(document["cells"]) > MAX_CELLS:
        raise Rejected(f"refused: it has {len(document['cells']):,} cells, over the limit of {MAX_CELLS:,}")
    return document


def _field(value: Any, *keys: str) -> Any:
    """Editors drop and mangle metadata, so nothing about its shape is assumed."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _source(cell: Any) -> str:
    source = _field(cell, "source") or ""
    text = "".join(map(str, source)) if isinstance(source, list) else str(source)
    return re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").encode(errors="replace").decode()


def _role(cell: Any) -> str:
    tags = _field(cell, "metadata", "tags")
    roles = ("setup", "demo", "answer", "check") if isinstance(tags, list) else ()
    return next((role for role in roles if role in tags), OWN)


@cache
def _lesson_of_cell(lessons: tuple[LessonFolder, ...]) -> dict[str, str]:
    pairs = {(fingerprint(cell.source), lesson.name) for lesson in lessons for cell in release(lesson)}
    counts = Counter(digest for digest, _ in pairs)
    return {digest: name for digest, name in pairs if counts[digest] == 1}


def _recognise(cells: list[Any], claimed: object, catalogue: Catalogue) -> LessonFolder:
    """Each kind of evidence votes, so that no one deleted or pasted cell decides."""
    sources = list(map(_source, cells))
    text = "\n".join(sources)
    called, checked = _LESSON_CALL.findall(text), set(_CHECK_CALL.findall(text))
    lessons = catalogue.lessons
    named = [claimed, *called] if isinstance(claimed, str) and claimed else called
    # Another author's lesson may be a copy of ours with little changed, so a clear name is not put to the vote.
    if named and not lessons.keys() & set(named):
        raise _from_elsewhere(named[0], catalogue)
    defined = set(re.findall(r"^\s*(?:def|class|%%slang) +(\w+)", text, re.MULTILINE))
    lesson_of_cell = _lesson_of_cell(tuple(lessons.values()))
    votes = Counter(lesson_of_cell.get(digest) for digest in set(map(fingerprint, sources)))
    for name, lesson in lessons.items():
        votes[name] += 3 * (name in called) + 2 * (name == claimed)
        votes[name] += sum(
            2 * (e.id in checked) + (answer_name(e) in defined) for e in lesson.exercises.values()
        )
    best = max(lessons, key=votes.__getitem__)
    strange_checks = checked.difference(*(lesson.exercises for lesson in lessons.values()))
    for name in set(named) - lessons.keys():
        if 3 * (name in called) + 2 * (name == claimed) + 2 * len(strange_checks) >= votes[best]:
            raise _from_elsewhere(name, catalogue)
    if votes[best] < 2:
        raise Rejected("unreadable: it is not a notebook of this course")
    return lessons[best]


def _from_elsewhere(lesson: str, catalogue: Catalogue) -> Rejected:
    state = "whose folder is broken" if lesson in catalogue.problems else "which is not on COURSE_PATH"
    return Rejected(f"unreadable: it is from the lesson {lesson[:100]}, {state}", is_foreign=True)


def _shipped(lesson: LessonFolder, document: dict[str, Any], cells: list[Cell]) -> tuple[Exercise, ...]:
    """All of the lesson's, unless the notebook is an earlier edition. Its own list of them is never believed."""
    handed_in = [fingerprint(_source(cell)) for cell in document["cells"]]
    todays = [fingerprint(cell.source) for cell in release(lesson)]
    earlier = earlier_exercises(lesson.name, handed_in, todays)
    if earlier is None:
        return tuple(lesson.exercises.values())
    present = [found for cell in cells for found in (cell.exercise, *_CHECK_CALL.findall(cell.source))]
    return tuple(each for each in lesson.exercises.values() if each.id in earlier + present)


def answer_name(exercise: Exercise) -> str:
    """`Square`, for the answer `Square.apply`."""
    return re.split(r"\W", exercise.answer)[0]
