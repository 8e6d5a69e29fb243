"""What grading finds out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum


class Outcome(StrEnum):
    """What became of an exercise. Each value is its wording in the tables, and in stored marks."""

    PASSED = "passed"
    FAILED = "failed"
    NOT_ATTEMPTED = "not attempted"
    UNGRADED = "ungraded"

    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    OUT_OF_MEMORY = "out of memory"
    FLOODED = "too much output"
    EXITED = "called exit()"
    ASKED = "called input()"


FAULTS = (
    Outcome.CRASHED,
    Outcome.TIMED_OUT,
    Outcome.OUT_OF_MEMORY,
    Outcome.FLOODED,
    Outcome.EXITED,
    Outcome.ASKED,
)
FAULT_OF_EXCEPTION = {
    "SystemExit": Outcome.EXITED,
    "StdinNotImplementedError": Outcome.ASKED,
    "MemoryError": Outcome.OUT_OF_MEMORY,
}

RIGHT_VALUES, RIGHT_GRADIENT, SOUND = 1, 2, 3
STAGES = {RIGHT_VALUES: "right values", RIGHT_GRADIENT: "a right gradient on the visible cases"}

CANVAS, MOODLE, BLACKBOARD, BRIGHTSPACE = "Canvas", "Moodle", "Blackboard", "Brightspace"


def total(points: Iterable[float]) -> float:
    """To two decimals, as the platforms keep them, and whole where it can be."""
    rounded = round(sum(points), 2)
    return int(rounded) if rounded == int(rounded) else rounded


class Rejected(ValueError):
    """A file cannot be graded. The message is its row's status."""

    def __init__(self, status: str, lesson: str = "", is_foreign: bool = False) -> None:
        super().__init__(status)
        self.lesson, self.is_foreign = lesson, is_foreign


@dataclass(frozen=True)
class Adjustment:
    """A score that the instructor gave in place of the grader's."""

    score: float
    comment: str

    def words(self, before: float | None) -> str:
        change = f"adjusted from {Outcome.UNGRADED if before is None else before} to {self.score}"
        return f"{change}: {self.comment}" if self.comment else change


@dataclass(frozen=True)
class Answer:
    """One of a student's cells."""

    number: int
    source: str


@dataclass(frozen=True)
class Mark:
    exercise: str
    points: float
    status: Outcome
    message: str = ""
    diagnosis: str = ""
    """The message without this student's particulars, so that a class's can be counted."""
    stage: int = 0
    """How far an answer that did not pass got. It is measured only for partial credit."""
    share: float = 0
    adjustment: Adjustment | None = None

    @property
    def graders_score(self) -> float | None:
        if self.status == Outcome.UNGRADED:
            return None
        return total([self.points * (1 if self.status == Outcome.PASSED else self.share)])

    @property
    def score(self) -> float | None:
        return self.adjustment.score if self.adjustment else self.graders_score

    @property
    def outcome(self) -> str:
        """The status, and any adjustment."""
        return (
            f"{self.status}; {self.adjustment.words(self.graders_score)}" if self.adjustment else self.status
        )


@dataclass
class Result:
    """One row of grades.csv."""

    student: str
    lesson: str
    file: str = ""
    marks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str = ""
    """Why there are no marks."""
    forfeited: float = 0
    """The lesson's points, where there are no marks."""
    is_late: bool = False
    is_copy: bool = False
    """Of the course's solutions."""
    is_foreign: bool = False
    """From a lesson that the grader lacks."""
    is_in_doubt: bool = False
    """Nothing was found for this lesson, but some work with no sure owner could be it."""
    digest: str = ""
    """Of the file."""
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    adjustment: Adjustment | None = None
    """Of the whole lesson's score."""

    @property
    def is_marked(self) -> bool:
        return bool(self.marks or self.adjustment)

    @property
    def has_ungraded(self) -> bool:
        return not self.adjustment and any(mark.score is None for mark in self.marks)

    @property
    def exercises_score(self) -> float | None:
        scores = [mark.score for mark in self.marks if mark.score is not None]
        return None if self.marks and not scores else total(scores)

    @property
    def score(self) -> float | None:
        return self.adjustment.score if self.adjustment else self.exercises_score

    @property
    def points(self) -> float:
        return total([self.forfeited, *(mark.points for mark in self.marks)])

    @property
    def max_score(self) -> float:
        # The grader's missing framework must not lower a student's percentage.
        graded = [mark.points for mark in self.marks if mark.score is not None]
        return total(graded) if graded and self.has_ungraded else self.points

    @property
    def status(self) -> str:
        adjusted = [
            f"{mark.exercise}: {mark.adjustment.words(mark.graders_score)}"
            for mark in self.marks
            if mark.adjustment
        ]
        if self.adjustment:
            adjusted.append(self.adjustment.words(self.exercises_score))
        return "; ".join([*self._findings(), *adjusted, *self.notes])

    def _findings(self) -> list[str]:
        if self.problem:
            return [self.problem]
        statuses = {mark.status for mark in self.marks}
        if statuses == {Outcome.UNGRADED}:
            return [f"{Outcome.UNGRADED}: {self.marks[0].message}"]
        unusual = [f"{m.exercise}: {m.status}" for m in self.marks if m.status in (*FAULTS, Outcome.UNGRADED)]
        return [Outcome.NOT_ATTEMPTED if statuses == {Outcome.NOT_ATTEMPTED} else "graded", *unusual]
