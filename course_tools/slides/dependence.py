"""Which exercises each code cell rests on, found by following its names back through the cells before it."""

import re
import symtable
from collections.abc import Iterator
from typing import Any

from ..building.source import split_answer, tags


def exercises_behind(cells: list[Any]) -> list[set[str]]:
    exercises = {cell.metadata["exercise"] for cell in cells if "answer" in tags(cell)}
    behind_name: dict[str, set[str]] = {}
    found = []
    for cell in cells:
        source = split_answer(cell.source)[0] if cell.cell_type == "code" else ""
        bound, read = _names(source)
        behind = {exercise for name in read - bound for exercise in behind_name.get(name, ())}
        if "answer" in tags(cell):
            behind.add(cell.metadata["exercise"])
        if "passing_answer" in source:
            behind |= exercises & set(re.findall(r"""["']([\w-]+)(?=["'])""", source))
        if "solution-only" not in tags(cell):
            for name in bound:
                behind_name[name] = behind
        found.append(behind)
    return found


def _names(source: str) -> tuple[set[str], set[str]]:
    """The global names that a cell binds, and those that it reads."""
    if source.startswith("%%"):
        _magic, *words = source.split()
        return set(words[:1]), set()  # `%%slang NAME` binds NAME.
    without_magics = re.sub(r"(?m)^(\s*)[%!]\w.*", r"\1pass", source)
    try:
        table = symtable.symtable(without_magics, "cell", "exec")
    except SyntaxError:  # IPython takes more than Python does.
        return set(), set(re.findall(r"\w+", source))
    bound = {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}
    return bound, set(_globals_read(table))


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        yield from _globals_read(child)
