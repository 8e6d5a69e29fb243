"""Runs slangc without waiting for it to start, which takes it longer than a small module does.

A process of slangc_from_library.py stays ready, and forks for each job. Where that cannot be, slangc itself runs.
"""

import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import toolchain

IDLE_SECONDS = 600.0


class _Server:
    """It ends when `jobs` closes, and so with this process, however that ends."""

    def __init__(self, library: Path) -> None:
        self.fingerprint = toolchain.fingerprint(library)
        self.jobs, theirs = socket.socketpair()
        command = [*toolchain.from_library(library), "--serve", str(IDLE_SECONDS)]
        with theirs:
            self.process = subprocess.Popen(
                command, cwd="/", stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )

    def run(self, arguments: list[str], cwd: Path) -> subprocess.CompletedProcess[str] | None:
        """None if the server has ended, and did not take the job."""
        with contextlib.ExitStack() as stack:
            readers = stack.enter_context(ThreadPoolExecutor(2))
            ours, theirs = [], []
            for _ in range(3):  # for the job, its stdout and its stderr
                our_end, their_end = socket.socketpair()
                ours.append(stack.enter_context(our_end))
                theirs.append(stack.enter_context(their_end))
            for end in (*ours, *theirs):
                end.settimeout(None)  # whatever socket.setdefaulttimeout was told
            replies = stack.enter_context(ours[0].makefile())
            try:
                socket.send_fds(self.jobs, [b"."], [end.fileno() for end in theirs])
                for end in theirs:
                    end.close()
                ours[0].sendall(json.dumps([os.path.abspath(cwd), *arguments]).encode() + b"\n")
                worker = int(replies.readline())
            except (OSError, ValueError):
                return None
            try:
                stdout, stderr = readers.map(_read, ours[1:])
                return subprocess.CompletedProcess(arguments, int(replies.readline() or -1), stdout, stderr)
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(worker, signal.SIGKILL)
                raise


_server: _Server | None = None
_starting = threading.Lock()


def run_slangc(arguments: Sequence[str | Path], cwd: Path) -> subprocess.CompletedProcess[str]:
    slangc = toolchain.slangc()
    server = _server_for(slangc)
    result = server.run([str(argument) for argument in arguments], cwd) if server else None
    # Only the program loads Slang's GLSL module.
    if result is None or (result.returncode and "glsl" in result.stderr.lower()):
        return toolchain.run([slangc, *arguments], cwd)
    return result


def _server_for(slangc: Path) -> _Server | None:
    global _server
    # Windows cannot fork, and on macOS the system's libraries may not work after it.
    if sys.platform != "linux" or not (library := toolchain.library_of(slangc)):
        return None
    with _starting:
        # One that was left idle, or was killed, is replaced. One that ended with an error would do so again.
        if (
            not _server
            or _server.fingerprint != toolchain.fingerprint(library)
            or _server.process.poll() not in (None, 1)
        ):
            _stop()
            _server = _Server(library)
        return _server


def _read(end: socket.socket) -> str:
    with end.makefile(encoding="utf-8", errors="replace") as file:
        return file.read()


def _stop() -> None:
    global _server
    if _server:
        _server.jobs.close()
        _server.process.kill()
        _server.process.wait()
    _server = None


def _after_fork() -> None:
    """A child must not keep its parent's server alive, nor wait for a lock that a lost thread holds."""
    global _server, _starting
    if _server:
        _server.jobs.close()
    _server, _starting = None, threading.Lock()


if sys.platform == "linux":
    atexit.register(_stop)
    os.register_at_fork(after_in_child=_after_fork)
