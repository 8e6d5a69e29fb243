"""The files that a lesson's visible code names. A run does not see those that native code or a rare branch reads.

A file counts when reachable code imports it, or builds its whole path from `__file__` and then uses that path.
A name in a message, a pattern and a folder bring nothing.
"""

import ast
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from .path_values import JOINING, PathValues
from .reachable import ReachableCode
from .syntax import exported_names, name_used_by, parse

_READING_METHODS = {"read_text", "read_bytes", "open"}
_NOT_READING = re.compile(
    r"print|format|repr|append|add|exists|isfile|save\w*|Exercise|Mistake|expect|\w*Error"
)
_SLANG_SUFFIXES = (".slang", ".slangh", ".h")
_SLANG_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# As in `#include "parts/curve.h"` and `import parts.curve;`.
_SLANG_FILE = re.compile(r'(?:\bimport|include)\s*["<]([^">\n]+)')
_SLANG_MODULE = re.compile(r"(?:\bimport|include)\s+([\w.]+)\s*;")


def named_files(folder: Path, cells: Iterable[str], used_names: Collection[str] = ()) -> set[Path]:
    """Absolute paths of files that exist. Some may be outside the lesson's `folder`.

    `cells` are the sources of the given code cells, and `used_names` are further ways into the lesson's code.
    """
    code = ReachableCode(folder, cells, used_names)
    values = PathValues(code.nodes)
    texts = set()
    for file, node in code.nodes:
        if isinstance(node, ast.Call) and not values.is_own_call(node):
            for expression in _possibly_opened(node):
                texts |= values.of(file, expression)
    helpers = folder / "helpers.py"
    for name in exported_names(parse(helpers)).intersection(
        used_names
    ):  # It may be a path for students to open.
        texts |= values.of(helpers, ast.Name(name))
    found = {Path(os.path.normpath(text)) for text in texts if os.path.isabs(text) and os.path.isfile(text)}

    waiting = list(found)
    while waiting:
        imported = _slang_imports(waiting.pop(), folder) - found
        found |= imported
        waiting += imported
    return found | code.modules


def _possibly_opened(call: ast.Call) -> list[ast.expr]:
    called = name_used_by(call.func)
    if called in JOINING or _NOT_READING.fullmatch(called):
        return []
    if called in _READING_METHODS and isinstance(call.func, ast.Attribute):
        return [call.func.value, *call.args]
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _slang_imports(file: Path, folder: Path) -> set[Path]:
    if file.suffix not in _SLANG_SUFFIXES:
        return set()
    text = _SLANG_COMMENT.sub("", file.read_text("utf-8", "replace"))
    names = _SLANG_FILE.findall(text)
    modules = [module.replace(".", "/") for module in _SLANG_MODULE.findall(text)]
    for module in [*names, *modules]:
        names += [f"{module}.slang", f"{module.replace('_', '-')}.slang"]

    found = set()
    for name in names:
        for place in (file.parent, folder):
            if (place / name).is_file():
                found.add(Path(os.path.normpath(place / name)))
                break
    return found
