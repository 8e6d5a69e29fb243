"""What differs between systems. The Wine, Windows and macOS runs include this file."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from course_lib import frameworks
from course_tools.workspace import trial_gradients
from kernelgrad.slang import toolchain
from tests.support.classroom import grade
from tests.support.course import released

WAVE = Path(trial_gradients.__file__).with_name("wave.slang")


@pytest.mark.parametrize(
    "named",
    ["cl.exe", "cl", "CL.EXE /nologo", r'"C:\Program Files\VC\cl.exe" -O2', r"C:\LLVM\bin\clang-cl.exe"],
)
def test_microsofts_compiler_is_passed_over(named, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    usual = toolchain.cxx()
    monkeypatch.setenv("CXX", named)
    assert toolchain.cxx() == usual


@pytest.mark.parametrize("named", ["absent-clang++", "/opt/cl/bin/g++", "/opt/opencl"])
def test_any_other_compiler_is_taken_at_its_word(named, monkeypatch):
    monkeypatch.setenv("CXX", named)
    with pytest.raises(toolchain.MissingTool, match="CXX is"):
        toolchain.cxx()


def test_only_mingw_links_statically():
    assert "-static" in toolchain.linker(["g++"], windows=True)
    assert "-static" not in toolchain.linker(["python", "-m", "ziglang", "c++"], windows=True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows always has the program")
def test_the_compilers_library_stands_in_for_the_program(tmp_path, monkeypatch):
    """slangtorch has both, so the two can be compared at one version."""
    program = toolchain.slangc()
    library = max(program.parent.glob("libslang-compiler.*"))
    (tmp_path / "slangpy").mkdir()
    (tmp_path / "slangpy" / library.name).symlink_to(library)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(toolchain, "_package", {"slangpy": tmp_path / "slangpy"}.get)
    assert toolchain.slangc() == tmp_path / "slangpy" / library.name

    (tmp_path / "façade.slang").write_text("float f() { return undeclared; }")
    for arguments in ([WAVE, "-target", "cuda"], ["façade.slang", "-target", "cuda"], ["-v"]):
        got, right = (toolchain.run([each, *arguments], tmp_path) for each in (toolchain.slangc(), program))
        assert (got.stdout, got.stderr, got.returncode == 0) == (
            right.stdout,
            right.stderr,
            right.returncode == 0,
        )


@pytest.mark.integration
@pytest.mark.parametrize("lesson", ["00_start_here"])
def test_a_notebook_is_graded_under_an_awkward_name(lesson, tmp_path):
    (folder := tmp_path / "Zoë Family" / "in").mkdir(parents=True)
    shutil.copy(released(lesson, solved=True), folder / "Łukasz 王.ipynb")
    (row,) = grade(folder.parent, "--timeout", "600")
    assert row["score"] == row["max_score"] != "0" and row["student"] == "Łukasz 王"


@pytest.mark.slow
@pytest.mark.skipif(bool(frameworks.problem("taichi")), reason="needs Taichi")
@pytest.mark.parametrize("code", ["import kernelgrad.tin", "import course_lib, taichi"])
def test_taichi_is_imported_without_a_warning_where_no_bytecode_was_installed(code, tmp_path):
    # Only Taichi is to be compiled afresh. Python 3.11 hides the warning unless it is asked for.
    prepare = f"import sys, torch; sys.pycache_prefix = {str(tmp_path)!r}"
    command = [sys.executable, "-W", "always:invalid escape sequence", "-c", f"{prepare}; {code}"]
    child = subprocess.run(command, capture_output=True, text=True)
    assert child.returncode == 0 and "escape sequence" not in child.stderr, child.stderr
