"""The code that a lesson's checks, helpers and given cells can reach, whether or not a run goes there."""

import ast
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from course_lib.catalogue.folders import LessonError

from .private_files import PRIVATE_MODULES
from .syntax import Code, name_used_by, parse, strings_in


class ReachableCode:
    """A definition is reached once reachable code uses its name, in any of the lesson's files.

    The search starts from `EXERCISES`, from the sources of the code `cells`, and from the `used_names`.
    """

    def __init__(self, folder: Path, cells: Iterable[str], used_names: Iterable[str]) -> None:
        self.nodes: list[Code] = []
        self.modules: set[Path] = set()
        self._folder = folder
        self._used_names = {"EXERCISES", *used_names}
        self._unreached: list[Code] = []
        self._add_module(folder / "checks.py")
        self._add_module(folder / "helpers.py")
        for cell in cells:
            with contextlib.suppress(SyntaxError):  # A cell with a magic is not Python.
                self._reach(Code(folder / "lesson.py", ast.parse(cell)))
        while newly_used := [code for code in self._unreached if self._is_used(code.node)]:
            for code in newly_used:
                self._unreached.remove(code)
                self._reach(code)

    def _add_module(self, file: Path) -> None:
        if file in self.modules or not file.is_file():
            return
        self.modules.add(file)
        module = parse(file)
        self._refuse_private_imports(file, module)
        self._unreached += [Code(file, statement) for statement in module.body]

    def _is_used(self, statement: ast.AST) -> bool:
        match statement:
            case ast.If(test):
                return "__main__" not in strings_in(test)
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.Assign([ast.Name(name)])
                | ast.AnnAssign(ast.Name(name))
            ):
                # Python calls a method such as `__getitem__`, and PyTorch calls the other two.
                return name in self._used_names or name.endswith("__") or name in ("forward", "backward")
        return True

    def _reach(self, code: Code) -> None:
        file, tree = code
        if isinstance(tree, ast.ClassDef):  # Each method needs a user of its own.
            self._unreached += [Code(file, part) for part in ast.iter_child_nodes(tree)]
            return
        for node in ast.walk(tree):
            self.nodes.append(Code(file, node))
            self._used_names.add(name_used_by(node))
            for place in _imported_places(file, node):
                self._add_module(place.parent / f"{place.name}.py")
                self._add_module(place / "__init__.py")

    def _refuse_private_imports(self, file: Path, module: ast.Module) -> None:
        private = {self._folder / name for name in PRIVATE_MODULES}
        for node in ast.walk(module):
            if isinstance(node, ast.ImportFrom) and private.intersection(_imported_places(file, node)):
                raise LessonError(
                    f"{file}, line {node.lineno}: `{ast.unparse(node)}` needs a file that is never handed out."
                )


def _imported_places(file: Path, node: ast.AST) -> Iterator[Path]:
    """For `from .a import b`, these are `a` and `a/b` beside the file. Each may be a module or a package."""
    if not isinstance(node, ast.ImportFrom) or not 0 < node.level <= len(file.parents):
        return
    place = file.parents[node.level - 1]
    if node.module:
        for part in node.module.split("."):
            place /= part
            yield place
    for alias in node.names:
        yield place / alias.name
