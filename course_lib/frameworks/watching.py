"""Sees which kernels an answer runs, and what they do that only a GPU would punish."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any

import torch

from . import NAMES, memory, module


@dataclass(frozen=True)
class LoggedLaunch:
    framework: str
    kernel: str
    backward: bool
    origin: Path | str
    """The Python file that defines the kernel, or the text of its Slang module."""
    dim: tuple[int, ...] | None = None
    """The shape of a Warp launch."""
    is_in_backward_pass: bool = False
    """Whether it is an adjoint, or was launched while autograd or a tape ran backward."""

    @classmethod
    def of_function(cls, framework: str, function: Any, backward: bool = False) -> "LoggedLaunch":
        return cls(framework, function.__name__, backward, Path(function.__code__.co_filename))


@dataclass(frozen=True)
class Hazard:
    """A fault that need not show in the results, here. Its parts are those of a `Mistake`."""

    seen: str
    cause: str
    repair: str = ""


@dataclass
class Watch:
    """What was seen. Some of it is known only once the watch has ended."""

    skips: Callable[["Watch", LoggedLaunch], bool]
    """Whether to log a launch without running it."""
    launches: list[LoggedLaunch] = field(default_factory=list)
    races: list[Hazard] = field(default_factory=list)
    unset_reads: list[Hazard] = field(default_factory=list)
    """Uses of memory that nothing had been stored in. One is harmless if its value is dropped."""
    leftovers: list[Hazard] = field(default_factory=list)
    """Outputs that depend on what they held before the launch."""
    gpu_builds: list[Callable[[], Hazard | None]] = field(default_factory=list)
    """Each compiles a launch for a GPU, and gives the compiler's refusal."""
    latest_tape: list[Any] = field(default_factory=list)
    """The launches on the Warp tape that last ran backward."""
    has_run_backward: bool = False
    _is_in_backward: bool = False

    def run(self, launch: LoggedLaunch, start: Callable[[], Any]) -> Any:
        launch = replace(launch, is_in_backward_pass=launch.backward or self._is_in_backward)
        self.launches.append(launch)
        self.has_run_backward |= launch.backward
        with memory.uncounted():
            return None if self.skips(self, launch) else start()

    def run_backward_pass(self, start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """For a tape, or for autograd. Either can launch kernels that are not adjoints."""
        was_in_backward = self._is_in_backward
        self.has_run_backward = self._is_in_backward = True
        try:
            return start(*args, **kwargs)
        finally:
            self._is_in_backward = was_in_backward


running_watch: ContextVar[Watch] = ContextVar("running_watch")


def launches() -> list[LoggedLaunch]:
    """List the kernels that the running check has launched so far.

    Returns:
        The launches, oldest first. Each has `kernel`, a name, and `backward`, which is True or False.
        A Warp launch also has its `dim`.

    Example:
        >>> ran_backward = any(launch.backward for launch in launches())
    """
    return running_watch.get().launches


@contextmanager
def watch(skips: Callable[[Watch, LoggedLaunch], bool] = lambda seen, launch: False) -> Iterator[Watch]:
    seen = Watch(skips)
    with ExitStack() as stack:
        token = running_watch.set(seen)
        stack.callback(running_watch.reset, token)
        stack.enter_context(_poisoned_empty_tensors())
        for framework in NAMES:
            # Slang's runner is our own. Another framework that is not imported has no kernels to launch.
            if framework == "slang" or sys.modules.get(framework) is not None:
                module(framework).watch(stack, seen)
        yield seen


def is_built_into(framework: str, function: Any) -> bool:
    """Whether this is one of the framework's own kernels, such as a copy or a fill."""
    return str(function.__module__).partition(".")[0] == framework


def wrap_until_closed(stack: ExitStack, owner: object, name: str, around: Callable[..., Any]) -> None:
    """`around` gets the original as its first argument. No framework has public hooks for what we watch."""
    original = getattr(owner, name)

    @wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    stack.callback(setattr, owner, name, original)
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
