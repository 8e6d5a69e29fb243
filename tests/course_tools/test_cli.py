import os
import shutil
import subprocess
import sys

import pytest

from course_lib import frameworks
from course_lib.catalogue.finding import CHECKOUT
from course_lib.record.history import FILE_NAME
from course_tools.cli import main
from tests.support.course import LESSONS, released


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=900)


@pytest.mark.parametrize("solved", [False, True])
def test_init_copies_and_never_overwrites(tmp_path, solved):
    folder = tmp_path / "my lessons" / "é"
    command = ["init", str(folder), "--solutions"] if solved else ["init", str(folder)]
    assert main(command) == 0
    first, second, *_ = notebooks = sorted(folder.iterdir())
    assert [path.read_bytes() for path in notebooks] == [
        released(name, solved).read_bytes() for name in LESSONS
    ]
    first.write_text("my work")
    second.unlink()
    assert main(command) == 0
    assert first.read_text() == "my work" and sorted(folder.iterdir()) == notebooks


def test_bad_requests_name_their_cause(tmp_path, capsys):
    (tmp_path / "file").write_text("kept")
    for command, message in [
        (["init", str(tmp_path / "file")], "is a file"),
        (["lab", str(CHECKOUT / "lessons")], "Work in another folder"),
        (["build", "04_autograd"], "Did you mean '04_autograd_functions'?"),
    ]:
        assert main(command) == 1
        assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_lesson_does_not_wait_for_nbformat_or_the_commands(tmp_path):
    name = "01_forward_and_reverse"
    shutil.copy(released(name, solved=False), tmp_path)
    (tmp_path / FILE_NAME).touch()  # With a record, `lesson` reads the learner's copy too.
    script = f"""
import os, sys
os.chdir({str(tmp_path)!r})
from course_lib import check, hint, lesson, progress
lesson({name!r}); check("fewest-passes", 0); hint("fewest-passes"); progress()
assert not {{"nbformat", "chardet", "course_tools"}} & set(sys.modules)
import course_tools.grading.marking.examiner  # This one runs in each student's kernel.
assert not {{"nbformat", "chardet"}} & set(sys.modules)
"""
    child = python("-c", script, COURSE_PROGRESS="on")
    assert child.returncode == 0 and (tmp_path / FILE_NAME).read_text(), child.stderr


@pytest.mark.slow
def test_importing_and_help_load_no_framework():
    script = (
        "import sys, course_lib, course_tools.cli; course_tools.cli._parser().format_help();"
        "assert 'torch' not in sys.modules;"
        "from course_lib import audit, check, hint, lesson, progress, slang; progress();"
        "assert not {'warp', 'taichi', 'slangtorch', 'luisa', 'triton', 'slangpy'} & set(sys.modules)"
    )
    child = python("-c", script)
    assert child.returncode == 0, child.stderr


@pytest.mark.integration
def test_doctor_reports_each_framework_and_what_to_do(tmp_path, monkeypatch, capsys):
    (tmp_path / "taichi.py").write_text("import os; os.abort()")  # a broken install
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("SLANGC_PATH", "/no/slangc")
    monkeypatch.setattr(frameworks, "NAMES", {name: frameworks.NAMES[name] for name in ("taichi", "slang")})
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    rows = {line.split()[0]: line for line in report.splitlines() if line[:1].strip()}
    assert "FAILED" in rows["Taichi"] and "exit status" in rows["Taichi"] and "08_tin_layers" in report
    assert "FAILED" in rows["Slang"] and "Correct it or unset it" in rows["Slang"]


@pytest.mark.integration
def test_doctor_passes_whatever_is_installed():
    child = python("-m", "course_tools.cli", "doctor")
    installed = [framework for framework in frameworks.NAMES if not frameworks.problem(framework)]
    assert child.stdout.count("the gradient matches float64 PyTorch") == len(installed), child.stdout
    assert (child.returncode == 0) == (set(frameworks.NAMES) - frameworks.OPTIONAL <= set(installed))


@pytest.mark.integration
@pytest.mark.parametrize("lesson", ["00_start_here"])
def test_warming_fills_the_compilers_caches(lesson, tmp_path):
    caches = {
        name: tmp_path / name
        for name in ("COURSE_CACHE_DIR", "WARP_CACHE_PATH", "TI_OFFLINE_CACHE_FILE_PATH")
    }
    script = "from course_tools.workspace.warming import warm; from course_lib.catalogue.finding import all_lessons;"
    script += f"assert warm([all_lessons().find({lesson!r})])"
    child = python("-c", script, **{name: str(folder) for name, folder in caches.items()})
    assert child.returncode == 0 and "1/1" in child.stderr, child.stdout + child.stderr
    for folder, patterns in zip(
        caches.values(), [("kernels.so", "kernels.dll"), ("*.o",), ("*.tic",)], strict=True
    ):
        assert any(list(folder.rglob(pattern)) for pattern in patterns), folder


def test_the_checkout_is_as_build_leaves_it(capsys):
    assert main(["build", "--check"]) == 0, capsys.readouterr().err
