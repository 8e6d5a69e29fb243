"""What import-linter cannot say: the few packages that some parts may need, and that `_names` stay at home."""

import sys

import grimp
import pytest

# These run before anything is installed. The toolkit's own tests say what its parts may need.
ONLY_STANDARD_LIBRARY = ["course_lib._bootstrap", "kernelgrad.slang.toolchain"]


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("course_lib", "kernelgrad", include_external_packages=True, cache_dir=None)
    return [(each, used) for each in graph.modules for used in graph.find_modules_directly_imported_by(each)]


@pytest.mark.parametrize("module", ONLY_STANDARD_LIBRARY)
def test_what_runs_before_the_install_needs_no_package(imports, module):
    needed = {used for each, used in imports if each == module}
    assert needed and needed <= sys.stdlib_module_names


def test_no_part_imports_anothers_private_module(imports):
    crossing = [pair for pair in imports if pair[0].split(".")[:2] != pair[1].split(".")[:2]]
    assert crossing and not [pair for pair in crossing if "._" in pair[1]]
