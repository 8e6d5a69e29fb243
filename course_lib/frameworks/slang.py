"""Slang, through the toolkit's runner."""

from contextlib import ExitStack

from kernelgrad.slang import inspection

from .watching import Record


def problem(device: str) -> str | None:
    return inspection.problem(device)


def start(device: str) -> None:
    """Its compilers are programs, so there is nothing to start."""


def watch(stack: ExitStack, record: Record) -> None:
    def seen(launch: inspection.Launch) -> None:
        record(launch.kernel_name, launch.mode == "bwd", inspection.source(launch.module))

    stack.enter_context(inspection.always_checked())
    # A check has a reference, and can say more about a wrong gradient than the spot check can.
    stack.enter_context(inspection.without_spot_check())
    stack.enter_context(inspection.on_launch(seen))
