"""Tells whether Warp code uses a variable only linearly, so that backward can do without its value."""

import ast
from collections.abc import Collection
from dataclasses import dataclass

_COPYING_CALLS = ("vec", "atomic_add", "atomic_sub")  # the starts of their names

Assignment = ast.Assign | ast.AugAssign


def target(node: Assignment) -> ast.expr:
    return node.targets[0] if isinstance(node, ast.Assign) else node.target


@dataclass(frozen=True)
class Linearity:
    name: str  # a variable, or an element such as `y[i]`
    constants: Collection[str]  # the names of numbers that get no gradient

    def holds_in_statement(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.AugAssign):
            return self._holds(ast.BinOp(statement.target, statement.op, statement.value))
        # What the statement computes, or the condition that it tests.
        return self._holds(getattr(statement, "value", getattr(statement, "test", None)))

    def _holds(self, node: ast.AST | None) -> bool:
        if node is None or not self._is_in(node) or ast.unparse(node) == self.name:
            return True
        if isinstance(node, ast.BinOp):
            return self._adds_or_scales(node) and self._holds(node.left) and self._holds(node.right)
        if isinstance(node, ast.Call):
            only_copies = ast.unparse(node.func).split(".")[-1].startswith(_COPYING_CALLS)
            return only_copies and all(map(self._holds, node.args))
        if isinstance(node, ast.Subscript):
            return self._holds(node.value) and not self._is_in(node.slice)
        return isinstance(node, ast.UnaryOp) and self._holds(node.operand)

    def _adds_or_scales(self, node: ast.BinOp) -> bool:
        if isinstance(node.op, ast.Mult):
            return is_constant(node.left, self.constants) or is_constant(node.right, self.constants)
        if isinstance(node.op, ast.Div):
            return is_constant(node.right, self.constants)
        return isinstance(node.op, ast.Add | ast.Sub)

    def _is_in(self, node: ast.AST) -> bool:
        parts = [part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Subscript)]
        return any(ast.unparse(part) == self.name for part in parts)


def is_constant(node: ast.expr, constants: Collection[str]) -> bool:
    """Whether an expression is made only of numbers, the `constants` and the sizes of arrays."""
    if isinstance(node, ast.BinOp):
        return is_constant(node.left, constants) and is_constant(node.right, constants)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "float":
        return all(is_constant(argument, constants) for argument in node.args)
    if isinstance(node, ast.Subscript):
        return ast.unparse(node.value).endswith(".shape")
    return isinstance(node, ast.Constant) or ast.unparse(node) in constants
