"""The steps that verifications share: seeded inputs, float64 references, and saying what differs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kernelgrad.audit import Finding, audit, describe_mismatch

from ._exercise import Mistake, WrongKind
from .tally import ReferenceGradient, Tally, open_tally


def uniform(*shape: int, low: float = -1.5, high: float = 1.5) -> Tensor:
    """Random float32 values. `check` seeds the generator, so every run sees the same ones."""
    return torch.empty(shape, dtype=torch.float32).uniform_(low, high)


def reference_vjp(
    reference: Callable[..., Tensor], inputs: Sequence[Tensor], upstream: Tensor
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The value of `reference` and each input's gradient, in float64."""
    leaves = [tensor.detach().double().requires_grad_() for tensor in inputs]
    value = reference(*leaves)
    gradients = torch.autograd.grad(value, leaves, upstream.double(), materialize_grads=True)
    if open_tally.get():
        gradients = tuple(each.as_subclass(ReferenceGradient) for each in gradients)
    return value.detach().as_subclass(Tensor), gradients


def expect(
    name: str, got: Any, right: Tensor, advice: str = "", suspects: Mapping[str, Tensor] | None = None
) -> None:
    """Require `got` to match. `suspects` maps a cause to the result which that mistake would give.

    `advice` is shown when no suspect fits.
    """
    if tally := open_tally.get():
        (tally.gradients if isinstance(right, ReferenceGradient) else tally.values).append(
            _agrees(got, right)
        )
        return
    if not isinstance(got, Tensor):
        raise Mistake(f"Expected a tensor for {name}, but got {type(got).__name__}.")
    got = got.detach().cpu()
    mismatch = describe_mismatch(name, got, right)
    if mismatch is None:
        return
    fitting = (
        cause for cause, result in (suspects or {}).items() if not describe_mismatch(name, got, result)
    )
    if cause := next(fitting, None):
        mistake = Mistake(mismatch, cause)
    else:
        mistake = Mistake(mismatch, repair=advice, label=f"wrong values in {name}")
    mistake.compared = name, got, right.detach().cpu()
    raise mistake


def _agrees(got: Any, right: Tensor) -> bool:
    return isinstance(got, Tensor) and not describe_mismatch(
        "", got.detach().cpu(), right.as_subclass(Tensor)
    )


def _tally_plain_pass(tally: Tally, fn: Any, args: Sequence[Any], reference: Callable[..., Any]) -> None:
    """One forward and one backward pass. An audit may stop at a side effect before it has compared either."""

    def run(function: Any, dtype: torch.dtype | None) -> tuple[list[Tensor], list[Tensor]]:
        copies = [
            x.detach().to(dtype, copy=True).requires_grad_(x.requires_grad)
            if isinstance(x, Tensor) and x.is_floating_point()
            else x
            for x in args
        ]
        result = function(*copies)
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        return outputs, [x for x in copies if isinstance(x, Tensor) and x.requires_grad]

    (rights, exact), (outputs, leaves) = run(reference, torch.float64), run(fn, None)
    tally.values += [len(outputs) == len(rights), *map(_agrees, outputs, (y.detach() for y in rights))]
    seeds = {i: uniform(*y.shape) for i, y in enumerate(rights) if y.requires_grad}
    for ys in (rights, outputs):
        torch.autograd.backward(
            [ys[i] for i in seeds], [seed.to(ys[i], copy=True) for i, seed in seeds.items()]
        )
    tally.gradients += [
        x.grad is None or _agrees(leaf.grad, x.grad) for leaf, x in zip(leaves, exact, strict=True)
    ]


def expect_sound(
    fn: Any, *args: Any, reference: Callable[..., Any], advice: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
) -> None:  # fmt: skip
    """Audit a differentiable answer. `advice` adds this exercise's own words to a kind of finding."""
    if tally := open_tally.get():
        return _tally_plain_pass(tally, fn, args, reference)
    findings = [each for each in audit(fn, *args, reference=reference).findings if each.kind not in ignore]
    for finding in findings:
        if finding.kind == "error" and finding.exception is not None:
            raise finding.exception
    if findings:
        mistake = Mistake("", label=findings[0].kind)
        mistake.findings = [_advised(finding, (advice or {}).get(finding.kind)) for finding in findings]
        raise mistake


def _advised(finding: Finding, advice: str | None) -> Finding:
    if not advice:
        return finding
    # For these the audit can only list guesses, and the exercise knows better.
    if finding.is_guess:
        return replace(finding, seen=f"{finding.seen}\n{advice}", cause="", repair="")
    return replace(finding, repair=f"{finding.repair}\n{advice}")


def require_function(answer: Any, expression: str) -> None:
    """Require something callable that is not a class."""
    if isinstance(answer, type) or not callable(answer):
        raise WrongKind(f"The check needs something that it can call: pass it `{expression}`.")


def unpack(result: Any, *names: str) -> Sequence[Any]:
    """Require one returned value for each of `names`, and return them."""
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise Mistake(f"Return {len(names)} values, `{', '.join(names)}`. Got {type(result).__name__}.")
    return result
