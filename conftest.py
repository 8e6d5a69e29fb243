"""Which tests run, skip, count as quick, and share a worker.

In CI a skipped test is a hole, so there it fails, unless it needs NVIDIA's hardware or compiler.
"""

import os

import pytest
import torch

from course_lib import frameworks
from course_lib.catalogue.finding import CHECKOUT
from tests.lessons.in_nbval import LessonNotebook
from tests.support.course import LESSONS

pytest_plugins = ["tests.support.gpu_report"]
collect_ignore = ["tests/releases"]  # tests/lessons/in_nbval.py runs these.

os.environ.pop("COURSE_PATH", None)
os.environ["COURSE_PROGRESS"] = "off"
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
# Idle OpenMP threads would otherwise spin on the cores that the other test workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
_ON_GPU = {"gpu", "gpu_lessons"}
_NO_SKIPS = os.environ.get("COURSE_NO_SKIPS") == "1"


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path, parent):
    collectors = yield
    if file_path.stem in LESSONS and file_path.parent in (CHECKOUT / "lessons", CHECKOUT / "solutions"):
        return [LessonNotebook.from_parent(parent, path=file_path) for _ in collectors]
    return collectors


@pytest.hookimpl(tryfirst=True)  # before -m selects, and before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if "xdist_group" not in marks:
            item.add_marker(pytest.mark.xdist_group(_group_of(item.path)))
        if not marks & {*_ON_GPU, "nvcc", "integration", "notebook", "slow"}:
            item.add_marker(pytest.mark.quick)
        if marks & _ON_GPU and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))
    _skip_lessons_that_lack_a_framework(items)


def _group_of(path):
    """A module's tests share fixtures. A lesson's notebooks take turns, so that the second compiles less."""
    return path.name if path.suffix == ".ipynb" else "-".join(path.parts[-2:])


def _skip_lessons_that_lack_a_framework(items):
    problems = {framework: frameworks.problem(framework) for framework in frameworks.NAMES}
    for name, entry in LESSONS.items():
        reason = next(filter(None, (problems[framework] for framework in entry.frameworks)), None)
        for item in items if reason else ():
            if name in item.nodeid and (".ipynb" in item.nodeid or item.get_closest_marker("integration")):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if _NO_SKIPS and report.skipped and not {*_ON_GPU, "nvcc"} & {mark.name for mark in item.iter_markers()}:
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if _NO_SKIPS and report.skipped:
        report.outcome = "failed"
    return report
