"""`course_lib.lesson`, in real Jupyter kernels."""

import pytest
import torch

import course_lib
from tests.support.course import LESSONS
from tests.support.jupyter import CellError, code_cells, kernel_in

SEVERAL_FRAMEWORKS = [name for name, entry in LESSONS.items() if len(entry.frameworks) > 1]
# None in sys.modules is how Python itself marks a package as not importable.
HIDE_FRAMEWORKS = (
    "import os, sys; sys.modules.update(warp=None, taichi=None); os.environ['SLANGC_PATH'] = '/none'"
)


def test_an_unknown_lesson_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean '08_tin_layers'"):
        course_lib.lesson("tin_layers")


def test_an_unusable_device_is_named(monkeypatch):
    cases = {"gpu": "'cpu' or 'cuda'"} | ({} if torch.cuda.is_available() else {"cuda": "finds no GPU"})
    for device, message in cases.items():
        monkeypatch.setenv("COURSE_DEVICE", device)
        with pytest.raises(RuntimeError, match=message):
            course_lib.lesson("00_start_here")


@pytest.mark.integration
@pytest.mark.parametrize("lesson", SEVERAL_FRAMEWORKS)
def test_a_missing_framework_skips_only_its_cells(lesson, tmp_path):
    with kernel_in(tmp_path) as kernel:
        kernel.run(HIDE_FRAMEWORKS)
        first, *others = (kernel.run(cell.source) for cell in code_cells(lesson, False))
    advice = {"warp": "pip install warp-lang", "taichi": "pip install taichi", "slang": "SLANGC_PATH"}
    assert all(advice[framework] in first for framework in LESSONS[lesson].frameworks)
    assert "Skipped: Warp is missing" in "".join(others)


@pytest.mark.integration
def test_a_lesson_without_its_framework_says_what_to_do(tmp_path):
    with kernel_in(tmp_path) as kernel:
        kernel.run(HIDE_FRAMEWORKS)
        with pytest.raises(CellError, match=r"\)\nTaichi is not installed.*pip install taichi"):
            kernel.run(code_cells("08_tin_layers", False)[0].source)


@pytest.mark.integration
@pytest.mark.parametrize("lesson", ["08_tin_layers"])
def test_too_many_fields_raise_rather_than_crash(lesson, tmp_path):
    with kernel_in(tmp_path) as kernel:
        for cell in code_cells(lesson, False, "setup"):
            kernel.run(cell.source)
        with pytest.raises(CellError, match="Restart the Jupyter kernel"):
            kernel.run("for _ in range(600): ti.field(ti.f32, shape=1); ti.sync()")
        assert kernel.value("1 + 1") == 2
