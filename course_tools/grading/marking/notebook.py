"""A handed-in notebook as grading sees it: its lesson, its exercises, and which cells are the student's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from course_lib.catalogue.finding import Catalogue
from course_lib.catalogue.folders import LessonFolder
from course_lib.notebook.cells import fingerprint, has_tag, read_notebook, starters
from course_lib.notebook.saved import CHECK_CALL, LESSON_CALL, Damaged, Unreadable, read_saved
from course_lib.verify import Exercise

from ...decoding import decode
from ..results import Rejected
from .editions import earlier_exercises
from .recognition import answer_name, recognise

MAX_CELLS = 2000
OWN = "own"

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


def read_handed_in(data: bytes, catalogue: Catalogue) -> Notebook:
    text, guessed_encoding = decode(data)
    saved = _read_or_reject(text, catalogue)
    lesson = recognise(saved, catalogue)
    cells = _cells_to_run(saved, lesson)
    return Notebook(
        lesson,
        _shipped(lesson, saved, cells),
        tuple(cells),
        has_explanations=_has_explanations(saved, lesson),
        guessed_encoding=guessed_encoding,
    )


def _read_or_reject(text: str, catalogue: Catalogue) -> Any:
    try:
        saved = read_saved(text)
    except Damaged as error:
        lessons = [name for name in LESSON_CALL.findall(text) if name in catalogue.lessons]
        raise Rejected(f"unreadable: {error}", lessons[0] if lessons else "") from None
    except Unreadable as error:
        raise Rejected(f"unreadable: {error}") from None
    if len(saved.cells) > MAX_CELLS:
        raise Rejected(f"refused: it has {len(saved.cells):,} cells, over the limit of {MAX_CELLS:,}")
    return saved


def _cells_to_run(saved: Any, lesson: LessonFolder) -> list[Cell]:
    roles = {
        fingerprint(cell.source): cell.role for cell in release(lesson, solved=True) if cell.role != "answer"
    }
    roles |= {fingerprint(cell.source): cell.role for cell in release(lesson)}
    roles |= dict.fromkeys(starters(lesson), "answer")
    code, texts = [], []
    for number, stored in enumerate(saved.cells, 1):
        source = _INSTALL.sub(_in_place_of_install, stored.source)
        if not source.strip():
            continue
        digest = fingerprint(source)
        # An id is made from the text, so it also vouches for another release's demonstration.
        is_demo = _role(stored) == "demo" and stored.get("id") == f"cell-{digest[:8]}"
        role = roles.get(digest, "demo" if is_demo else OWN)
        cell = Cell(number, source, role, _exercise(stored) if _role(stored) == "answer" else "")
        if stored.cell_type == "code":
            code.append(cell)
        elif digest not in roles:
            texts.append(cell)
    return sorted([*code, *_answers_among(texts, code, lesson)], key=lambda cell: cell.number)


def _in_place_of_install(line: re.Match[str]) -> str:
    """An indented line may be all that its block holds."""
    indent = line[1]
    return f"{indent}pass" if indent else ""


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


def _has_explanations(saved: Any, lesson: LessonFolder) -> bool:
    """By its tag or, with the tags gone, by most of them: a student may paste in one."""
    if any(has_tag(cell, "solution-only") for cell in saved.cells):
        return True
    solved = {fingerprint(cell.source) for cell in release(lesson, solved=True) if cell.role != "answer"}
    explanations = solved - {fingerprint(cell.source) for cell in release(lesson)}
    present = explanations & {fingerprint(cell.source) for cell in saved.cells}
    return len(present) > len(explanations) / 2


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
    """The cells of today's notebook."""
    cells = read_notebook(lesson, solved).cells
    return tuple(Cell(0, cell.source, _role(cell), _exercise(cell)) for cell in cells)


def _role(cell: Any) -> str:
    for role in ("setup", "demo", "answer", "check"):
        if has_tag(cell, role):
            return role
    return OWN


def _exercise(cell: Any) -> str:
    exercise = cell.metadata.get("course", {}).get("exercise")
    return exercise if isinstance(exercise, str) else ""


def _shipped(lesson: LessonFolder, saved: Any, cells: list[Cell]) -> tuple[Exercise, ...]:
    """All of the lesson's, unless the notebook is an earlier edition. Its own list of them is never believed."""
    handed_in = [fingerprint(cell.source) for cell in saved.cells]
    todays = [fingerprint(cell.source) for cell in release(lesson)]
    earlier = earlier_exercises(lesson.name, handed_in, todays)
    if earlier is None:
        return tuple(lesson.exercises.values())
    present = [found for cell in cells for found in (cell.exercise, *CHECK_CALL.findall(cell.source))]
    return tuple(each for each in lesson.exercises.values() if each.id in earlier + present)
