"""What import-linter cannot say: the few packages that some parts may need, and how modules are named."""

import sys
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

PACKAGES = ("course_tools", "course_lib", "kernelgrad")
# These run before anything is installed. The toolkit's own tests say what its parts may need.
ONLY_STANDARD_LIBRARY = ["course_tools.workspace.bootstrap", "kernelgrad.slang.toolchain"]


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)
    return [(each, used) for each in graph.modules for used in graph.find_modules_directly_imported_by(each)]


@pytest.mark.parametrize("module", ONLY_STANDARD_LIBRARY)
def test_what_runs_before_the_install_needs_no_package(imports, module):
    needed = {used for each, used in imports if each == module}
    assert needed and needed <= sys.stdlib_module_names


def test_no_modules_name_starts_with_an_underscore():
    folders = [Path(find_spec(name).origin).parent for name in PACKAGES]
    names = {path.name for folder in folders for path in folder.rglob("_*.py")}
    assert names == {"__init__.py", "__main__.py"}
