"""Where Triton's interpreter fails on code that its compiler accepts."""

import ast
import operator
from collections.abc import Callable
from typing import Any

_OPERATORS = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift",
    "lt", "le", "gt", "ge", "eq", "ne",
)  # fmt: skip


def repair(interpreter: Any) -> None:
    import triton

    if triton.__version__.startswith("3.6."):
        _fix_loop_bounds(interpreter)
    for name in _OPERATORS:
        _let_a_constant_come_first(f"__{name}__")
    # The interpreter copies its own names into each kernel's globals.
    interpreter._joined_masks = _joined_masks
    interpreter.FunctionRewriter.ast_transformer = _MasksByLane(interpreter.FunctionRewriter.ast_transformer)


def _fix_loop_bounds(interpreter: Any) -> None:
    """Triton 3.6, which PyTorch 2.11 requires, makes an integer of an argument in a way that NumPy 2.4 refuses."""
    patch = interpreter._patch_lang_tensor

    def patch_and_fix(tensor: Any, scope: Any) -> None:
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda scalar: int(scalar.handle.data.item()))

    interpreter._patch_lang_tensor = patch_and_fix


def _let_a_constant_come_first(method: str) -> None:
    """`SCALE * x`, for a `tl.constexpr`, would give a constant that holds a block."""
    import triton.language as tl

    original = getattr(tl.constexpr, method)

    def operate(constant: Any, other: Any) -> Any:
        if isinstance(other, tl.tensor):
            return getattr(operator, method)(constant.value, other)
        return original(constant, other)

    setattr(tl.constexpr, method, operate)


class _MasksByLane(ast.NodeTransformer):
    """Python's `and` would take a whole block for true, and so drop the first mask."""

    def __init__(self, tritons_own: ast.NodeTransformer) -> None:
        self._tritons_own = tritons_own

    def visit_Module(self, node: ast.Module) -> ast.AST:
        return self._tritons_own.visit(self.generic_visit(node))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        no_arguments = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        result, *others = node.values
        for other in others:
            arguments = [ast.Constant(isinstance(node.op, ast.And)), result, ast.Lambda(no_arguments, other)]
            result = ast.copy_location(ast.Call(ast.Name("_joined_masks", ast.Load()), arguments, []), node)
        return result


def _joined_masks(is_and: bool, first: Any, second: Callable[[], Any]) -> Any:
    import triton.language as tl

    if isinstance(first, tl.tensor):
        return first.logical_and(second()) if is_and else first.logical_or(second())
    return (first and second()) if is_and else (first or second())
