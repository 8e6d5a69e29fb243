"""Trying LuisaCompute's compiler in a forked child, and reading what it said as it died."""

import ctypes
import gc
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

from . import without_colours

_PATIENCE_SECONDS = 120


def last_words(output: str) -> str:
    """The cause of a crash, without the backtrace or the harmless remark about a missing window."""
    output = re.split("stack backtrace:|note: run with", without_colours(output))[0]
    noise = re.compile(r"swapchain|\[0x[0-9a-f]+\]|^\s*$")
    lines = [line.strip() for line in output.splitlines() if not noise.search(line)]
    return "\n".join(lines[-6:])


def crash_of(build: Callable[[], Any]) -> str | None:
    """What a forked child said as it died, or None if `build` returned or raised as Python code should."""
    with tempfile.TemporaryFile("w+", buffering=1, errors="replace") as output:
        # A buffer that the child collected would wait forever for a thread that a fork does not copy.
        gc.freeze()
        # Python warns of forking with threads. The child only compiles, and is not waited for indefinitely.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child == 0:
            try:
                _build_quietly(build, output)
            finally:
                os._exit(0)
        gc.unfreeze()
        status = _wait_for(child)
        output.seek(0)
        return last_words(output.read()) if status else None


def _build_quietly(build: Callable[[], Any], output: Any) -> None:
    import faulthandler
    import resource

    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.stdout = sys.stderr = output
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    # Destructors would wait for threads that a fork does not copy. So skip them when the compiler calls
    # `exit`, as it does if clang fails, and leave while the result is still alive.
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
    _kept = build()
    os._exit(0)


def _wait_for(child: int) -> int:
    finished = 0
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            finished, status = os.waitpid(child, os.WNOHANG)
            if finished:
                return status
            time.sleep(0.01)
        raise RuntimeError(f"LuisaCompute's compiler gave no result in {_PATIENCE_SECONDS} s.")
    finally:
        if not finished:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
