"""The slangc that stays ready: it must do as the program does, and leave nothing behind."""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from kernelgrad.slang import resident, toolchain
from kernelgrad.slang.resident import run_slangc

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux has it")]

WAVE = """[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void wave(DiffTensorView x, DiffTensorView y) { y[0] = x[0] * sin(x[0]); }"""
FILL = "[AutoPyBindCUDA] [CUDAKernel] void fill(TensorView<float> x) { x[0] = VALUE; }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    if not toolchain.library_of(toolchain.slangc()):
        pytest.skip("this slangc is not a wheel's")
    (tmp_path / "fill.slang").write_text(FILL)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def compiles(value=1234):
    result = run_slangc(["fill.slang", "-target", "cuda", f"-DVALUE={value}"], Path.cwd())
    return result.returncode == 0 and f"{value}.0f" in result.stdout


def server():
    return psutil.Process(resident._server.process.pid)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stuck_job(meanwhile):
    """Compiles a macro of 2**50 terms, and calls `meanwhile` with the process that is expanding it."""
    assert compiles()
    wait_until(lambda: not server().children())
    doublings = "".join(f"#define A{k + 1} A{k} + A{k}\n" for k in range(50))
    Path("stuck.slang").write_text(f"#define A0 0\n{doublings}#if A50\n#endif\n")

    def watch():
        (worker,) = wait_until(server().children)
        try:
            wait_until(lambda: worker.cpu_times().user > 0.1)
            meanwhile(worker)
            wait_until(lambda: has_ended(worker))
        finally:
            if not has_ended(worker):
                worker.kill()

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            return run_slangc(["stuck.slang", "-target", "cuda"], Path.cwd())
        finally:
            watching.result()


@pytest.mark.parametrize(
    "text",
    [
        WAVE,
        "float f() { return undeclared; }",
        "import glsl;\n" + FILL.replace("VALUE", "vec2(1, 2).y"),
    ],
    ids=["kernels", "error", "glsl"],
)
def test_it_says_what_the_program_says(folder, text):
    (folder / "façade.slang").write_text(text, "utf-8")
    arguments = ["façade.slang", "-target", "cuda", "-ignore-capabilities"]
    got, right = run_slangc(arguments, folder), toolchain.run([toolchain.slangc(), *arguments], folder)
    assert (got.stdout, got.stderr) == (right.stdout, right.stderr)
    assert (got.returncode == 0) == (right.returncode == 0) == ("undeclared" not in text)


def test_threads_share_one_server_which_has_one_thread():
    assert compiles()
    before = server()
    socket.setdefaulttimeout(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(compiles, range(1000, 1006)))
    finally:
        socket.setdefaulttimeout(None)
    assert server() == before and before.num_threads() == 1  # or else forking would be unsafe
    wait_until(lambda: not before.children())


def test_an_interrupt_ends_the_job_and_spares_the_server():
    assert compiles()
    before = server()

    def interrupt(_):
        before.send_signal(signal.SIGINT)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        stuck_job(interrupt)
    assert compiles() and server() == before


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_job_that_dies_has_failed(how):
    assert stuck_job(lambda worker: worker.send_signal(getattr(signal, how))).returncode != 0
    assert compiles()


def test_a_server_that_was_killed_or_left_idle_is_replaced(monkeypatch, folder):
    assert compiles()
    first, old = server(), resident._server
    first.kill()
    wait_until(lambda: has_ended(first))
    assert old.run(["-v"], folder) is None
    with monkeypatch.context() as patch:
        patch.setattr(resident, "IDLE_SECONDS", 0.01)
        assert compiles()
    second = server()
    wait_until(lambda: has_ended(second))
    assert compiles() and len({first, second, server()}) == 3


def test_the_program_runs_where_the_server_cannot_start(monkeypatch, folder):
    (library := folder / "libslang-compiler.so").touch()
    monkeypatch.setattr(toolchain, "library_of", lambda _: library)
    assert compiles()
    assert (failed := resident._server).process.wait(60) == 1
    assert compiles() and resident._server is failed


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_only_linux_forks(monkeypatch, platform):
    slangc = toolchain.slangc()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert resident._server_for(slangc) is None


@pytest.mark.integration
def test_a_fork_has_its_own_server_and_each_ends_with_its_owner():
    script = """
import os, pathlib, sys
from kernelgrad.slang import resident

def report():
    assert resident.run_slangc(["-v"], pathlib.Path()).returncode == 0
    os.write(1, f"{resident._server.process.pid}\\n".encode())

report()
resident._starting.acquire()  # as another thread may have
if os.fork() == 0:
    report()
sys.stdin.read()
"""
    root = str(Path(resident.__file__).parents[2])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": root}, **pipes
    ) as parent:
        servers = []
        for _ in range(2):
            assert select.select([parent.stdout], [], [], 120)[0]
            servers.append(psutil.Process(int(parent.stdout.readline())))
        parent.kill()
        wait_until(lambda: has_ended(servers[0]))
        assert not has_ended(servers[1])
    wait_until(lambda: has_ended(servers[1]))
