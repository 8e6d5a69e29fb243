"""The course's own lessons, whatever COURSE_PATH says."""

from pathlib import Path

from course_lib.catalogue.finding import own_lessons

LESSONS = own_lessons().lessons
RELEASES = Path(__file__).parents[1] / "releases"


def released(name, solved):
    return LESSONS[name].notebook(solved)
