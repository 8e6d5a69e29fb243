"""From the results of a student's files to their rows in grades.csv: one for each lesson and each bad file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from .results import Result, total
from .students import Student


def rows_of(
    student: Student, results: list[Result], points: Mapping[str, Mapping[str, float]]
) -> list[Result]:
    """`points` has the lessons that are being graded."""
    by_lesson = defaultdict(list)
    for result in _without_repeats(results):
        by_lesson[result.lesson].append(replace(result, student=student.name, notes=list(result.notes)))
    loose = by_lesson.pop("", [])
    skipped = [lesson for lesson in points if lesson not in by_lesson]
    damaged = [result for result in loose if not result.is_foreign]
    if len(points) == 1 and skipped and damaged:  # It can be for no other lesson.
        loose.remove(damaged[0])
        by_lesson[skipped.pop()] = damaged[:1]
    others = sorted(by_lesson.keys() - points.keys())
    missing = (
        f"missing: only {', '.join(others)} was handed in" if others else "missing: nothing was handed in"
    )
    rows = []
    for lesson in points:
        # The best notebook counts. Dates would not do: downloading and unzipping reset them.
        ranked = sorted(
            by_lesson[lesson], key=lambda r: (r.is_copy, not r.marks, -(r.score or 0), r.is_late, r.file)
        )
        best, *rest = ranked or [Result(student.name, lesson, problem=missing)]
        if rivals := [f"{r.file} scored {r.score}" for r in rest if r.marks and not r.is_copy]:
            best.notes.append(f"duplicate notebooks: {best.file} counts as the best; {', '.join(rivals)}")
        if copies := [r.file for r in rest if r.is_copy]:
            best.notes.append(f"a copy of the course's solutions was not counted: {', '.join(copies)}")
        if student.group and ranked:
            best.notes.append(f"the work of the group {student.group}")
        forfeited = 0 if best.marks else total(points[lesson].values())
        rows.append(replace(best, lesson=lesson, forfeited=forfeited))
        # A damaged file keeps its row, but the lesson's points are counted once.
        loose += [replace(r, lesson="") for r in rest if not r.marks and not r.is_copy]
    if not rows and not loose:
        first = results[0] if results else Result("", "", problem=missing)
        loose = [replace(first, student=student.name, lesson="")]
    rows = sorted(rows + loose, key=lambda result: (result.lesson, result.file))
    return [replace(row, notes=[*row.notes, student.flag]) if student.flag else row for row in rows]


def _without_repeats(results: list[Result]) -> list[Result]:
    """The very same file, as in two downloads, is one piece of work. It is late only if it was never on time."""
    distinct: dict[tuple[str, bool], Result] = {}
    for result in sorted(results, key=lambda each: each.is_late):
        distinct.setdefault((result.digest or result.file, result.is_copy), result)
    return list(distinct.values())


def doubt_absences(students: list[Student]) -> list[Student]:
    """Marks each missing notebook that some work with no sure owner could be. The result is whose they are."""
    strays = [student for student in students if student.flag or student.may_be_a_group]
    lessons = {result.lesson for student in strays for result in student.results if result.file}
    in_doubt = []
    for student in students:
        if not student.row:
            continue
        for result in student.results:
            # A bad file has no lesson, and could be for any.
            could_be_theirs = bool(lessons & {result.lesson, ""}) if student.work else bool(strays)
            could_be_theirs |= bool(student.named_in)
            if result.lesson and not result.is_marked and could_be_theirs:
                result.is_in_doubt = True
                result.notes.append("left empty in the gradebook, while some work has no sure owner")
                in_doubt.append(student)
    return list(dict.fromkeys(in_doubt))
