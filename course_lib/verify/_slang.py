"""Running a learner's Slang kernel, forward and backward. By convention its output is called `y`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from kernelgrad.slang import inspection
from kernelgrad.slang.inspection import Module

from ._comparing import expect, reference_vjp, uniform
from ._exercise import Mistake, WrongKind


def require_slang_module(answer: Any, expression: str) -> None:
    """Require what a `%%slang` cell made."""
    getattr(answer, "DiffTensorView", None)  # A cell that did not compile says so here.
    if not isinstance(answer, Module):
        raise WrongKind(f"The check needs the module that the `%%slang` cell made: pass it `{expression}`.")


def slang_pow(base: Tensor, exponent: int) -> Tensor:
    """Slang's `pow`, which has no slope where its base is below 1e-6."""
    return torch.where(base < 1e-6, base.detach(), base) ** exponent


def expect_slang_kernel(
    kernel: Any,
    reference: Callable[..., Tensor],
    tensors: Mapping[str, Tensor],
    rivals: Mapping[str, Callable[..., Tensor]] | None = None,
    *,
    plain: Mapping[str, Any] | None = None,
    block: int = 32,
    advice: Mapping[str, str] | None = None,
) -> None:
    """Launch a thread for each row of `y`. `advice` is by tensor name: for y's value, or an input's gradient.

    `rivals` maps each cause to a faulty reference. A cause is named only if the kernel agrees with that.
    """
    options = tensors, plain or {}, block, advice or {}
    try:
        _expect_both_passes(kernel, reference, *options)
    except Mistake as mistake:
        for cause, rival in (rivals or {}).items():
            try:
                _expect_both_passes(kernel, rival, *options)
            except Mistake:
                continue
            raise mistake.because(cause) from None
        raise


def _expect_both_passes(
    kernel: Any,
    reference: Callable[..., Tensor],
    tensors: Mapping[str, Tensor],
    plain: Mapping[str, Any],
    block: int,
    advice: Mapping[str, str],
) -> None:
    def exact(*inputs: Tensor) -> Tensor:
        return reference(*inputs, **plain)

    upstream = uniform(*exact(*tensors.values()).shape)
    right, right_gradients = reference_vjp(exact, list(tensors.values()), upstream)
    sizes = {"blockSize": (block, 1, 1), "gridSize": (-(-len(right) // block), 1, 1)}

    inputs = {name: tensor.clone() for name, tensor in tensors.items()}
    y = torch.zeros_like(upstream)
    kernel(**inputs, **plain, y=y).launchRaw(**sizes)
    first_block = torch.cat([right[:block], 0 * right[block:]])
    suspects = {
        "Nothing was stored in `y`.": 0 * right,
        "Only the first block's elements were written. Does the thread's number count its block?": first_block,
    }
    expect("y", y, right, advice.get("y", ""), suspects)
    for name, tensor in tensors.items():
        if not torch.equal(inputs[name], tensor):
            raise Mistake(f"The kernel changed its input `{name}`. Work on a local variable.")

    pairs = {name: (tensor, torch.zeros_like(tensor)) for name, tensor in inputs.items()}
    kernel.bwd(**pairs, **plain, y=(y, upstream)).launchRaw(**sizes)
    for (name, (_, gradient)), right_gradient in zip(pairs.items(), right_gradients, strict=True):
        expect(f"the gradient of {name}", gradient, right_gradient, advice.get(name, ""))


@contextmanager
def expect_no_race(advice: str = "") -> Iterator[inspection.RaceCheck]:
    """Within this, every Slang launch is checked for races, however its module was loaded."""
    try:
        with inspection.race_check() as check:
            yield check
    except inspection.Race as race:
        raise Mistake(str(race), "Two threads race.", advice) from None
    except inspection.MissedBarrier as missed:
        raise Mistake(str(missed), "Some of a block's threads miss a barrier.") from None


def expect_stored_bytes(module: Module, kernel_name: str, budget: int, advice: str) -> None:
    """Limit the bytes that the backward pass stores for each thread."""
    stored = inspection.stored_bytes(module, kernel_name)
    if stored > budget:
        raise Mistake(
            f"The gradient is right, but each thread stores {stored} bytes, and the budget is {budget}.",
            "The backward pass stores too much.",
            advice,
        )
