"""LuisaCompute aborts when it is unhappy, so whatever starts it here does so in a child process."""

import os
import subprocess
import sys
import textwrap

import pytest

from course_lib.frameworks import luisa as setup

needs_luisa = pytest.mark.skipif(setup.problem() is not None, reason=setup.problem() or "")


@pytest.fixture
def complete(monkeypatch, tmp_path):
    """A machine that seems to have everything."""
    monkeypatch.setattr(setup.platform, "system", lambda: "Linux")
    monkeypatch.setattr(setup.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(setup, "find_spec", lambda name: object())
    monkeypatch.setattr(setup, "_LIBRARIES", {})
    monkeypatch.delitem(sys.modules, "luisa", raising=False)
    for variable, (name, _, package) in setup._TOOLS.items():
        (tmp_path / name).touch()
        monkeypatch.setitem(setup._TOOLS, variable, (name, str(tmp_path / name), package))
        monkeypatch.delenv(variable, raising=False)
    return tmp_path


def test_debians_tools_are_found_without_importing_luisa(complete):
    assert setup.problem() is None
    assert "luisa" not in sys.modules


def test_everything_missing_is_named_at_once(complete, monkeypatch):
    monkeypatch.setattr(setup, "find_spec", lambda name: None)
    monkeypatch.setattr(setup, "_LIBRARIES", {str(complete / "libvulkan.so.1"): "libvulkan1"})
    (complete / "clang++").unlink()
    (complete / "libLLVM").unlink()
    assert "pip install luisa-python" in setup.problem()
    assert "`sudo apt-get install libvulkan1 clang-15 libllvm15`" in setup.problem()
    with pytest.raises(RuntimeError, match="apt-get"):
        setup.start("cpu")


def test_a_variable_overrules_debians_place(complete, monkeypatch):
    (complete / "clang++").rename(complete / "mine")
    monkeypatch.setenv("LUISA_CLANG_PATH", str(complete / "mine"))
    assert setup.problem() is None
    monkeypatch.setenv("LUISA_LLVM_PATH", str(complete))
    assert "LUISA_LLVM_PATH" in setup.problem() and "not a file" in setup.problem()


def test_another_platform_is_told_so(complete, monkeypatch):
    monkeypatch.setattr(setup.platform, "system", lambda: "Darwin")
    assert "only on x86-64 Linux" in setup.problem()


@pytest.mark.parametrize(
    ("trial", "patience", "words"),
    [
        ("import os; print('no device', flush=True); os._exit(134)", 60, "status 134.\nno device"),
        ("import time; time.sleep(60)", 0.2, "no result"),
    ],
)
def test_a_failed_trial_raises_and_changes_nothing(complete, monkeypatch, trial, patience, words):
    (complete / "trial.py").write_text(trial)
    monkeypatch.setattr(setup, "_PROBE", complete / "trial.py")
    monkeypatch.setattr(setup, "_PATIENCE_SECONDS", patience)
    with pytest.raises(RuntimeError, match=words):
        setup.start("cpu")
    assert "luisa" not in sys.modules and "LUISA_CLANG_PATH" not in os.environ


@needs_luisa
@pytest.mark.integration
def test_the_real_thing_survives_a_bad_library_and_a_bad_kernel(tmp_path):
    (tmp_path / "libLLVM.so").write_text("not a library")
    script = """
        import gc
        import os
        from course_lib.frameworks.watching import watch
        from unittest.mock import patch

        import pytest
        import torch

        from course_lib.frameworks import luisa as setup

        with patch.dict(os.environ, LUISA_LLVM_PATH=os.path.abspath("libLLVM.so")):
            with pytest.raises(RuntimeError, match="trial kernel ended"):
                setup.start("cpu")
        setup.start("cpu")
        with patch.object(setup, "_probe", None):
            setup.start("cpu")

        import luisa
        from luisa.autodiff import autodiff, grad

        @luisa.func
        def unmarked(xs, out):
            x = xs.read(0)
            with autodiff():
                out.write(0, grad(x))

        from course_tools.workspace.trial_gradients import wave_gradient
        x = torch.linspace(-2, 3, 5)
        with pytest.raises(RuntimeError, match="crashed on `unmarked`"):
            unmarked(luisa.buffer(x.numpy()), luisa.buffer(x.numpy()), dispatch_size=1)
        # Garbage that holds a buffer is there when the next kernel is tried, and the child collects.
        gc.disable()
        os.register_at_fork(after_in_child=gc.collect)
        cycle = [luisa.buffer(x.numpy())]
        cycle.append(cycle)
        del cycle
        with watch() as seen:
            torch.testing.assert_close(wave_gradient("luisa", x)[1], x.sin() + x * x.cos())
        wave_gradient("luisa", x)
        assert [launch.kernel for launch in seen.launches] == ["_wave"]
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    child = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr
