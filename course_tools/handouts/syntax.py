"""Small questions about a lesson's Python code, which are answered without running it."""

import ast
from pathlib import Path
from typing import NamedTuple

from course_lib.catalogue.folders import LessonError


class Code(NamedTuple):
    """A piece of code, and the file that it is in."""

    file: Path
    node: ast.AST


def parse(file: Path) -> ast.Module:
    """A file that does not exist counts as empty."""
    try:
        return ast.parse(file.read_bytes() if file.is_file() else "", file)
    except SyntaxError as error:
        raise LessonError(f"{file}, line {error.lineno}: {error.msg}") from None


def strings_in(tree: ast.AST) -> set[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def keys_in(tree: ast.AST) -> set[str]:
    """The strings that the code looks up, such as "x" in `arrays["x"]`."""
    lookups = (node for node in ast.walk(tree) if isinstance(node, ast.Subscript))
    return {key for lookup in lookups for key in strings_in(lookup.slice)}


def exported_names(module: ast.Module) -> set[str]:
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name("__all__")]) | ast.AnnAssign(ast.Name("__all__")):
                return strings_in(statement)
    return set()


def name_used_by(node: ast.AST) -> str:
    """For `load`, `checks.load` and the import of `load as read`, this is "load". For most nodes it is empty."""
    match node:
        case ast.Name(name, ast.Load()) | ast.Attribute(attr=name) | ast.alias(name, asname=str()):
            return name
    return ""
