"""Stored marks are used again only while all that the checks read is unchanged."""

import json

import numpy as np
import pytest

from tests.support.classroom import grade, hand_in, private_lesson, with_file

HIDDEN = """
import sys
from pathlib import Path

SHARED = Path(__file__).parents[1] / "shared"
sys.path.append(str(SHARED))
import common_cases

common_cases.AT_IMPORT = (SHARED / "early.txt").read_text()
HIDDEN = {"softplus-backward": common_cases.case}
"""
# No line of the lesson's own is running while this case reads its files.
COMMON = """
import os
from pathlib import Path

import numpy as np

from course_lib.verify import Mistake

SHARED = Path(__file__).parent


def case(answer):
    found = [AT_IMPORT, np.load(SHARED / "cases.npy").item(), np.memmap(SHARED / "raw.bin")[0]]
    found += [len(os.listdir(SHARED / "more")), int((SHARED / "optional.txt").exists())]
    if any(map(int, found)):
        raise Mistake("The data changed.")
"""


@pytest.mark.integration
def test_a_file_outside_the_lessons_folder_makes_marks_stale(tmp_path, capsys):
    lesson, shared = private_lesson(tmp_path / "exam"), tmp_path / "shared"
    (lesson / "hidden_cases.py").write_text(HIDDEN)
    (shared / "more").mkdir(parents=True)
    (shared / "early.txt").write_text("0")
    (shared / "common_cases.py").write_text(COMMON)
    (shared / "raw.bin").write_bytes(b"\0")
    np.save(shared / "cases.npy", 0)
    blank = (lesson / "lessons/exam.ipynb").read_bytes()
    hand_in(
        tmp_path, {"a/x.ipynb": blank.replace(b"raise NotImplementedError", b"return y_grad * x.sigmoid()")}
    )
    flags = with_file(tmp_path, "assignment", 'title = "Exam"\nlessons = ["exam"]')
    assert grade(tmp_path, *flags)[0]["score"] == "2"
    (record,) = (tmp_path / "out/.results").iterdir()
    watched = {path for path in json.loads(record.read_bytes())["reads"] if str(shared) in path}
    names = ("early.txt", "common_cases.py", "raw.bin", "cases.npy", "more/", "optional.txt")
    assert watched >= {f"{shared}/{name}" for name in names}

    (shared / "unread.txt").write_text("1")
    capsys.readouterr()
    assert grade(tmp_path, *flags)[0]["score"] == "2" and "not run again: 1" in capsys.readouterr().out
    np.save(shared / "cases.npy", 1)
    assert grade(tmp_path, *flags)[0]["score"] == "0"
    assert "fails a hidden case" in (tmp_path / "out/feedback/a.html").read_text("utf-8")
