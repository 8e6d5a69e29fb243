"""What learners saved from each release, in tests/releases/, still earns every point."""

import re

import nbformat
import pytest

from tests.support.classroom import grade, hand_in
from tests.support.course import LESSONS, RELEASES
from tests.support.jupyter import code_cells_of
from tests.support.stored import releases_to_grade


def test_no_released_lesson_or_attribute_is_lost():
    for path in RELEASES.glob("*/*.ipynb"):
        code = "\n".join(cell.source for cell in code_cells_of(path))
        used = set(re.findall(r"\blesson\.(\w+)", code)) - {"device", "has", "passing_answer"}
        assert used and used <= LESSONS[path.stem].helpers().keys(), path


@pytest.mark.integration
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, id=f"{path.parent.name}-{path.stem}", marks=pytest.mark.xdist_group(f"{path.stem}-marks")
        )
        for lesson in LESSONS
        for path in releases_to_grade(lesson)
    ],
)
def test_a_released_solution_gets_full_marks(path, tmp_path):
    cells = nbformat.read(path, as_version=4).cells
    points = str(sum(cell.metadata.nbgrader.get("points", 0) for cell in cells))
    hand_in(tmp_path, {"student.ipynb": path.read_bytes()})
    (row,) = grade(tmp_path)
    assert (row["lesson"], row["score"], row["max_score"]) == (path.stem, points, points), row["status"]
