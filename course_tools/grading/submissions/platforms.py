"""Reads the names that learning platforms give to files, whose numbers and dates could pass for ids."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..results import BLACKBOARD, BRIGHTSPACE, CANVAS, MOODLE
from ..words import COUNTED

_MOODLE = re.compile(r"(.+?)_(\d+)_assignsubmission_")
_BLACKBOARD = re.compile(r"(.+?)_attempt_\d{4}(?:-\d\d){5}")
# The user's id and the assignment's, the name, and a date that ends in the year and the time.
_BRIGHTSPACE = re.compile(r"(\d+)-\d+ - (.+?) ?- [^-]*\b\d{4},? \d{3,4}\b")
_ANONYMOUS = re.compile(r"(late_)?(anon_[A-Za-z0-9]{5})_\d+_.", re.IGNORECASE)
# The user's id and the attachment's, after the name. It looks ahead, so that readings may overlap.
_CANVAS = re.compile(r"(?<=.)(?=_(late_)?([1-9]\d*)_([1-9]\d*)_.)", re.IGNORECASE)
# `hw_2026_10_alpha.ipynb` is not from a student called hw.
_TOPIC = re.compile(rf"({COUNTED})\d*", re.IGNORECASE)


@dataclass(frozen=True)
class Stamp:
    """What a platform wrote into a name."""

    name: str
    platform: str
    number: str = ""
    is_late: bool = False
    attachment: str = ""

    @property
    def is_blind(self) -> bool:
        return self.name == f"Participant {self.number}"

    @property
    def is_doubtful(self) -> bool:
        """`given_family_2026_10_x` has Canvas's form by chance. Canvas runs a student's names together."""
        return self.platform == CANVAS and not self.name.isalnum()


def read_stamp(
    name: str,
    is_folder: bool,
    siblings: Collection[str],
    is_known: Callable[[str], bool],
    is_canvas_id: Callable[[str], bool],
) -> Stamp | None:
    if match := _MOODLE.match(name):
        return Stamp(f"Participant {match[2]}" if match[1] == "Participant" else match[1], MOODLE, match[2])
    if match := _BLACKBOARD.match(name):
        return Stamp(_username(match[1], siblings, is_known), BLACKBOARD)
    if match := _BRIGHTSPACE.match(name):
        return Stamp(match[2], BRIGHTSPACE, match[1])
    if is_folder:
        return None
    if match := _ANONYMOUS.match(name):
        return Stamp(match[2], CANVAS, is_late=bool(match[1]))

    def likelihood(match: re.Match[str]) -> tuple[bool, bool, bool, int, int]:
        # A student's name or a file's may hold numbers too. Of them all, an attachment's id is the largest.
        is_named = is_known(name[: match.start()])
        return bool(match[1]), is_canvas_id(match[2]), is_named, int(match[3]), -match.start()

    match = max(_CANVAS.finditer(name), key=likelihood, default=None)
    if not match or (_TOPIC.fullmatch(name[: match.start()]) and not is_canvas_id(match[2])):
        return None
    return Stamp(name[: match.start()], CANVAS, match[2], bool(match[1]), match[3])


def _username(title_and_user: str, siblings: Collection[str], is_known: Callable[[str], bool]) -> str:
    """Both may hold `_`. The title is what every name starts with."""
    words = title_and_user.split("_")
    endings = ["_".join(words[start:]) for start in range(1, len(words))] or words
    if known := next(filter(is_known, endings), None):
        return known
    others = {match[1] for match in map(_BLACKBOARD.match, siblings) if match}
    if len(others) < 2:
        return words[-1]
    return title_and_user[os.path.commonprefix(list(others)).rfind("_") + 1 :]
