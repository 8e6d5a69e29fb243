"""Answers that a lesson's checks are tried on: mistakes with their diagnoses, and other right answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import dedent


@dataclass(frozen=True)
class Attempt:
    """An answer that `course build` tries a check on. `wrong` and `right` make one.

    Args:
        name: What a report calls it.
        says: A regular expression for the diagnosis, or None for an answer that must pass.
        edits: Changes to make in the cell, from old text to new.
        source: The whole cell. The default is the solved cell.

    Example:
        >>> Attempt("no seed", "has been left out", {"y_grad * ": ""}, source=None)
    """

    name: str
    says: str | None
    edits: Mapping[str, str]
    source: str | None

    def cell(self, solution: str) -> str:
        """The text to type into the answer cell, given the solved cell's text."""
        text = solution if self.source is None else dedent(self.source).strip()
        for old, new in self.edits.items():
            if old not in text:
                raise ValueError(f"The attempt {self.name!r} edits {old!r}, which is not in the answer.")
            text = text.replace(old, new)
        if text == solution:
            raise ValueError(f"The attempt {self.name!r} is the solution itself.")
        return text


def wrong(name: str, says: str, edits: Mapping[str, str] | None = None, source: str | None = None) -> Attempt:
    """Describe an answer that must fail.

    Args:
        name: What a report calls it.
        says: A regular expression that the diagnosis must match.
        edits: Changes to make in the cell, from old text to new.
        source: The whole cell. The default is the solved cell.

    Returns:
        An attempt, for `ANSWERS` in wrong_answers.py.

    Example:
        >>> wrong("ignores the upstream gradient", "has been left out", {"y_grad * ": ""})
    """
    return Attempt(name, says, edits or {}, source)


def right(name: str, edits: Mapping[str, str] | None = None, source: str | None = None) -> Attempt:
    """Describe another answer that must pass, hidden cases included.

    Args:
        name: What a report calls it.
        edits: Changes to make in the cell, from old text to new.
        source: The whole cell. The default is the solved cell.

    Returns:
        An attempt, for `ANSWERS` in wrong_answers.py.

    Example:
        >>> right("a power", {"x * x": "x**2"})
    """
    return Attempt(name, None, edits or {}, source)
