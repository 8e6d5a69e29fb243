"""How far a learner is through the whole course, and what they should take next."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..catalogue.finding import Catalogue, all_lessons
from ..catalogue.folders import LessonFolder
from .history import Key
from .status import Status


def checkable_lessons() -> Catalogue:
    return all_lessons().requiring(LessonFolder.require_checks)


@dataclass(frozen=True)
class Standing:
    lessons: Mapping[str, LessonFolder]
    statuses: Mapping[Key, Status]
    """The most recent comes last."""

    def passes(self, name: str) -> int:
        return sum(self.statuses.get((name, each)) == Status.PASSED for each in self.lessons[name].exercises)

    def is_finished(self, name: str) -> bool:
        return self.passes(name) == len(self.lessons[name].exercises)

    def remaining(self, name: str) -> list[str]:
        """The exercises that do not pass yet, and that this machine has not been found unable to check."""
        exercises = self.lessons[name].exercises
        return [
            each
            for each in exercises
            if self.statuses.get((name, each)) not in (Status.PASSED, Status.UNAVAILABLE)
        ]

    def next_lesson(self) -> str | None:
        """Goes on from the latest work, so that nobody is sent back to a lesson that they chose to skip."""
        names = list(self.lessons)
        worked_on = [name for name, _ in self.statuses if name in names]
        start = names.index(worked_on[-1]) if worked_on else 0
        for name in names[start:] + names[:start]:
            if self.remaining(name):
                return name
        return None
