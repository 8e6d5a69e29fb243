"""The runner under compilers other than the usual one, and built for other systems."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from kernelgrad import slang
from kernelgrad.slang import toolchain
from kernelgrad.slang.library import Checks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="starts from Linux")]

BLOCKS = Path(__file__).with_name("kernels") / "blocks.slang"
ZIG = [sys.executable, "-m", "ziglang", "c++"]
CLANG = shutil.which("clang++") or shutil.which("clang++-15")
needs_zig = pytest.mark.skipif(not find_spec("ziglang"), reason="needs ziglang")
needs_clang = pytest.mark.skipif(not CLANG, reason="needs Clang")


@pytest.mark.parametrize(
    "compiler",
    [pytest.param([CLANG], marks=needs_clang), pytest.param(ZIG, marks=needs_zig)],
    ids=["clang", "zig"],
)
def test_barriers_atomics_and_faults(monkeypatch, run, four_workers, compiler):
    monkeypatch.setattr(toolchain, "cxx", lambda: compiler)
    module = slang.loadModule(BLOCKS)
    x, bins = torch.randint(8, (300_001,), dtype=torch.int32), torch.zeros(8, dtype=torch.int32)
    run(module.histogram(x=x, bins=bins, sum=torch.zeros(1)), len(x))
    assert bins.tolist() == x.bincount().tolist()
    with pytest.raises(RuntimeError, match="thread 5 never reaches"):
        run(module.returns(x=torch.zeros(256), absent=5), 256)


class Linking(Exception):
    """The build stops here: before its first link for Windows, zig spends minutes on MinGW's libraries."""


@needs_zig
@pytest.mark.parametrize(
    ("target", "magic"),
    [("x86_64-windows-gnu", b"\x64\x86"), ("aarch64-macos", b"\xcf\xfa\xed\xfe")],
    ids=["windows", "macos"],
)
def test_barriers_and_the_race_check_compile_for(monkeypatch, target, magic):
    run = toolchain.run

    def until_linking(command, cwd):
        if "-shared" in command:
            raise Linking(*((cwd / word).read_bytes() for word in command if word.endswith(".o")))
        return run(command, cwd)

    monkeypatch.setattr(toolchain, "cxx", lambda: [*ZIG, "-target", target])
    monkeypatch.setattr(toolchain, "run", until_linking)
    with pytest.raises(Linking) as caught:
        slang.loadModule(BLOCKS, checkRaces=True)._library(Checks.RACES)
    module, runtime = caught.value.args
    assert module.startswith(magic) and runtime.startswith(magic) and b"launch_softmax_bwd_diff" in module
