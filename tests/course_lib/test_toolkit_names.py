"""The toolkit's objects, under the names that the manual gives them in `course_lib`."""

import subprocess
import sys
import tomllib

import pytest

import course_lib
import kernelgrad
from course_lib import frameworks
from course_lib.catalogue.finding import CHECKOUT, CODE_FOLDERS

needs_taichi = pytest.mark.skipif(bool(frameworks.problem("taichi")), reason="needs Taichi")


def run_afresh(code):
    """The first import in a process is the one that makes the alias."""
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr


@pytest.mark.parametrize("name", ["audit", "Audit", "slang", pytest.param("tin", marks=needs_taichi)])
def test_the_course_has_the_toolkits_own_object(name):
    assert getattr(course_lib, name) is getattr(kernelgrad, name)


@pytest.mark.slow
@needs_taichi
def test_a_submodule_can_be_the_first_import():
    run_afresh("""
from course_lib.slang.inspection import race_check
from course_lib.tin.runtime import guard_fields
import course_lib.slang, course_lib.tin, kernelgrad

assert course_lib.slang is kernelgrad.slang and race_check is kernelgrad.slang.inspection.race_check
assert course_lib.tin is kernelgrad.tin and guard_fields is kernelgrad.tin.runtime.guard_fields
""")


@pytest.mark.slow
def test_each_documented_subpackage_is_an_attribute():
    run_afresh(
        "import course_lib; course_lib.display.figure, course_lib.verify.expect, course_lib.slang.loadModule"
    )


def test_no_second_copy_of_a_private_module_is_loaded():
    with pytest.raises(ModuleNotFoundError, match="The code is in kernelgrad.slang"):
        import course_lib.slang.toolchain  # noqa: F401


def test_the_librarys_folders_include_the_toolkits():
    assert [str(folder) for folder in CODE_FOLDERS] == [*course_lib.__path__, *kernelgrad.__path__]


def test_the_two_distributions_agree_on_versions():
    course, toolkit = (
        tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        for folder in (CHECKOUT, CHECKOUT / "toolkit")
    )
    assert toolkit["version"] == course["version"]
    extras = toolkit["optional-dependencies"]
    needed = toolkit["dependencies"] + extras["warp"] + extras["taichi"] + extras["slang"]
    offered = course["dependencies"] + course["optional-dependencies"]["compiler"]
    assert {each.partition(";")[0] for each in needed} <= {each.partition(";")[0] for each in offered}
