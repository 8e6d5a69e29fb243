"""The Slang that the course ships: in its library, and in its notebooks."""

import shutil

import pytest
import torch

from course_lib import frameworks, slang
from course_lib.catalogue.finding import CHECKOUT
from course_lib.kernels import bezier
from kernelgrad.slang import inspection, magic
from kernelgrad.slang.inspection import CompileError
from tests.support.course import LESSONS
from tests.support.jupyter import code_cells

pytestmark = pytest.mark.skipif(bool(frameworks.problem("slang")), reason="needs Slang")


@pytest.mark.parametrize("defines", [{"N": 3}, {"N": 4}, {"N": 6}, {"N": 8}, {"N": 6, "UNROLL": 1}], ids=str)
@pytest.mark.slow
def test_sylvester_matches_float64_with_every_check_on(defines):
    torch.manual_seed(0)
    size, n = defines["N"], 37
    control, points, seed = (
        torch.randn(size, 2),
        torch.randn(n, 2),
        torch.randn(n, 2 * size - 2, 2 * size - 2),
    )
    exact = control.double().requires_grad_()
    right = bezier.sylvester_torch(exact, points.double())
    right.backward(seed.double())

    kernel = slang.loadModule(bezier.SYLVESTER_FILE, defines).sylvester
    matrix, control_grad = torch.empty_like(seed), torch.zeros_like(control)
    kernel(control=control, points=points, matrix=matrix).launchRaw((16, 1, 1), (3, 1, 1))
    kernel.bwd(control=(control, control_grad), points=points, matrix=(matrix, seed)).launchRaw(
        (16, 1, 1), (3, 1, 1)
    )
    assert (matrix - right).norm() < 1e-5 * right.norm()
    assert (control_grad - exact.grad).norm() < 1e-5 * exact.grad.norm()


def test_the_reference_field_vanishes_on_the_curve_and_not_beside_it():
    control = torch.randn(6, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    points = bezier.curve(control, torch.linspace(0, 1, 9, dtype=torch.float64))
    torch.testing.assert_close(points[[0, -1]], control[[0, -1]])
    on, beside = (
        bezier.implicit_field(bezier.sylvester_torch(control, points + gap)).abs() for gap in (0, 0.1)
    )
    assert on.max() < 1e-4 * beside.min()


def test_a_loop_that_slangc_miscompiles_is_explained():
    with pytest.raises(CompileError, match="Count up from a constant"):
        inspection.load_source("""
            [AutoPyBindCUDA] [CUDAKernel] [Differentiable]
            void halve(DiffTensorView x, no_diff int steps, DiffTensorView y)
            {
                if (cudaThreadIdx().x > 0) return;
                float v = x[0];
                [MaxIters(16)] for (int k = steps; k > 0; k--) v = 0.5 * sin(v);
                y[0] = v;
            }
        """)._library(True)


def shipped():
    variants = {"sylvester": [{"N": 6}, {"N": 6, "UNROLL": 1}], "scaled_square": [{"SCALE": 5}]}
    for path in sorted([*CHECKOUT.glob("course_*/**/*.slang"), *CHECKOUT.glob("solutions/src/*/*.slang")]):
        for defines in variants.get(path.stem, [{}]):
            yield pytest.param(path.read_text("utf-8"), defines, id=f"{path.name}{defines}")
    for lesson in LESSONS:
        for cell in code_cells(lesson, True):
            first, _, body = cell.source.partition("\n")
            if first.startswith("%%slang"):
                names, defines, _ = magic._parse(first.removeprefix("%%slang"))
                yield pytest.param(body, defines, id=f"{lesson}-{names[0]}")


@pytest.mark.nvcc
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("source", "defines"), list(shipped()))
def test_nvcc_compiles_it_for_cuda(source, defines):
    module = inspection.load_source(source, defines)
    report = inspection.nvcc_report(module)
    assert module._kernels and all(f"__kernel__{name}" in report for name in module._kernels)
