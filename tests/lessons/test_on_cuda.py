"""A GPU's first run, from the smallest step to the largest: a gradient, the lessons' operations, whole lessons.

Each framework has a worker and a verdict of its own, so that one's failure hides nothing about another.
"""

import subprocess
import sys

import pytest
import torch

from tests.support.course import LESSONS
from tests.support.jupyter import code_cells, kernel_in

pytestmark = pytest.mark.integration

# Each Slang module costs most of a minute to build for a GPU, and its lessons have many.
FIRST_LESSONS = ["03_adjoint_launches", "04_autograd_functions", "07_taichi_autodiff", "08_tin_layers"]

OPERATIONS = {
    "04_autograd_functions": ("Rosenbrock.apply", [(1003, 2)]),
    "08_tin_layers": ("spring_layer", [(9, 2)]),
    "09_slang_bwd_kernels": ("Square.apply", [(1003,)]),
    "11_debugging_a_bezier_kernel": ("Sylvester.apply", [(6, 2), (103, 2)]),
    "15_elective_custom_ops": ("rosenbrock", [(1003, 2)]),
}

BOTH_PASSES = """
def both_passes(f, shapes, side_stream):
    generator = torch.Generator().manual_seed(0)
    x, *others = (torch.randn(shape, generator=generator).to(lesson.device) for shape in shapes)
    stream = torch.cuda.Stream() if side_stream else None
    if side_stream:
        torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        if side_stream:
            torch.cuda._sleep(100_000_000)  # so that a launch on the wrong stream runs before its input exists
        y = f(2 * x.requires_grad_(), *others)
        (x_grad,) = torch.autograd.grad(y, x, torch.randn(y.shape, generator=generator).to(y))
        return y.flatten().tolist(), x_grad.flatten().tolist()
"""


def case(value, framework, first_run=True):
    selected = pytest.mark.gpu if first_run else pytest.mark.gpu_lessons
    return pytest.param(value, marks=[selected(framework), pytest.mark.xdist_group(f"gpu-{framework}")])


def lesson_case(lesson, first_run=True):
    return case(lesson, "+".join(LESSONS[lesson].frameworks) or "torch", first_run)


@pytest.mark.parametrize("framework", [case(name, name) for name in ("warp", "taichi", "slang")])
def test_one_gradient(framework, monkeypatch):
    monkeypatch.setenv("COURSE_DEVICE", "cuda")
    command = [sys.executable, "-m", "course_lib.frameworks", framework]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    assert "on cuda: the gradient matches" in child.stdout, child.stdout + child.stderr


def results(lesson, device, folder, monkeypatch):
    monkeypatch.setenv("COURSE_DEVICE", device)
    operation, shapes = OPERATIONS[lesson]
    with kernel_in(folder) as kernel:
        for cell in code_cells(lesson, True, "setup", "answer"):
            kernel.run(cell.source)
        kernel.run(BOTH_PASSES)
        # The first call compiles, which would hide a missing wait in the second.
        streams = [False, True] if device == "cuda" else [False]
        return [kernel.value(f"both_passes({operation}, {shapes}, {side})") for side in streams]


@pytest.mark.parametrize("lesson", list(map(lesson_case, OPERATIONS)))
def test_an_operation_agrees_with_the_cpu_on_any_stream(lesson, tmp_path, monkeypatch):
    (on_cpu,) = results(lesson, "cpu", tmp_path, monkeypatch)
    for on_cuda in results(lesson, "cuda", tmp_path, monkeypatch):
        for got, right in zip(map(torch.tensor, on_cuda), map(torch.tensor, on_cpu), strict=True):
            assert (got - right).norm() < 1e-4 * right.norm()


@pytest.mark.parametrize("lesson", [lesson_case(name, name in FIRST_LESSONS) for name in LESSONS])
def test_the_solved_lesson_runs(lesson, tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE_DEVICE", "cuda")
    with kernel_in(tmp_path) as kernel:
        for cell in code_cells(lesson, True):
            kernel.run(cell.source)
        assert kernel.value("(lesson.device, all(progress().values()))") == ("cuda", True)
        assert kernel.drive_controls()
