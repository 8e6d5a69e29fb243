"""The course as others install it, used from a folder far from this checkout."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import tarfile
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from course_lib.catalogue.finding import CHECKOUT
from tests.support.classroom import table
from tests.support.course import LESSONS

pytestmark = pytest.mark.integration
PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    child = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", "built", ".", cwd=source)
    return next((source / "built").glob("*-py3-none-any.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--message", "The course"]):
        run("git", *words, cwd=source)
    return f"git+{source.as_uri()}"


def environment_in(folder, borrowed=None):
    """It borrows packages, by default this one's. A path in a .pth file brings no editable install along."""
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    Path(paths["purelib"], "dependencies.pth").write_text(str(borrowed or sysconfig.get_path("purelib")))
    return Path(paths["scripts"]), Path(paths["purelib"])


def modules_in(folder):
    """A build leaves out whatever .gitignore matches, and says nothing."""
    return {path.relative_to(folder) for path in folder.rglob("*.py")}


def installed_by(route, tmp_path):
    """The folders of a new environment's programs and packages."""
    run(
        sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", tmp_path, cwd=CHECKOUT
    )
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    programs, packages = environment_in(tmp_path / "environment")
    requirement = route(next((tmp_path / "source").iterdir()))
    run(
        programs / "python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", requirement, cwd=tmp_path
    )
    (tmp_path / "source").rename(tmp_path / "out of reach")
    return programs, packages


def test_a_git_url_installs_the_same_files_as_a_wheel(tmp_path):
    contents = []
    for route in (wheel, git_url):
        (home := tmp_path / route.__name__).mkdir()
        programs, packages = installed_by(route, home)
        assert "grade" in run(programs / "course", "--help", cwd=home)
        folders = [packages / name for name in ("course_lib", "course_tools", "kernelgrad")]
        files = [path for folder in [*folders, programs.parent / "share"] for path in folder.rglob("*")]
        files = [path for path in files if path.is_file() and path.suffix != ".pyc"]
        contents.append(
            {path.relative_to(home): hashlib.sha256(path.read_bytes()).digest() for path in files}
        )
    assert contents[0] and contents[0] == contents[1]


@pytest.mark.parametrize("lesson", ["09_slang_bwd_kernels"])
def test_an_install_teaches_presents_and_grades(lesson, tmp_path):
    programs, packages = installed_by(wheel, tmp_path)
    python, course = programs / "python", programs / "course"

    home = run(python, "-c", "import course_lib; print(course_lib.__path__[0])", cwd=tmp_path)
    assert Path(home.strip()) == packages / "course_lib"
    assert (packages / "course_lib" / "py.typed").exists() and (packages / "kernelgrad" / "py.typed").exists()
    for package in ("course_lib", "course_tools"):
        assert modules_in(packages / package) >= modules_in(CHECKOUT / package)
    extension = "differentiable-kernels/static/slang_cells.js"
    assert (programs.parent / "share/jupyter/labextensions" / extension).exists()
    assert (packages / "course_lib/notebook/lab_extensions" / extension).exists()
    assert "MIT" in next(packages.glob("differentiable_kernels-*/licenses/LICENSE")).read_text()

    run(course, "init", "lessons", cwd=tmp_path)
    run(course, "init", "solved", "--solutions", cwd=tmp_path)
    assert sorted(path.stem for path in (tmp_path / "lessons").iterdir()) == list(LESSONS)
    execute = "import nbclient, nbformat, sys; notebook = nbformat.read(sys.argv[1], 4);"
    execute += (
        "notebook.cells += [nbformat.v4.new_code_cell('print(course_lib.__path__[0], dict(progress()))')];"
    )
    execute += "print(nbclient.execute(notebook).cells[-1].outputs[0].text)"
    report = run(python, "-c", execute, f"solved/{lesson}.ipynb", cwd=tmp_path)
    assert report.startswith(home.strip()) and "True" in report and "False" not in report

    run(course, "slides", "decks", cwd=tmp_path)
    assert {path.stem for path in (tmp_path / "decks").glob("*.html")} == {"index", *LESSONS}

    (tmp_path / "in").mkdir()
    for student, folder in {"finished": "solved", "untouched": "lessons"}.items():
        (tmp_path / folder / f"{lesson}.ipynb").rename(tmp_path / "in" / f"{student}.ipynb")
    run(course, "grade", "in", "--out", "out", cwd=tmp_path)
    finished, untouched = table(tmp_path, "grades.csv")
    assert finished["score"] == finished["max_score"] != "0" == untouched["score"]

    run(course, "new", "quiz", cwd=tmp_path)
    run(course, "build", "quiz", cwd=tmp_path)
    assert ": passed" in (tmp_path / "quiz/solutions/quiz.ipynb").read_text("utf-8")


def test_an_editable_install_exposes_the_toolkit(tmp_path):
    programs, _ = environment_in(tmp_path / "environment")
    python = programs / "python"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--editable", CHECKOUT, cwd=tmp_path)
    code = "import importlib.util; print(importlib.util.find_spec('kernelgrad').origin)"
    assert Path(run(python, "-c", code, cwd=tmp_path).strip()) == CHECKOUT / "toolkit/kernelgrad/__init__.py"


def link_with_its_needs(name, folder):
    package = distribution(name)
    for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
        if not (folder / top).exists():
            (folder / top).symlink_to(package.locate_file(top))
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            link_with_its_needs(needed.name, folder)


AUDIT_ALONE = """
import importlib.util, torch
from course_lib import audit

assert not any(map(importlib.util.find_spec, ["numpy", "matplotlib", "IPython", "platformdirs"]))
x = torch.randn(100, requires_grad=True)
audit(torch.square, x).raise_if_failed()
audit(torch.nn.Linear(100, 3), x).raise_if_failed()
report = audit(lambda x: x * x.detach(), x)
print(report._repr_html_() or report)  # as a notebook would choose
"""


def test_the_audit_needs_only_pytorch(tmp_path):
    (tmp_path / "pytorch").mkdir()
    link_with_its_needs("torch", tmp_path / "pytorch")
    programs, _ = environment_in(tmp_path / "environment", tmp_path / "pytorch")
    run(*PIP, "wheel", *OFFLINE, CHECKOUT, cwd=tmp_path)
    run(*PIP, "--python", programs / "python", "install", *OFFLINE, *tmp_path.glob("*.whl"), cwd=tmp_path)
    assert "0.5 times the right value" in run(programs / "python", "-c", AUDIT_ALONE, cwd=tmp_path)
