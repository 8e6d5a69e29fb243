"""The gradient of x sin x in Triton, which has no autodiff. Import this only once Triton has been started."""

import torch
import triton
import triton.language as tl


@triton.jit
def _wave_slope(xs, x_grads, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]  # Triton reads annotations.
    lanes = tl.arange(0, BLOCK)
    x = tl.load(xs + lanes, mask=lanes < n)
    tl.store(x_grads + lanes, tl.sin(x) + x * tl.cos(x), mask=lanes < n)


def slopes(x: torch.Tensor) -> torch.Tensor:
    x_grad = torch.empty_like(x)
    _wave_slope[(1,)](x, x_grad, len(x), BLOCK=triton.next_power_of_2(len(x)))
    return x_grad
