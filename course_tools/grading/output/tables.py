"""grades.csv, exercises.csv and totals.csv."""

import csv
import io
import re

from ..results import Result, total
from ..students import Student

Table = list[list[object]]


def tables(students: list[Student]) -> dict[str, bytes]:
    results = [result for student in students for result in student.results]
    contents: dict[str, tuple[str, Table]] = {
        "grades.csv": (
            "student,lesson,score,max_score,status",
            [[r.student, r.lesson, r.score, r.max_score, r.status] for r in results],
        ),
        "exercises.csv": (
            "student,lesson,exercise,score,max_score,status,diagnosis,file",
            [row for result in results for row in _exercise_rows(result)],
        ),
        "totals.csv": (
            "student,score,max_score,late,roster",
            [[s.name, s.score, s.max_score, yes_or_no(s.is_late), s.flag] for s in students],
        ),
    }
    return {name: csv_bytes([[*header.split(",")], *rows]) for name, (header, rows) in contents.items()}


def _exercise_rows(result: Result) -> Table:
    start = [result.student, result.lesson]
    rows: Table = [
        [*start, mark.exercise, mark.score, mark.points, mark.outcome, mark.diagnosis, result.file]
        for mark in result.marks
    ]
    if result.adjustment:
        # The difference, so that a student's rows still add up to their score.
        difference = total([result.adjustment.score, -(result.exercises_score or 0)])
        rows.append(
            [*start, "", difference, 0, result.adjustment.words(result.exercises_score), "", result.file]
        )
    return rows


def csv_bytes(table: Table, bom: bool = True, escape: bool = True) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(as_text, row) if escape else row for row in table)
    text = buffer.getvalue()
    # Without a BOM, Excel misreads anything beyond ASCII.
    return text.encode("utf-8-sig" if bom and not text.isascii() else "utf-8", errors="replace")


def as_text(value: object) -> object:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    if not isinstance(value, str) or re.fullmatch(r"-[\d.,]*", value):
        return value  # Moodle's empty date and a negative mark must go back as they came.
    return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value


def yes_or_no(fact: bool) -> str:
    return "yes" if fact else "no"
