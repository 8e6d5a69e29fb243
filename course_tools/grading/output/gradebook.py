"""gradebook.csv, in the form that the roster's platform imports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ..results import BRIGHTSPACE, CANVAS, Result, total
from ..roster.columns import MarksColumn
from ..roster.reading import Roster, Row
from ..roster.spreadsheet import read_number
from ..students import Student, naming_column
from ..words import key
from .tables import Table, as_text, csv_bytes, yes_or_no
from .uploads import Uploads, is_same_mark

# PHP's strtotime reads this. It has a time zone, since Moodle's may not be this machine's.
_MOODLE_TIME = "%d %B %Y %H:%M:%S %z"
_IDENTITY = {
    CANVAS: (
        *("Student", "LastName", "FirstName", "ID", "SIS User ID", "SIS Login ID", "Integration ID"),
        *("Root Account", "Section"),
    ),
    BRIGHTSPACE: ("OrgDefinedId", "Username", "Last Name", "First Name", "Email"),
}


def plain_gradebook(students: list[Student], roster: Roster | None, lessons: Sequence[str]) -> bytes:
    header = roster.header if roster else ["student"]
    name_at = roster.naming_columns[naming_column(roster, students)][0] if roster else 0
    places = {row: place for place, row in enumerate(roster.rows if roster else ())}
    table: Table = [[*header, *lessons, "total", "late"]]
    for student in sorted(students, key=lambda each: places[each.row] if each.row else len(places)):
        if student.row:
            cells = student.row.cells
        else:
            cells = [student.name if at == name_at else "" for at in range(len(header))]
        scores = {result.lesson: _unless_in_doubt(result) for result in student.results}
        marks = [*(scores[lesson] for lesson in lessons), _settled_score(student)]
        table.append([*cells, *marks, yes_or_no(student.is_late)])
    return csv_bytes(table)


def _unless_in_doubt(result: Result) -> float | None:
    return None if result.is_in_doubt else result.score


def _settled_score(student: Student) -> float | None:
    return None if any(result.is_in_doubt for result in student.results) else student.score


@dataclass
class PlatformGradebook:
    """Other assignments' columns are left out, so that an upload cannot undo their later changes."""

    roster: Roster
    column: MarksColumn
    uploads: Uploads
    kept: list[str] = field(default_factory=list)
    """Each student whose mark on the platform is not ours, with both marks."""
    lowered: list[str] = field(default_factory=list)
    """Each student whose mark on the platform is ours and now falls, with both marks."""
    redated: list[str] = field(default_factory=list)
    """Those whose mark has changed since one that this Moodle worksheet does not show."""

    def filled(self, students: list[Student]) -> bytes:
        by_row = {student.row: student for student in students if student.row}
        # A column has one maximum for everybody, though an earlier release's notebook has fewer points.
        points = max(student.max_score for student in students)
        grades = [
            self._grade(by_row[row], row, maximum or points)
            for row, maximum in zip(self.roster.rows, self.column.maxima, strict=True)
        ]
        if self.roster.platform == CANVAS:
            return csv_bytes(self._canvas([grade for grade, _ in grades], points), bom=False)
        if self.roster.platform == BRIGHTSPACE:
            return csv_bytes(self._brightspace([grade for grade, _ in grades], points), bom=False)
        self.redated = [
            by_row[row].name for row, (_, time) in zip(self.roster.rows, grades, strict=True) if time
        ]
        return csv_bytes(self._moodle(grades), bom=False, escape=False)

    def _grade(self, student: Student, row: Row, maximum: float) -> tuple[object, datetime | None]:
        """What goes in the cell and, if it replaces a mark of ours that the roster does not show, since when."""
        shown = "" if self.column.at is None else row.cells[self.column.at].strip()
        score = _settled_score(student)
        if score is None or not student.max_score:
            return shown, None
        mark = min(total([score / student.max_score * maximum]), maximum)
        cell = f"{self.roster.platform}/{key(self.column.title)}/{self._identity(row)}"
        # A mark of ours stays too if its work is in a download that this run was not given.
        may_replace = self.uploads.may_replace(cell, shown, mark) and student.has_marks
        if shown not in ("", "-") and not may_replace:
            if not is_same_mark(shown, mark):
                self.kept.append(f"{student.name} keeps {shown}, where this run gives {mark}")
            return shown, None
        if may_replace and read_number(shown) > mark and not is_same_mark(shown, mark):
            self.lowered.append(f"{student.name} goes from {shown} to {mark}")
        unseen = self.uploads.add(cell, shown, mark)
        return mark, unseen[-1].time if len(unseen) > 1 else None

    def _identity(self, row: Row) -> str:
        """The same in every export, and when a column such as `Alias` is added to one."""
        if row.number or self.roster.platform != BRIGHTSPACE:
            return row.number or row.names[0]
        return next(filter(None, (row.cells[at] for at in self._identity_columns())), row.names[0])

    def _identity_columns(self) -> list[int]:
        """In the order that the importers want, and without any column that was added by hand."""
        places = map(self.roster.column, _IDENTITY[self.roster.platform])
        return [at for at in places if at is not None]

    def _canvas(self, grades: list[object], points: float) -> Table:
        roster, at, identity = self.roster, self.column.at, self._identity_columns()
        heading = self.column.title if at is None else roster.header[at]
        table: Table = [[*(roster.header[each] for each in identity), heading]]
        if at is None or roster.points_possible:
            stated = points if at is None else roster.points_possible[at]
            table.append(["    Points Possible", *[""] * (len(identity) - 1), stated])
        for row, grade in zip(roster.rows, grades, strict=True):
            table.append([*(row.cells[each] for each in identity), grade])
        return table

    def _brightspace(self, grades: list[object], points: float) -> Table:
        roster, at, identity = self.roster, self.column.at, self._identity_columns()
        heading = (
            f"{self.column.title} Points Grade <Numeric MaxPoints:{points}>"
            if at is None
            else roster.header[at]
        )
        table: Table = [[*(roster.header[each] for each in identity), heading, "End-of-Line Indicator"]]
        for row, grade in zip(roster.rows, grades, strict=True):
            table.append([*(row.cells[each] for each in identity), grade, "#"])
        return table

    def _moodle(self, grades: list[tuple[object, datetime | None]]) -> Table:
        roster = self.roster
        # Moodle imports its feedback column too, so that must go back as it came.
        feedback, modified = roster.column("Feedback comments"), roster.column("Last modified (grade)")
        table: Table = [list(map(as_text, roster.header))]
        for row, (grade, time) in zip(roster.rows, grades, strict=True):
            cells = {at: cell if at == feedback else as_text(cell) for at, cell in enumerate(row.cells)}
            changes = {self.column.at: as_text(grade)}
            if time:  # Moodle skips a row that is older than the grade which it holds.
                changes[modified] = time.strftime(_MOODLE_TIME)
            table.append([changes.get(at, cell) for at, cell in cells.items()])
        return table
