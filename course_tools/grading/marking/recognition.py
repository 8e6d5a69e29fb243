"""Which lesson a handed-in notebook is a copy of."""

import re
from collections import Counter
from functools import cache
from typing import Any

from course_lib.catalogue.finding import Catalogue
from course_lib.catalogue.folders import LessonFolder
from course_lib.notebook.cells import fingerprint, read_notebook
from course_lib.notebook.saved import CHECK_CALL, LESSON_CALL, claimed_lesson
from course_lib.verify import Exercise

from ..results import Rejected

_DEFINITION = re.compile(r"^\s*(?:def|class|%%slang) +(\w+)", re.MULTILINE)
# A given cell and a defined answer each count 1.
_VOTES_FOR_CALL, _VOTES_FOR_METADATA, _VOTES_FOR_CHECK = 3, 2, 2
_FEWEST_VOTES = 2


def answer_name(exercise: Exercise) -> str:
    """`Square`, for the answer `Square.apply`."""
    return re.split(r"\W", exercise.answer)[0]


def recognise(saved: Any, catalogue: Catalogue) -> LessonFolder:
    """Each kind of evidence votes, so that no one deleted or pasted cell decides."""
    lessons = catalogue.lessons
    text = "\n".join(cell.source for cell in saved.cells)
    claimed, called = claimed_lesson(saved), LESSON_CALL.findall(text)
    checked, defined = set(CHECK_CALL.findall(text)), set(_DEFINITION.findall(text))
    named = [claimed, *called] if claimed else called
    # Another author's lesson may be a copy of ours with little changed, so a clear name is not put to the vote.
    if named and not lessons.keys() & set(named):
        raise _from_elsewhere(named[0], catalogue)

    lesson_of_cell = _lesson_of_cell(tuple(lessons.values()))
    votes = Counter(
        lesson_of_cell.get(digest) for digest in {fingerprint(cell.source) for cell in saved.cells}
    )
    for name in set(called):
        votes[name] += _VOTES_FOR_CALL
    if claimed:
        votes[claimed] += _VOTES_FOR_METADATA
    for name, lesson in lessons.items():
        votes[name] += _VOTES_FOR_CHECK * len(checked & lesson.exercises.keys())
        votes[name] += sum(answer_name(each) in defined for each in lesson.exercises.values())
    best = max(lessons, key=lambda name: votes[name])

    strange_checks = checked.difference(*(lesson.exercises for lesson in lessons.values()))
    for name in set(named) - lessons.keys():
        if votes[name] + _VOTES_FOR_CHECK * len(strange_checks) >= votes[best]:
            raise _from_elsewhere(name, catalogue)
    if votes[best] < _FEWEST_VOTES:
        raise Rejected("unreadable: it is not a notebook of this course")
    return lessons[best]


@cache
def _lesson_of_cell(lessons: tuple[LessonFolder, ...]) -> dict[str, str]:
    """By fingerprint, for the cells that only one lesson has."""
    pairs = {
        (fingerprint(cell.source), lesson.name)
        for lesson in lessons
        for cell in read_notebook(lesson, solved=False).cells
    }
    counts = Counter(digest for digest, _ in pairs)
    return {digest: name for digest, name in pairs if counts[digest] == 1}


def _from_elsewhere(lesson: str, catalogue: Catalogue) -> Rejected:
    state = "whose folder is broken" if lesson in catalogue.problems else "which is not on COURSE_PATH"
    return Rejected(f"unreadable: it is from the lesson {lesson[:100]}, {state}", is_foreign=True)
