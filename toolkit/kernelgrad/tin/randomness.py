"""Refuses to differentiate a kernel that calls `ti.random`, whose numbers no later launch can draw again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from taichi._lib import core
from taichi.lang.kernel_impl import Func, Kernel


@contextmanager
def refusing_random_kernels() -> Iterator[None]:
    """Watches launches, since a registered step may be a Python function that launches several kernels."""
    ensure_compiled = Kernel.ensure_compiled
    thread = threading.current_thread()

    def checked(kernel: Any, *args: Any) -> Any:
        key = ensure_compiled(kernel, *args)
        if threading.current_thread() is thread:
            # A kernel can be built again, after `ti.init()` for one, so the verdict belongs to the build.
            verdicts = vars(kernel).setdefault("_draws", {})
            build = (key, kernel.compiled_kernels[key])
            if build not in verdicts:
                verdicts[build] = _draws(kernel, lambda: ensure_compiled(kernel, *args))
            if verdicts[build]:
                raise RuntimeError(
                    f"The kernel `{kernel.func.__name__}` calls `ti.random`, itself or through a function, so "
                    "backward would draw other numbers than forward did. Draw the noise with PyTorch, and "
                    "pass it in through an input field."
                )
        return key

    with _replaced(Kernel, "ensure_compiled", checked):
        yield


def _draws(kernel: Any, translate: Callable[[], object]) -> bool:
    """A built kernel cannot be inspected, so its Python is translated once more, and the result dropped."""
    make_draw = core.make_rand_expr
    call = Func.__call__
    draws = []

    def noted(*args: Any) -> Any:
        draws.append(args)
        return make_draw(*args)

    @cache
    def untranslated(function: Any) -> Any:
        """Taichi translates a `ti.real_func` only once, where it inlines any other."""
        is_real = function.is_real_function
        return Func(function.func, function.classfunc, is_real_function=True) if is_real else function

    with (
        _replaced(core, "make_rand_expr", noted),
        _replaced(Func, "__call__", lambda function, *args, **kw: call(untranslated(function), *args, **kw)),
        _replaced(kernel, "compiled_kernels", {}),
    ):
        translate()
    return bool(draws)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
