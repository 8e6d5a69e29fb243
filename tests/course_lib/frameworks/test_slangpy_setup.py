"""SlangPy can be installed, as it is for its compiler on some systems, and still have no device."""

import sys
from importlib.util import find_spec

import pytest

from course_lib import frameworks
from course_lib.frameworks import slangpy as setup

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("slangpy"), reason="needs SlangPy")]


@pytest.fixture(autouse=True)
def asks_again():
    setup._try_a_device.cache_clear()


@pytest.mark.skipif(sys.platform != "linux" or setup.problem("cpu") is not None, reason="needs Vulkan")
def test_a_missing_driver_is_named_and_then_found(tmp_path, monkeypatch):
    with monkeypatch.context() as hidden:
        for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
            hidden.setenv(variable, str(tmp_path / "absent.json"))
        with pytest.raises(frameworks.SetupError, match=r"(?s)could not open a device.*mesa-vulkan-drivers"):
            frameworks.start("slangpy", "cpu")
    assert setup.problem("cpu") is None


def pretend_release(release, folder, monkeypatch):
    (record := folder / f"slangpy-{release}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: slangpy\nVersion: {release}\n")
    monkeypatch.syspath_prepend(folder)


def test_a_release_that_behaves_unlike_the_lesson_is_refused(tmp_path, monkeypatch):
    pretend_release("0.42.0", tmp_path, monkeypatch)
    assert "0.42.0 is installed, and its lesson needs 0.43" in setup.problem("cpu")


def test_a_crash_in_the_attempt_is_only_a_problem(tmp_path, monkeypatch):
    pretend_release("0.43.1", tmp_path, monkeypatch)
    (tmp_path / "slangpy.py").write_text("import os; os.abort()")  # a broken install
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "ended with exit status" in setup.problem("cpu")
