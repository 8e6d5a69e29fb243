"""The files that a lesson's visible code would read on a path that no run took.

A file counts when code that the checks, helpers or cells can reach imports it, or builds its whole path from
`__file__` and then uses that path. A name in a message, a pattern and a folder bring nothing.
"""

import ast
import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path

from course_lib.catalogue.folders import LessonError

_PRIVATE_MODULES = {"lesson", "hidden_cases", "wrong_answers"}
_JOINING = {"Path", "join", "str", "fspath", "abspath", "realpath"}
_READING = {"read_text", "read_bytes", "open"}
_NOT_READING = re.compile(r"print|format|repr|append|add|exists|isfile|Exercise|Mistake|expect|\w*Error")
_MOST_VALUES = 1000

# Some code, and the file that it is in.
_Code = tuple[Path, ast.AST]


def named_files(folder: Path, cells: Iterable[str]) -> set[Path]:
    """Absolute paths of files that exist. Some may be outside the lesson's `folder`."""
    code, exported, modules = _reachable(folder, cells)
    paths = _Paths(code)
    texts = {text for file, node in code for used in paths.used_by(node) for text in paths.values(file, used)}
    texts |= {text for name in exported for text in paths.values(folder / "helpers.py", ast.Name(name))}
    found = {Path(os.path.normpath(text)) for text in texts if os.path.isabs(text) and os.path.isfile(text)}
    waiting = list(found)
    while waiting:
        imported = _slang_imports(waiting.pop(), folder) - found
        found |= imported
        waiting += imported
    return found | modules


def strings_in(file: Path) -> set[str]:
    nodes = ast.walk(_parsed(file)) if file.is_file() else ()
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise LessonError(f"{file}, line {error.lineno}: {error.msg}") from None


def _reachable(folder: Path, cells: Iterable[str]) -> tuple[list[_Code], set[str], set[Path]]:
    """Every node of the code that can be reached, the helpers' public names, and the modules."""
    waiting: list[_Code] = []
    for cell in cells:
        with contextlib.suppress(SyntaxError):  # a cell with a magic
            waiting.append((folder / "lesson.py", ast.parse(cell)))
    code: list[_Code] = []
    names = {"EXERCISES", "__all__"}
    exported: set[str] = set()
    unreached: list[tuple[Path, ast.stmt]] = []
    modules: set[Path] = set()
    new_modules = {file for file in (folder / "checks.py", folder / "helpers.py") if file.is_file()}
    while waiting or new_modules:
        for file in new_modules:
            for statement in _parsed(file).body:
                _refuse_private_imports(file, statement)
                unreached.append((file, statement))
                if file == folder / "helpers.py" and "__all__" in _defined_by(statement):
                    exported |= {
                        str(each.value) for each in ast.walk(statement) if isinstance(each, ast.Constant)
                    }
        modules |= new_modules
        nodes = [(file, node) for file, tree in waiting for node in ast.walk(tree)]
        code += nodes
        names |= exported | {name for _, node in nodes if (name := _name_used_by(node))}
        new_modules = {each for file, node in nodes for each in _imported_by(file, node)} - modules
        waiting = [each for each in unreached if _is_reached(each[1], names)]
        unreached = [each for each in unreached if not _is_reached(each[1], names)]
    return code, exported, modules


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign):
        return {target.id for target in statement.targets if isinstance(target, ast.Name)}
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return {statement.target.id}
    return set()


def _is_reached(statement: ast.stmt, names: set[str]) -> bool:
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return False
    defined = _defined_by(statement)
    return not defined or bool(defined & names)


def _name_used_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Load) else None
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.name if isinstance(node, ast.alias) and node.asname else None


def _refuse_private_imports(file: Path, statement: ast.stmt) -> None:
    for node in ast.walk(statement):
        if isinstance(node, ast.ImportFrom) and node.level:
            modules = node.module.split(".")[:1] if node.module else [alias.name for alias in node.names]
            if _PRIVATE_MODULES.intersection(modules):
                raise LessonError(
                    f"{file}, line {node.lineno}: `{ast.unparse(node)}` needs a file that is never handed out."
                )


def _imported_by(file: Path, node: ast.AST) -> Iterator[Path]:
    if not isinstance(node, ast.ImportFrom) or not 0 < node.level <= len(file.parents):
        return
    for alias in node.names:
        place = file.parents[node.level - 1]
        for part in [*(node.module.split(".") if node.module else ()), alias.name]:
            yield from filter(Path.is_file, (place / f"{part}.py", place / part / "__init__.py"))
            place /= part


def _slang_imports(file: Path, folder: Path) -> set[Path]:
    if file.suffix not in (".slang", ".slangh", ".h"):
        return set()
    text = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", file.read_text("utf-8", "replace"))
    names = set()
    for quoted, dotted in re.findall(r'(?:\bimport|include)\s*(?:["<]([^">\n]+)|\s([\w.]+)\s*;)', text):
        name = quoted or dotted.replace(".", "/")
        names |= {quoted, f"{name}.slang", f"{name.replace('_', '-')}.slang"}
    found = set()
    for name in names:
        places = (Path(os.path.normpath(place / name)) for place in (file.parent, folder))
        found.update([path for path in places if path.is_file()][:1])
    return found


class _Paths:
    """Works out the texts that an expression can have, where they follow from literals and `__file__`."""

    def __init__(self, code: list[_Code]) -> None:
        self._functions = {
            node.name: (file, node) for file, node in code if isinstance(node, ast.FunctionDef)
        }
        self._modules = {"lesson", *(file.stem for file, _ in code)}
        self._bound: dict[str, list[tuple[Path, _Code]]] = defaultdict(list)
        for file, node in code:
            for home, name, value in self._bindings(file, node):
                self._bound[name].append((home, (file, value)))

    def _bindings(self, file: Path, node: ast.AST) -> Iterator[tuple[Path, str, ast.AST]]:
        """For each name that the node gives a value: the file in which the name is used, it, and the value."""
        match node:
            case (
                ast.Assign(targets=[ast.Name(name)], value=value)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
                | ast.For(target=ast.Name(name), iter=value)
                | ast.comprehension(target=ast.Name(name), iter=value)
            ):
                yield file, name, value
            case ast.Call() if self._is_own(node):
                home, function = self._functions[_called(node)]
                names = [parameter.arg for parameter in function.args.args]
                passed = dict(zip(names, node.args, strict=False))
                passed |= {each.arg: each.value for each in node.keywords if each.arg}
                defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
                for name, value in (defaults | passed).items():
                    yield home, name, value

    def _is_own(self, call: ast.Call) -> bool:
        """Whether it calls a function of the lesson's, and not a library's of the same name."""
        if isinstance(call.func, ast.Attribute) and _name_used_by(call.func.value) not in self._modules:
            return False
        return _called(call) in self._functions

    def used_by(self, node: ast.AST) -> list[ast.expr]:
        """The expressions that this node may open, if they are paths."""
        if not isinstance(node, ast.Call):
            return []
        called = _called(node)
        if called in _JOINING or self._is_own(node) or _NOT_READING.fullmatch(called):
            return []
        if called in _READING and isinstance(node.func, ast.Attribute):
            return [node.func.value, *node.args]
        return [*node.args, *(each.value for each in node.keywords)]

    def values(self, file: Path, node: ast.AST, open_names: frozenset[str] = frozenset()) -> set[str]:
        def of(each: ast.AST) -> set[str]:
            return self.values(file, each, open_names)

        def combinations(parts: Iterable[ast.AST]) -> Iterator[tuple[str, ...]]:
            return islice(product(*map(of, parts)), _MOST_VALUES)

        match node:
            case ast.Constant(str(text)):
                return {text}
            case ast.Name("__file__"):
                return {str(file)}
            case ast.Attribute(value, "parent"):
                return set(map(os.path.dirname, of(value)))
            case ast.Subscript(ast.Attribute(value, "parents"), ast.Constant(int(steps))):
                return {os.path.normpath(os.path.join(text, *[".."] * (steps + 1))) for text in of(value)}
            case ast.Name(name) | ast.Attribute(attr=name) if name not in open_names:
                own = [code for home, code in self._bound[name] if home == file]
                codes = own or [code for _, code in self._bound[name]]
                return {text for code in codes for text in self.values(*code, open_names | {name})}
            case ast.BinOp(left, ast.Div(), right):
                return {os.path.join(*texts) for texts in combinations([left, right])}
            case ast.BinOp(left, ast.Add(), right):
                return set(map("".join, combinations([left, right])))
            case ast.JoinedStr(parts):
                return set(map("".join, combinations(parts)))
            case ast.FormattedValue(value) | ast.Call(ast.Attribute(value, "resolve" | "absolute")):
                return of(value)
            case ast.List(items) | ast.Tuple(items):
                return {text for item in items for text in of(item)}
            case ast.IfExp(_, one, other):
                return of(one) | of(other)
            case ast.Call(ast.Attribute(value, "with_name"), [last]):
                return {os.path.join(os.path.dirname(a), b) for a, b in combinations([value, last])}
            case ast.Call(ast.Attribute(value, "joinpath"), parts):
                return {os.path.join(*texts) for texts in combinations([value, *parts])}
            case ast.Call(args=[value]) if _called(node) == "dirname":
                return set(map(os.path.dirname, of(value)))
            case ast.Call(args=parts) if parts and _called(node) in _JOINING:
                return {os.path.join(*texts) for texts in combinations(parts)}
        return set()


def _called(call: ast.Call) -> str:
    return _name_used_by(call.func) or ""
