"""Slang, through the toolkit's runner. While it is watched, every launch has its index and race checks."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from kernelgrad.slang import inspection

from .watching import LoggedLaunch, Watch, wrap_until_closed


def problem(device: str) -> str | None:
    return inspection.problem(device)


def start(device: str) -> None:
    """Its compilers are programs, so there is nothing to start."""


def watch(stack: ExitStack, seen: Watch) -> None:
    def launch_raw(run: Callable[..., None], launch: inspection.Launch, *args: Any, **kwargs: Any) -> None:
        text = inspection.source(launch.module)
        logged = LoggedLaunch("slang", launch.kernel_name, launch.mode == "bwd", text)
        seen.run(logged, lambda: run(launch, *args, **kwargs))

    stack.enter_context(inspection.race_check())
    # A check has a reference, and can say more about a wrong gradient than the spot check can.
    stack.enter_context(inspection.without_spot_check())
    wrap_until_closed(stack, inspection.Launch, "launchRaw", launch_raw)
