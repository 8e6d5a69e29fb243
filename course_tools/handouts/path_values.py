"""Works out the paths that an expression can stand for, where they follow from literals and `__file__`."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

from .syntax import Code, name_used_by

# Calls whose result is their arguments, joined into a path.
JOINING = {"Path", "join", "str", "fspath", "abspath", "realpath"}
_MOST_COMBINATIONS = 1000


class PathValues:
    """A name can have any value that the code gives it: by assignment, in a loop, or as an argument."""

    def __init__(self, nodes: Sequence[Code]) -> None:
        self._modules = {"lesson", *(file.stem for file, _ in nodes)}
        self._functions = {
            node.name: (file, node) for file, node in nodes if isinstance(node, ast.FunctionDef)
        }
        self._given: dict[str, dict[Path, list[Code]]] = defaultdict(lambda: defaultdict(list))
        """For each name, and each file that has the name, the expressions that it is given."""
        self._in_progress: set[str] = set()
        for file, node in nodes:
            match node:
                case (
                    ast.Assign(targets=[ast.Name(name)], value=value)
                    | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
                    | ast.For(target=ast.Name(name), iter=value)
                    | ast.comprehension(target=ast.Name(name), iter=value)
                ):
                    self._given[name][file].append(Code(file, value))
                case ast.Call() if self.is_own_call(node):
                    home, function = self._functions[name_used_by(node.func)]
                    for name, value in _arguments(node, function).items():
                        self._given[name][home].append(Code(file, value))

    def is_own_call(self, call: ast.Call) -> bool:
        """Whether it calls a function of the lesson's, and not a library's of the same name."""
        if isinstance(call.func, ast.Attribute) and name_used_by(call.func.value) not in self._modules:
            return False
        return name_used_by(call.func) in self._functions

    def of(self, file: Path, node: ast.AST) -> set[str]:
        """The values of an expression in `file`. The set is empty where they cannot be worked out."""
        match node:
            case ast.Constant(str(text)):
                return {text}
            case ast.Name("__file__"):
                return {str(file)}
            case ast.Attribute(path, "parent"):
                return {os.path.dirname(text) for text in self.of(file, path)}
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(int(number))):
                return {os.path.normpath(text + "/.." * (number + 1)) for text in self.of(file, path)}
            case ast.Name(name) | ast.Attribute(attr=name):
                return self._of_name(file, name)
            case ast.BinOp(left, ast.Div(), right):
                return self._joined(file, [left, right])
            case ast.BinOp(left, ast.Add(), right):
                return {"".join(texts) for texts in self._combinations(file, [left, right])}
            case ast.JoinedStr(parts):
                return {"".join(texts) for texts in self._combinations(file, parts)}
            case ast.FormattedValue(value):
                return self.of(file, value)
            case ast.List(items) | ast.Tuple(items):
                return {text for item in items for text in self.of(file, item)}
            case ast.IfExp(_, one, other):
                return self.of(file, one) | self.of(file, other)
            case ast.Call():
                return self._of_call(file, node)
        return set()

    def _of_name(self, file: Path, name: str) -> set[str]:
        if name in self._in_progress:  # As in `path = path / "data"`.
            return set()
        by_file = self._given[name]
        # A name that this file never gives a value was imported.
        expressions = by_file.get(file) or [code for codes in by_file.values() for code in codes]
        self._in_progress.add(name)
        values = {text for code in expressions for text in self.of(code.file, code.node)}
        self._in_progress.remove(name)
        return values

    def _of_call(self, file: Path, call: ast.Call) -> set[str]:
        match call.func, call.args:
            case ast.Attribute(path, "resolve" | "absolute"), _:
                return self.of(file, path)
            case ast.Attribute(path, "with_name"), [name]:
                pairs = self._combinations(file, [path, name])
                return {os.path.join(os.path.dirname(text), last) for text, last in pairs}
            case ast.Attribute(path, "joinpath"), parts:
                return self._joined(file, [path, *parts])
            case function, [path] if name_used_by(function) == "dirname":
                return {os.path.dirname(text) for text in self.of(file, path)}
            case function, parts if parts and name_used_by(function) in JOINING:
                return self._joined(file, parts)
        return set()

    def _joined(self, file: Path, parts: Iterable[ast.AST]) -> set[str]:
        return {os.path.join(*texts) for texts in self._combinations(file, parts)}

    def _combinations(self, file: Path, parts: Iterable[ast.AST]) -> Iterator[tuple[str, ...]]:
        choices = [sorted(self.of(file, part)) for part in parts]
        return islice(product(*choices), _MOST_COMBINATIONS)


def _arguments(call: ast.Call, function: ast.FunctionDef) -> dict[str, ast.expr]:
    """What each parameter gets in this call, which may be its default."""
    names = [parameter.arg for parameter in function.args.args]
    defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    positional = dict(zip(names, call.args, strict=False))
    by_keyword = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return defaults | positional | by_keyword
