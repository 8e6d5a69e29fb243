"""The cells in which a student answered each exercise: for their page, and for JPlag or Dolos to compare."""

import re

from ..results import Answer
from .notebook import OWN, Notebook
from .plan import plan


def answers_in(notebook: Notebook) -> dict[str, list[Answer]]:
    """By exercise, with the student's other cells that it needs. Given cells and starters are left out."""
    if all(cell.role != OWN for cell in notebook.cells):
        return {}
    planned = plan(notebook)
    homes = {cell for cells in planned.homes.values() for cell in cells}
    found = {}
    for exercise, own in planned.homes.items():
        helpers = [cell for cell in planned.helpers[exercise] if cell.role == OWN and cell in planned.needed]
        cells = sorted({*own, *(set(helpers) - homes)}, key=lambda cell: cell.number)
        found[exercise] = [Answer(cell.number, cell.source) for cell in cells]
    return found


def answer_files(exercise: str, answers: list[Answer]) -> dict[str, bytes]:
    """A file for each language. A line of IPython's own becomes a comment, so that a parser accepts the rest."""
    sources: dict[str, list[str]] = {}
    for answer in answers:
        if answer.source.lstrip().startswith("%%slang"):
            name, source = f"{exercise}.slang", f"// {answer.source.lstrip()}"
        else:
            name, source = f"{exercise}.py", re.sub(r"(?m)^(?=[%!])", "# ", answer.source)
        sources.setdefault(name, []).append(source.rstrip() + "\n")
    return {name: "\n\n".join(texts).encode() for name, texts in sources.items()}
