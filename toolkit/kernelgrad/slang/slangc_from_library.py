"""slangc, made from the compiler's shared library: slangpy's wheel has that, but not the program.

`toolchain.run` starts this file as a script, with the library and then slangc's arguments. In a process of its
own, the compiler can crash or be interrupted at no cost to a notebook. With `--serve` it works for `resident.py`.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import sys
from ctypes import c_char_p, c_int, c_void_p

# Without it nothing is written. It alone is exported under its C++ name, which Linux and macOS spell alike.
_ACT_AS_PROGRAM = "_Z28spSetCommandLineCompilerModePN5slang15ICompileRequestE"


@ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
def _report(message: bytes, _: int | None) -> None:
    sys.stderr.buffer.write(message)
    sys.stderr.buffer.flush()


class _Compiler:
    def __init__(self, library: str) -> None:
        self.slang = slang = ctypes.CDLL(library)
        slang.spCreateSession.restype = slang.spCreateCompileRequest.restype = c_void_p
        self.request = c_void_p(slang.spCreateCompileRequest(c_void_p(slang.spCreateSession(None))))
        slang.spSetDiagnosticCallback(self.request, _report, None)
        slang[_ACT_AS_PROGRAM](self.request)

    def compile(self, arguments: list[str]) -> bool:
        """Once in a process."""
        words = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
        parsed = self.slang.spProcessCommandLineArguments(self.request, words, c_int(len(words))) >= 0
        return parsed and self.slang.spCompile(self.request) >= 0


def _serve(library: str, idle_seconds: float) -> None:
    """Forks for each job, so that none pays for the compiler's start, and none can affect the next."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, _reap)  # not SIG_IGN, under which the jobs' CPU time is counted nowhere
    compiler = _Compiler(library)
    jobs = socket.socket(fileno=0)
    jobs.settimeout(idle_seconds)
    with contextlib.suppress(TimeoutError):
        while files := socket.recv_fds(jobs, 1, 3)[1]:
            if os.fork() == 0:
                try:
                    jobs.close()
                    _do_job(compiler, *files)
                finally:
                    os._exit(0)
            for file in files:
                os.close(file)


def _do_job(compiler: _Compiler, channel: int, stdout: int, stderr: int) -> None:
    """Reads the job from `channel`, and answers with its process id and then, unless it crashes, its status."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    with open(channel, closefd=False) as job:
        folder, *arguments = json.loads(job.readline())
    os.chdir(folder)
    os.write(channel, f"{os.getpid()}\n".encode())
    succeeded = compiler.compile(arguments)
    ctypes.CDLL(None).fflush(None)
    os.write(channel, b"0\n" if succeeded else b"1\n")


def _reap(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    if sys.argv[2] == "--serve":
        _serve(sys.argv[1], float(sys.argv[3]))
    else:
        sys.exit(0 if _Compiler(sys.argv[1]).compile(sys.argv[2:]) else 1)
