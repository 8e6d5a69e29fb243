"""Tells which cells of a learner's copy are the lesson's, and which are their own work."""

import re
from collections.abc import Callable
from typing import Any

from ..catalogue.folders import LessonFolder
from .cells import fingerprint, has_tag, short_print, skim_notebook, starters
from .digests import carried_digests, released_digests
from .saved import checked_by

GIVEN_ID = re.compile(r"cell-[0-9a-f]{8}(-again)*|(answer|check)-[\w-]+|footer")
_DEFINITION = re.compile(
    r"^[ \t]*(?:def|class|%%slang) +(\w+)"  # def name
    r"|^[ \t]*(?:from \S+ )?import (.+)"  # import names
    r"|^[ \t]*(\w[\w, ]*)(?::[^=\n]+)?=(?!=)",  # names: type = value
    re.MULTILINE,
)


def defined_names(cell: Any) -> set[str]:
    """Read from the text, since a cell may be Slang, or unfinished."""
    if cell.cell_type != "code":
        return set()
    names = set()
    for groups in _DEFINITION.findall(cell.source):
        names.update(re.findall(r"\w+", " ".join(groups)))
    return names - {"as"}


class Match:
    """A saved notebook beside today's version of its lesson.

    Cells are known by their index: `old` is one in the saved notebook, and `place` one in today's.
    """

    def __init__(self, saved: Any, lesson: LessonFolder) -> None:
        self.saved = saved
        self.old = [cell for cell in saved.cells if cell.source.strip()]
        self._prints = [short_print(cell) for cell in self.old]
        self._identities = _given_ids(self.old)

        carried, released = carried_digests(saved, lesson.name), released_digests(lesson.name)
        self._given_prints = {*carried.given.split(), *released.given.split()}
        self._explanation_prints = {*carried.explanations.split(), *released.explanations.split()}
        self._solution_prints = {*carried.solutions.split(), *released.solutions.split()}
        self._starters = carried.starters | starters(lesson)

        solution = skim_notebook(lesson, solved=True)
        explanations = [cell for cell in solution.cells if has_tag(cell, "solution-only")]
        self._explanations = self._find_explanations(explanations)
        # One explanation pasted from the solution does not make a solved copy, unless it is the only one.
        needed = 1 if len(explanations) == 1 else 2
        self._solved = len(self._explanations) >= needed
        self.latest = solution if self._solved else skim_notebook(lesson, solved=False)
        self.new = self.latest.cells

        self.places: dict[int, int] = {}
        """From an old cell to the new one that it is a copy of, edited or not."""
        self._pair(lambda old, new: self._identities[old] == new.id)
        self._pair(lambda old, new: self._prints[old] == short_print(new))
        self._pair(lambda old, new: new.id == f"answer-{self._starter_of(old)}")
        self._pair_answers_by_name()

    def is_untouched(self, old: int) -> bool:
        """Whether a cell is as some release handed it out, so that nothing is lost when it is replaced."""
        digest = self._prints[old]
        if old in self.places:
            new = self.new[self.places[old]]
            if new.cell_type != self.old[old].cell_type:
                return False
            if digest == short_print(new):
                return True
        if old in self._explanations and not self._solved:
            return False
        if self._starter_of(old):
            return old in self.places
        if self._was_handed_out(digest):
            return self._may_be_given(old)
        return self._identities[old].startswith(f"cell-{digest}")

    def was_given(self, old: int) -> bool:
        return bool(self._identities[old])

    def is_copy(self) -> bool:
        """A notebook of the learner's own may start a lesson and try a check, without being a copy of it."""
        if self._is_live_deck():
            return False
        code = {place for place, new in enumerate(self.new) if new.cell_type == "code"}
        has_most_code = len(code.intersection(self.places.values())) > len(code) / 2
        prose = [old for old, cell in enumerate(self.old) if cell.cell_type == "markdown"]
        return has_most_code or any(self.was_given(old) or self.is_untouched(old) for old in prose)

    def is_outdated(self) -> bool:
        """Whether it shows itself to be from another version. A missing cell may just have been deleted."""
        listed = self.saved.metadata.get("course", {}).get("exercises")
        todays = self.latest.metadata.course.exercises
        if isinstance(listed, list) and any(exercise not in listed for exercise in todays):
            return True
        return any(self._is_superseded(old) for old in range(len(self.old)))

    def lacks_cells(self) -> bool:
        return len(self.places) < len(self.new)

    def _was_handed_out(self, digest: str) -> bool:
        if digest in self._given_prints:
            return True
        # In an unsolved copy, an answer that equals the solution is still the learner's work.
        return self._solved and (digest in self._explanation_prints or digest in self._solution_prints)

    def _may_be_given(self, old: int) -> bool:
        """Where ids have survived, a cell with an id of its own is one that the learner typed or pasted."""
        return self.was_given(old) or not any(self._identities)

    def _is_live_deck(self) -> bool:
        has_slides = any(cell.metadata.get("slideshow") == {"slide_type": "slide"} for cell in self.old)
        return has_slides and not any("nbgrader" in cell.metadata for cell in self.old)

    def _is_superseded(self, old: int) -> bool:
        if old in self.places:
            return self.is_untouched(old) and self._prints[old] != short_print(self.new[self.places[old]])
        if self._prints[old] in map(short_print, self.new):  # a second copy of one of today's cells
            return False
        is_gone = self.was_given(old) and all(new.id != self._identities[old] for new in self.new)
        return is_gone or self.is_untouched(old)

    def _find_explanations(self, todays: list[Any]) -> set[int]:
        known = self._explanation_prints | {short_print(cell) for cell in todays}
        return {
            old
            for old, cell in enumerate(self.old)
            if (has_tag(cell, "solution-only") or self._prints[old] in known) and self._may_be_given(old)
        }

    def _starter_of(self, old: int) -> str | None:
        return self._starters.get(fingerprint(self.old[old].source))

    def _pair(self, belong_together: Callable[[int, Any], bool]) -> None:
        """Give each new cell that has no partner yet the first free old cell that belongs with it."""
        for place, new in enumerate(self.new):
            if place in self.places.values():
                continue
            for old in range(len(self.old)):
                if old not in self.places and belong_together(old, new):
                    self.places[old] = place
                    break

    def _pair_answers_by_name(self) -> None:
        """With no id to go by, an answer is the last cell before its check that defines the checked name."""
        place_of = {cell.id: place for place, cell in enumerate(self.new)}
        for exercise in self.latest.metadata.course.exercises:
            place = place_of[f"answer-{exercise}"]
            checks = [old for old, cell in enumerate(self.old) if exercise in checked_by(cell)]
            # With no check, the exercise is new, and a cell that happens to use the name is no answer to it.
            if place in self.places.values() or not checks:
                continue
            name = _checked_name(self.new[place_of[f"check-{exercise}"]])
            for old in reversed(range(checks[-1])):
                is_free = old not in self.places and self._prints[old] not in self._given_prints
                if is_free and name in defined_names(self.old[old]):
                    self.places[old] = place
                    break


def _given_ids(cells: list[Any]) -> list[str]:
    """The id that each cell was handed out with, or "". Pasting copies metadata, so that is only second best."""
    ids = [str(cell.get("id")) for cell in cells]
    if not any(map(GIVEN_ID.fullmatch, ids)):
        ids = [str(cell.metadata.get("nbgrader", {}).get("grade_id")) for cell in cells]
    given: list[str] = []
    for each in ids:
        given.append(each if GIVEN_ID.fullmatch(each) and each not in given else "")
    return given


def _checked_name(check_cell: Any) -> str:
    """`Square`, for `check("id", Square.apply)`."""
    _, _, answer = check_cell.source.partition(",")
    return re.split(r"\W+", answer.strip())[0]
