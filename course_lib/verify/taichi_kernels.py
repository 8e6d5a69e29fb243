"""What a check of Taichi code needs beyond Taichi's own interface."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

from ..frameworks import taichi
from .mistakes import WrongKind

Made = TypeVar("Made")


def once_per_taichi(make: Callable[..., Made]) -> Callable[..., Made]:
    """Cache a function that makes fields. Taichi never frees a field, until `ti.init()` frees them all.

    Args:
        make: A function whose arguments are positional and hashable.

    Returns:
        The same function, which runs once for each set of arguments until Taichi starts again.

    Example:
        >>> @once_per_taichi
        ... def numbers(n):
        ...     return ti.field(ti.f32, shape=n, needs_grad=True)
    """

    @cache
    def made(_program: Hashable, *arguments: Hashable) -> Made:
        return make(*arguments)

    return lambda *arguments: made(taichi.running_program(), *arguments)


def require_taichi_field(field: Any, expression: str, shape: tuple[int, ...]) -> None:
    """Raise `WrongKind` unless this is a field of numbers that has a gradient.

    Args:
        field: What the answer holds.
        expression: What the diagnosis calls it.
        shape: The shape that it must have.

    Example:
        >>> require_taichi_field(growth.rate, "growth.rate", ())
    """
    import taichi as ti

    if not isinstance(field, ti.ScalarField) or field.shape != shape:
        raise WrongKind(f"`{expression}` should be a field of numbers, with shape {shape}.")
    if not taichi.has_gradient(field):
        raise WrongKind(f"`{expression}` has no gradient. Make it with `needs_grad=True`.")
