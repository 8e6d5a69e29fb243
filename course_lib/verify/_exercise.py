"""What an exercise is, and how its verification says no."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from kernelgrad.audit import Finding

from ..frameworks import NAMES


class Mistake(Exception):
    """The answer is wrong: what was `seen`, and where they are known, the `cause` and the `repair`.

    A class summary counts mistakes by `label`, which is the cause, or else what was seen. So a cause is a
    sentence that would be the same for everyone who made the mistake.
    """

    findings: Sequence[Finding] = ()
    compared: tuple[str, Tensor, Tensor] | None = None
    """For a picture: what was compared, the learner's result, and the right one."""

    def __init__(self, seen: str, cause: str = "", repair: str = "", *, label: str = "") -> None:
        super().__init__(f"{seen}\n\n{f'{cause} {repair}'.strip()}".strip())
        self.seen, self.cause, self.repair = seen, cause, repair
        self.label = label or cause or seen

    def because(self, cause: str, repair: str = "") -> "Mistake":
        """What was seen, with the cause that a further measurement has found."""
        explained = Mistake(self.seen, cause, repair)
        explained.compared = self.compared
        return explained


class WrongKind(Mistake):
    """The answer is not the sort of object that was asked for, so it could not be run."""


@dataclass(frozen=True, kw_only=True)
class Exercise:
    """One of a lesson's `EXERCISES`: how its answer is verified, what it is worth, and its hints."""

    id: str
    title: str
    answer: str
    """The expression that the lesson's check cell hands to `check`."""
    points: int
    verify: Callable[[Any], None]
    """Runs the answer, and raises `Mistake` if it is wrong."""
    hints: Sequence[str] = ()
    framework: str | None = None
    """The answer must run a kernel of this framework."""
    own_kernel: bool = True
    """False where the check supplies the kernel, and the answer only launches it."""

    def __post_init__(self) -> None:
        rules = {
            # nbformat limits a cell's id, which is made from this one, to 64 of these characters.
            "id": (_matches(r"[A-Za-z0-9][\w-]{0,56}", self.id), "up to 57 ASCII letters, digits, - and _"),
            "title": (isinstance(self.title, str), "text"),
            "answer": (
                _matches(r"[A-Za-z_].*", self.answer),
                'an expression in quotes, such as "Square.apply"',
            ),
            "points": (type(self.points) is int and self.points >= 0, "a whole number, 0 or more"),
            "verify": (callable(self.verify), "a function of the answer"),
            "hints": (isinstance(self.hints, tuple | list), "a list of sentences"),
            "framework": (self.framework in (None, *NAMES), f"None or one of {list(NAMES)}"),
        }
        for name, (is_kept, wanted) in rules.items():
            if not is_kept:
                raise ValueError(f"An exercise's `{name}` must be {wanted}, not {getattr(self, name)!r}.")


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None
