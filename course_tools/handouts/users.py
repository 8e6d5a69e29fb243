"""Which names in a lesson's code are there for students, and which the hidden cases use."""

import ast
import re
from pathlib import Path

from ..building.notebooks import NOT_FOR_LEARNERS
from ..building.source import read_cells, tags
from .syntax import exported_names, name_used_by, parse, strings_in


def names_for_students(folder: Path, notebook_text: str) -> set[str]:
    """What the notebook or a hint tells them of, and every helper but those that only the instructor's cells use."""
    hints = "\n".join(strings_in(parse(folder / "checks.py")))
    told = _attributes_in(notebook_text) | _attributes_in(hints)
    private_cells = [
        cell.source for cell in read_cells(folder / "lesson.py") if tags(cell) & NOT_FOR_LEARNERS
    ]
    return told | (exported_names(parse(folder / "helpers.py")) - _attributes_in("\n".join(private_cells)))


def names_for_hidden_cases(folder: Path) -> set[str]:
    return {name_used_by(node) for node in ast.walk(parse(folder / "hidden_cases.py"))}


def _attributes_in(text: str) -> set[str]:
    """Such as "tangent", in code or prose that says `lesson.tangent()`."""
    return set(re.findall(r"\.(\w+)", text))
