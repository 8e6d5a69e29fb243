"""The built-in functions whose derivatives we replace, against float64 PyTorch."""

import shutil
from pathlib import Path

import pytest
import torch
from torch import tensor, zeros

from kernelgrad import slang
from kernelgrad.slang import cuda, inspection

pytestmark = pytest.mark.slow

FILE = Path(__file__).with_name("kernels") / "builtin_slopes.slang"
SIGNED = [[-2, 0.5], [1.5, -3], [0, 1e-7]]
SHORT = [[6e-5, 8e-5], [3e-9, 1e-9], [1, 2]]
CASES = {
    "power": (lambda a, b: a**b, [[9e-7, 1], [1e-8, 0.5], [1e-20, 1.5], [2, -1.5], [0, 1], [0, 2]]),
    "cubes": (lambda a, b: a**3 + 2 * b**3, SIGNED),
    "matrixSquares": (lambda a, b: b**2, SIGNED),
    "doubleCube": (lambda a, b: a**3, SIGNED),
    "halfCube": (lambda a, b: a**3, SIGNED),
    "remainder": (torch.fmod, [[7, 2], [-7.5, 2], [7.5, -2], [1, 3]]),
    "remainders": (lambda a, b: a.fmod(b) + b.fmod(a), [[7, 2], [-2, 7.5]]),
    "roots": (lambda a, b: a.sqrt() + 2 * b.sqrt(), [[1e-9, 4e-12], [4, 9]]),
    "reciprocals": (lambda a, b: 1 / a + 1 / b, [[1e-5, -2e-6], [4, -2]]),
    "size": (lambda a, b: torch.stack([a, b]).norm(dim=0), [*SHORT, [0, 0]]),
    "gap": (lambda a, b: 2**0.5 * (a - b).abs(), [*SHORT, [1, 1]]),
    "direction": (lambda a, b: a / a.hypot(b), SHORT),
    # The branch that is not taken has no slope, which must not turn the gradient into NaN.
    "masked": (lambda a, b: torch.where(a > 0, a.abs() ** 2.4, a), [[-0.5, 0], [0.5, 0]]),
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes_give_the_right_slope(load, run, name):
    reference, rows = CASES[name]
    kernel, x = getattr(load("builtin_slopes"), name), tensor(rows, dtype=torch.float32)
    exact = x.double().requires_grad_()
    value = reference(*exact.T)
    (right,) = torch.autograd.grad(value.sum(), exact)

    run(kernel.bwd(x=(x, dx := torch.zeros_like(x)), y=(zeros(len(x)), torch.ones(len(x)))), len(x))
    torch.testing.assert_close(dx.double(), right, rtol=1e-5, atol=1e-30)
    tangent = tensor([1.0, 4]).repeat(len(x), 1)
    run(kernel.fwd(x=(x, tangent), y=(y := zeros(len(x)), dy := zeros(len(x)))), len(x))
    torch.testing.assert_close(y.double(), value.detach(), rtol=1e-5, atol=1e-35)
    torch.testing.assert_close(dy.double(), (right * tangent).sum(1), rtol=1e-5, atol=1e-30)


def test_what_slangtorch_builds_has_the_same_repairs(load, tmp_path, monkeypatch):
    pytest.importorskip("slangtorch")
    slangtorch = cuda._import_slangtorch()
    monkeypatch.setattr(slangtorch, "slangcPath", str(cuda.toolchain.slangc()))
    output = tmp_path / "kernels.cu"
    slangtorch._compileSlang(None, str(FILE), "cuda", [], str(output))
    cuda._repair_sources([str(output)])
    generated = inspection.generated_code(load("builtin_slopes"))
    ours = [line for line in generated.splitlines() if "by_x" in line]
    assert ours
    assert [line for line in output.read_text().splitlines() if "by_x" in line] == ours


@pytest.mark.nvcc
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_the_repairs():
    assert "remainders" in inspection.nvcc_report(slang.loadModule(FILE))
