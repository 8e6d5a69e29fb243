"""Which of the notebooks in tests/releases/ have code that no other test runs."""

from tests.support.course import RELEASES, released
from tests.support.jupyter import code_cells_of


def releases_of(lesson):
    return sorted(RELEASES.glob(f"*/{lesson}.ipynb"))


def releases_to_run(lesson):
    return _unlike([released(lesson, solved=True)], releases_of(lesson))


def releases_to_grade(lesson):
    """The first, so that each lesson meets the real grader, and any other that gives the grader new code."""
    first, later = releases_of(lesson)[:1], releases_of(lesson)[1:]
    return first + _unlike([*first, released(lesson, solved=True)], later, "setup", "answer", "check")


def _unlike(covered, paths, *roles):
    """The paths whose code, in the cells with these roles, is neither a covered notebook's nor an earlier path's."""

    def code_of(path):
        return [cell.source for cell in code_cells_of(path, *roles)]

    seen, found = [code_of(path) for path in covered], []
    for path in paths:
        if (code := code_of(path)) not in seen:
            seen.append(code)
            found.append(path)
    return found
