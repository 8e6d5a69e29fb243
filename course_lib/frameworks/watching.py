"""Sees which kernels an answer runs, and keeps a stray index from harming the notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from . import NAMES, module

Origin = Path | str
"""The Python file that defines a kernel, or the text of its Slang module."""
Record = Callable[[str, bool, Origin], None]
"""Takes a kernel's name, whether it ran backward, and its origin."""


@dataclass(frozen=True)
class LoggedLaunch:
    framework: str
    kernel: str
    backward: bool
    origin: Origin


_log: ContextVar[list[LoggedLaunch]] = ContextVar("launches")


def launches() -> list[LoggedLaunch]:
    """List the kernels that the running check has launched so far.

    Returns:
        The launches, oldest first. Each has `kernel`, a name, and `backward`, which is True or False.

    Example:
        >>> ran_backward = any(launch.backward for launch in launches())
    """
    return _log.get()


@contextmanager
def watch() -> Iterator[list[LoggedLaunch]]:
    log: list[LoggedLaunch] = []

    def record(framework: str, kernel: str, backward: bool, origin: Origin) -> None:
        log.append(LoggedLaunch(framework, kernel, backward, origin))

    with ExitStack() as stack:
        token = _log.set(log)
        stack.callback(_log.reset, token)
        stack.enter_context(_poisoned_empty_tensors())
        for framework in NAMES:
            # Slang's runner is our own. Another framework that is not imported has no kernels to launch.
            if framework == "slang" or sys.modules.get(framework) is not None:
                module(framework).watch(stack, partial(record, framework))
        yield log


def record_python_kernel(record: Record, function: Any, backward: bool, framework: str) -> bool:
    """Whether the launch was recorded. The framework's own copies and fills are not."""
    is_foreign = str(function.__module__).partition(".")[0] != framework
    if is_foreign:
        record(function.__name__, backward, Path(function.__code__.co_filename))
    return is_foreign


def replace_until_closed(stack: ExitStack, owner: object, name: str, replacement: object) -> None:
    """No framework has a public hook that sees every launch, so its innermost launch function is wrapped."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, replacement)


@contextmanager
def _poisoned_empty_tensors() -> Iterator[None]:
    """`torch.empty` gives NaN, so that relying on its contents fails every time rather than now and then."""
    was_on = torch.are_deterministic_algorithms_enabled()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    # The public switch also imports the compiler, which takes seconds.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=warned)
