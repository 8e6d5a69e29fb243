"""Puts the submissions and the roster's rows together, into the students of the class."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from .results import Result, total
from .roster.reading import Roster, Row
from .submissions.collecting import File
from .submissions.owners import NOT_LISTED, Submission
from .words import key


@dataclass(frozen=True, eq=False)
class HandedIn:
    file: File
    inner_folders: tuple[str, ...]
    """Between the student's own folder and the file."""
    is_late: bool = False


@dataclass(eq=False)
class Student:
    name: str
    work: list[HandedIn] = field(default_factory=list)
    row: Row | None = None
    flag: str = ""
    """Why no row of the roster is theirs."""
    may_be_a_group: bool = False
    named_in: list[HandedIn] = field(default_factory=list)
    """Work that is another student's, but bears this one's name too."""
    results: list[Result] = field(default_factory=list)

    @property
    def group(self) -> str:
        return self.row.group if self.row else ""

    @property
    def is_late(self) -> bool:
        return any(result.is_late for result in self.results)

    @property
    def has_marks(self) -> bool:
        return any(result.is_marked for result in self.results)

    @property
    def max_score(self) -> float:
        return total(result.max_score for result in self.results)

    @property
    def score(self) -> float | None:
        """None while any of the work is ungraded, since part of a mark must not pass for the whole."""
        if any(result.has_ungraded for result in self.results):
            return None
        return total(result.score or 0 for result in self.results)


def enrol(downloads: list[list[Submission]], roster: Roster | None) -> list[Student]:
    students = _without_a_row(downloads)
    if roster:
        students += _of_roster(roster, [each for download in downloads for each in download if each.rows])
    for student in students:
        # Other files matter only where a student has handed in nothing else: then one explains the zero.
        student.work = [each for each in student.work if each.file.is_work] or student.work[-1:]
    _make_names_distinct(students)
    return sorted(students, key=lambda student: (student.name.casefold(), student.name))


def _handed_in(submission: Submission) -> list[HandedIn]:
    entry = submission.entry
    is_late = bool(entry.stamp and entry.stamp.is_late)
    return [HandedIn(file, file.parts[len(entry.path) : -1], is_late) for file in entry.files]


def _of_roster(roster: Roster, submissions: list[Submission]) -> list[Student]:
    students = {row: Student("", row=row) for row in roster.rows}
    for submission in submissions:
        work = _handed_in(submission)
        for row in submission.also_names:
            students[row].named_in += work
        for row in roster.team(submission.rows[0]):
            students[row].work += work
            students[row].may_be_a_group |= submission.may_be_a_groups
            if not row.group and not submission.may_be_a_groups:
                students[row].name = students[row].name or submission.name
    column = naming_column(roster, list(students.values()))
    for row, student in students.items():
        student.name = student.name or next(filter(str.strip, [row.names[column], *row.names, *row.cells]))
    return list(students.values())


def _without_a_row(downloads: list[list[Submission]]) -> list[Student]:
    """Work under one name is one student's, unless something shows that there are namesakes."""
    numbers: dict[str, set[str]] = defaultdict(set)
    for submission in (each for download in downloads for each in download):
        if submission.entry.stamp and submission.entry.stamp.number:
            numbers[submission.name].add(submission.entry.stamp.number)
    students: dict[object, Student] = {}
    for place, download in enumerate(downloads):
        folders = Counter(name for name, _ in {(each.name, each.entry.path[:-1]) for each in download})
        for submission in download:
            if submission.rows:
                continue
            name, entry = submission.name, submission.entry
            identity: object = name
            if entry.stamp and entry.stamp.number:
                if len(numbers[name]) > 1:
                    identity = name = f"{name} ({entry.stamp.number})"
            elif _is_unsure(submission, folders[name] > 1):
                name = "/".join((*entry.path[:-1], entry.label))
                identity = place, name
            students.setdefault(identity, Student(name, flag=submission.problem)).work += _handed_in(
                submission
            )
    return list(students.values())


def _is_unsure(submission: Submission, has_namesake: bool) -> bool:
    """Whether other work under the same name could be somebody else's."""
    if not submission.entry.path or submission.entry.stamp:
        return False
    return has_namesake or submission.is_nameless or submission.problem not in ("", NOT_LISTED)


def _make_names_distinct(students: list[Student]) -> None:
    """A namesake gets a value from their row that the others lack, or else a number."""
    namesakes = defaultdict(list)
    for student in students:
        namesakes[student.name].append(student)
    taken = set(namesakes)
    for name, sharing in namesakes.items():
        if len(sharing) == 1:
            continue
        values = {each: [each.row.number, *each.row.names, *each.row.cells] for each in sharing if each.row}
        uses = Counter(value for theirs in values.values() for value in set(theirs))
        if len(sharing) - len(values) == 1:
            sharing = list(values)  # The one with no row keeps the name of their file.
        for number, student in enumerate(sharing, 1):
            own = [
                value
                for value in values.get(student, ())
                if uses[value] == 1 and key(value) not in ("", key(name))
            ]
            student.name = f"{name} ({own[0].strip() if own else number})"
            while student.name in taken:
                student.name += "+"
            taken.add(student.name)


def naming_column(roster: Roster, students: list[Student]) -> int:
    """Which of `roster.naming_columns` the submissions are named from."""
    named = [(key(each.name), each.row.names) for each in students if each.row and each.work and each.name]
    places = range(len(roster.naming_columns))
    return max(places, key=lambda place: sum(key(names[place]) == name for name, names in named))
