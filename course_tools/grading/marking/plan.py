"""Which of a notebook's cells to run, and in what order."""

import ast
import builtins
import re
import symtable
import warnings
from dataclasses import dataclass
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

from .notebook import OWN, Cell, Notebook, release
from .recognition import answer_name

_FILE_NAME = "submitted-cell"
warnings.filterwarnings("ignore", module=_FILE_NAME)  # A student's `"\d"` is no news to the instructor.


@dataclass(frozen=True)
class Plan:
    setup: tuple[Cell, ...]
    cells: tuple[Cell, ...]
    needed: frozenset[Cell]
    """The cells that an answer is seen to depend on."""
    homes: dict[str, list[Cell]]
    """For each exercise, the student's cells that try to answer it."""
    uses: dict[str, set[str]]
    """For each exercise, the global names that its answer may read."""
    helpers: dict[str, list[Cell]]
    """For each exercise, the other cells whose failure could break its answer."""
    defines: dict[Cell, set[str]]
    """The names that each cell binds other than by importing them."""


class _Names(NamedTuple):
    """A cell's global names."""

    binds: set[str]
    reads: set[str]
    defines: set[str]


def plan(notebook: Notebook) -> Plan:
    setup = tuple(cell for cell in release(notebook.lesson) if cell.role == "setup")
    given = set().union(*(_names(cell.source).binds for cell in setup))
    own, demos, starters = (
        [cell for cell in notebook.cells if cell.role == role] for role in (OWN, "demo", "answer")
    )
    names = {cell: _names(cell.source) for cell in notebook.cells}

    def providers(name: str, reader: Cell) -> list[Cell]:
        theirs = [cell for cell in starters + own if name in names[cell].binds]
        if name in given or name in names[reader].binds or any(c.number < reader.number for c in theirs):
            return theirs
        # Demonstrations reuse names, so take the one that the student would have run last.
        shown = [cell for cell in demos if name in names[cell].binds]
        return theirs + ([cell for cell in shown if cell.number < reader.number][-1:] or shown[:1])

    homes, uses, helpers, needed = {}, {}, {}, set()
    for each in notebook.exercises:
        name = answer_name(each)
        homes[each.id] = [c for c in own if name in names[c].defines or c.exercise == each.id] or [
            c for c in own if name in names[c].binds
        ]
        reached, waiting = set(), list(homes[each.id])
        while waiting:
            if (cell := waiting.pop()) not in reached:
                reached.add(cell)
                waiting += [found for name in names[cell].reads for found in providers(name, cell)]
        uses[each.id] = set().union(*(names[cell].reads for cell in reached))
        needed |= reached
        # A cell may also fill in something that the answer reads, or bring it with `import *`.
        shared = uses[each.id] - given - set(vars(builtins)) - set(map(answer_name, notebook.exercises))
        helpers[each.id] = [
            cell
            for cell in demos + own
            if cell not in homes[each.id]
            and (
                cell in reached
                or (cell.role == OWN and (names[cell].reads & shared or "import *" in cell.source))
            )
        ]
    # Given cells go first, so that wherever they stand they cannot replace the student's definitions.
    cells = [cell for cell in demos if cell in needed] + starters + own
    return Plan(
        setup, tuple(cells), frozenset(needed), homes, uses, helpers, {c: names[c].defines for c in cells}
    )


def syntax_fault(source: str) -> str:
    """What keeps a cell from compiling, with the line quoted. It is empty for a cell that compiles."""
    try:
        python = TransformerManager().transform_cell(source)
        compile(python, _FILE_NAME, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        # IPython drops a cell's leading blank lines.
        lines = source.split("\n")
        blank = next(place for place, line in enumerate(lines) if line.strip())
        number = min(blank + (error.lineno or 1), len(source.rstrip().split("\n")))
        return f"{error.msg}, in line {number} of the cell:\n    {lines[number - 1].strip()}"
    except (ValueError, RuntimeError, MemoryError):
        pass  # The kernel's own message says as much.
    return ""


def _names(source: str) -> _Names:
    if slang := re.match(r"\s*%%slang +(\w+)", source):
        return _Names({slang[1]}, set(), {slang[1]})
    try:
        python = TransformerManager().transform_cell(re.sub(r"\A\s*%%.*", "", source))
        top = symtable.symtable(python, _FILE_NAME, "exec")
    except (SyntaxError, ValueError, RuntimeError, MemoryError):
        # The cell will not run, but its error belongs with the exercise that it was meant for.
        meant = set(
            re.findall(r"\b(?:def|class|import|as) +(\w+)", source) + re.findall(r"(?m)^(\w+) *=", source)
        )
        return _Names(meant, set(), meant)
    defines = {each.get_name() for each in top.get_symbols() if each.is_assigned()}
    binds = defines | {each.get_name() for each in top.get_symbols() if each.is_imported()}
    reads, tables = set(), [top]
    while tables:
        table = tables.pop()
        reads |= {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
        tables += table.get_children()
    return _Names(binds, reads, defines)
