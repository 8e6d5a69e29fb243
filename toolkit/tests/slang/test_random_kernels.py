"""Generated kernels against float64 PyTorch. SLANG_SEEDS=0:500 runs more of them."""

import os

import pytest
import torch

from kernelgrad.slang.inspection import load_source
from kernelgrad.spot_check import WrongDerivative

from .random_kernels import BOUND, COLUMNS, RandomKernel, source

pytestmark = pytest.mark.slow

THREADS = 8
SEEDS = range(*map(int, os.environ.get("SLANG_SEEDS", "0:3").split(":")))


def value_and_gradient(kernel, x, dtype=torch.float64):
    """One row for each thread."""
    x = x.to(dtype, copy=True).requires_grad_()
    y = kernel.reference(x, BOUND)
    return torch.column_stack([y, *torch.autograd.grad(y.sum(), x)]).detach()


@pytest.mark.parametrize("seed", SEEDS)
def test_both_modes_agree_with_pytorch(run, seed):
    kernel = RandomKernel(seed)
    x, tangent, nudge = torch.rand(3, THREADS, COLUMNS, generator=torch.Generator().manual_seed(0)) * 2 - 1
    right = value_and_gradient(kernel, x)
    scale = 1 + right.abs().amax(1, keepdim=True)
    # Near a branch or after a blow-up, float32's rounding alone changes the answer.
    steady = ((value_and_gradient(kernel, x + 3e-6 * nudge) - right).abs() / scale < 3e-4).all(1)
    steady &= value_and_gradient(kernel, x, torch.float32).isfinite().all(1)
    if not steady.any():
        pytest.skip("no row of this kernel is steady in float32")

    compiled = getattr(load_source(source([kernel])), kernel.name)
    y, dy, dx = torch.zeros(THREADS), torch.zeros(THREADS), torch.zeros_like(x)
    run(compiled(x=x, y=y, n=BOUND), THREADS)
    try:
        launches = [
            compiled.fwd(x=(x, tangent), y=(y.clone(), dy), n=BOUND),
            compiled.bwd(x=(x, dx), y=(y.clone(), torch.ones(THREADS)), n=BOUND),
        ]
    except ValueError as error:
        if "in plain slangtorch too" not in str(error):
            raise
        pytest.skip(f"refused: {error}")
    refusal = None
    for launch in launches:
        try:
            run(launch, THREADS)
        except WrongDerivative as error:
            refusal = error
    got = torch.column_stack([y, dx, dy]) / scale
    expected = torch.column_stack([right, (right[:, 1:] * tangent).sum(1)]) / scale
    if refusal:
        assert not torch.allclose(got, expected, rtol=0, atol=1e-3), f"a sound kernel is refused: {refusal}"
        pytest.skip(f"wrong, and refused: {refusal}")
    torch.testing.assert_close(
        got[steady], expected[steady], rtol=0, atol=1e-3, msg=lambda text: text + kernel.slang
    )
