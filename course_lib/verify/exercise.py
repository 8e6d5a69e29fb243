"""What an exercise is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import isgeneratorfunction
from typing import Any

from ..frameworks import NAMES
from .steps import GRADIENT, VALUES, Stage, Staged


@dataclass(frozen=True, kw_only=True)
class Exercise:
    """One of a lesson's `EXERCISES`: how its answer is verified, what it is worth, and its hints.

    Args:
        id: A name that is unique in its lesson.
        title: What `progress` shows.
        answer: The expression that the lesson's check cell passes to `check`.
        points: What a right answer is worth.
        verify: Takes the answer, and raises `Mistake` if it is wrong. For partial credit, write it with
            `@staged`.
        hints: Sentences that `hint` gives out one at a time.
        framework: The answer must run a kernel of this framework.
        own_kernel: False where the lesson supplies the kernel, and the answer only launches it.
        from_kernels: With a `framework`, the stages whose results must come from kernels.
        by_hand: True if the answer must work out its derivative without autograd.
        zeroed_outputs: True if the exercise promises that a kernel's output starts as zeros.
        cpu_only: True if the answer need not work for tensors on another device.

    Example:
        >>> Exercise(id="cube", title="A cube", answer="Cube.apply", points=3, verify=verify_cube)
    """

    id: str
    title: str
    answer: str
    points: int
    verify: Callable[[Any], None]
    hints: Sequence[str] = ()
    framework: str | None = None
    own_kernel: bool = True
    from_kernels: Sequence[Stage] = (VALUES, GRADIENT)
    by_hand: bool = False
    zeroed_outputs: bool = False
    cpu_only: bool = False

    @property
    def has_stages(self) -> bool:
        """Whether `verify` is `@staged`. If not, an answer that fails it earns no partial credit."""
        return isinstance(self.verify, Staged)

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
            "from_kernels": (
                isinstance(self.from_kernels, tuple | list) and {*self.from_kernels} <= {VALUES, GRADIENT},
                "a list of VALUES, GRADIENT or both",
            ),
        }
        for name, (is_kept, wanted) in rules.items():
            if not is_kept:
                raise ValueError(f"An exercise's `{name}` must be {wanted}, not {getattr(self, name)!r}.")
        if isgeneratorfunction(self.verify):
            raise ValueError(f"The verification of {self.id!r} yields steps, so it needs `@staged` above it.")


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None
