"""`course progress`: a learner's passes, read from the record beside their notebooks."""

from pathlib import Path

from course_lib.checking.feedback import CourseProgress
from course_lib.record.history import FILE_NAME, Record
from course_lib.record.standing import Standing, checkable_lessons


def progress_in(folder: Path) -> CourseProgress:
    history = Record(folder / FILE_NAME).read()
    standing = Standing(checkable_lessons().lessons, history.statuses)
    return CourseProgress(standing, history.problem)
