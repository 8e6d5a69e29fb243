"""What verifications share: seeded inputs, float64 references, and saying what differs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kernelgrad.audit import Finding, audit, describe_mismatch

from .mistakes import Mistake, WrongKind
from .steps import GRADIENT, SOUND, VALUES, Step, Steps


def uniform(*shape: int, low: float = -1.5, high: float = 1.5) -> Tensor:
    """Draw random values. `check` seeds the generator, so every run sees the same ones.

    Args:
        shape: The tensor's sizes.
        low: The smallest value.
        high: The largest value.

    Returns:
        A float32 tensor.

    Example:
        >>> x = uniform(7, 2, low=0, high=1)
    """
    return torch.empty(shape, dtype=torch.float32).uniform_(low, high)


def reference_vjp(
    reference: Callable[..., Tensor], inputs: Sequence[Tensor], upstream: Tensor
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run a PyTorch function forward and backward in float64.

    Args:
        reference: A function of the inputs that returns one tensor.
        inputs: Its arguments, which are not changed.
        upstream: The gradient of its result.

    Returns:
        The value, and a tuple with the gradient of each input.

    Example:
        >>> y, (x_grad,) = reference_vjp(torch.sin, [x], y_grad)
    """
    leaves = [tensor.detach().double().requires_grad_() for tensor in inputs]
    value = reference(*leaves)
    gradients = torch.autograd.grad(value, leaves, upstream.double(), materialize_grads=True)
    return value.detach(), gradients


def expect(
    name: str, got: Any, right: Tensor, advice: str = "", suspects: Mapping[str, Tensor] | None = None
) -> None:
    """Raise `Mistake` unless a result is right to float32 accuracy.

    Args:
        name: What the diagnosis calls the result.
        got: The answer's result.
        right: The right result, in float64.
        advice: Shown when no suspect fits.
        suspects: Maps each cause to the result that it would give.

    Example:
        >>> expect("x_grad", got, right, suspects={"A minus sign is missing.": -right})
    """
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


def expect_gradients(
    y: Tensor,
    inputs: Mapping[str, Tensor],
    upstream: Tensor,
    rights: Sequence[Tensor],
    advice: str = "",
    suspects: Mapping[str, Tensor] | None = None,
) -> None:
    """Run a result's backward pass, and raise `Mistake` unless each input's gradient is right.

    Args:
        y: The answer's result, with its autograd history.
        inputs: The tensors that it was computed from, each under the name that a diagnosis gives its
            gradient.
        upstream: The gradient of `y`. The answer gets a copy.
        rights: The right gradients, in the order of `inputs`.
        advice: Shown when no suspect fits.
        suspects: Maps each cause to the gradient that it would give.

    Example:
        >>> yield Step(GRADIENT, expect_gradients, cube(x), {"x_grad": x}, y_grad, [right])
    """
    if not y.requires_grad:
        raise Mistake("The result has no gradient.", repair=advice)
    gradients = torch.autograd.grad(y, list(inputs.values()), upstream.clone(), materialize_grads=True)
    for name, got, right in zip(inputs, gradients, rights, strict=True):
        expect(name, got, right, advice, suspects)


def expect_sound(
    fn: Any, *args: Any, reference: Callable[..., Any], advice: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
) -> None:  # fmt: skip
    """Audit a differentiable answer, and raise `Mistake` if the audit finds anything.

    Args:
        fn: The answer.
        args: Its arguments. The tensors that require a gradient are tested.
        reference: A PyTorch function that computes the same thing.
        advice: Maps a kind of finding to this exercise's own words.
        ignore: Kinds of finding that do not count.

    Example:
        >>> expect_sound(cube, uniform(7).requires_grad_(), reference=lambda x: x**3)
    """
    findings = [each for each in audit(fn, *args, reference=reference).findings if each.kind not in ignore]
    for finding in findings:
        if finding.kind == "error" and finding.exception is not None:
            raise finding.exception
    if findings:
        mistake = Mistake("", label=findings[0].kind)
        mistake.findings = [_advised(finding, (advice or {}).get(finding.kind)) for finding in findings]
        raise mistake


def audit_steps(
    fn: Any, *args: Any, reference: Callable[..., Any], advice: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
) -> Steps:  # fmt: skip
    """Audit a differentiable answer in steps. The arguments are those of `expect_sound`.

    Yields:
        The audit as a `SOUND` step, and then one forward and one backward pass, as a `VALUES` step and a
        `GRADIENT` step. `ignore` applies only to the audit.

    Example:
        >>> yield from audit_steps(cube, uniform(7).requires_grad_(), reference=lambda x: x**3)
    """
    # The audit comes first, because it gives the best diagnosis. But it may stop at a side effect before it has
    # compared anything, so one plain pass follows it.
    yield Step(SOUND, expect_sound, fn, *args, reference=reference, advice=advice, ignore=ignore)
    rights, exact_leaves = _call_on_copies(reference, args, torch.float64)
    outputs, leaves = _call_on_copies(fn, args)
    yield Step(VALUES, _expect_outputs, outputs, rights)
    if leaves:
        yield Step(GRADIENT, _expect_backward, outputs, leaves, rights, exact_leaves)


def _call_on_copies(
    function: Any, args: Sequence[Any], dtype: torch.dtype | None = None
) -> tuple[list[Any], list[Tensor]]:
    """The outputs, and the copies that require a gradient."""

    def copy(arg: Any) -> Any:
        if not isinstance(arg, Tensor):
            return arg
        copied = arg.detach().to(dtype if arg.is_floating_point() else None, copy=True)
        return copied.requires_grad_(arg.requires_grad)

    copies = [copy(arg) for arg in args]
    leaves = [each for each in copies if isinstance(each, Tensor) and each.requires_grad]
    result = function(*copies)
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    return outputs, leaves


def _expect_outputs(outputs: Sequence[Any], rights: Sequence[Any]) -> None:
    if len(outputs) != len(rights):
        raise Mistake(f"Return {len(rights)} values, not {len(outputs)}.")
    for got, right in zip(outputs, rights, strict=True):
        if isinstance(right, Tensor):
            expect("the result", got, right.detach())


def _expect_backward(
    outputs: Sequence[Any], leaves: Sequence[Tensor], rights: Sequence[Any], exact_leaves: Sequence[Tensor]
) -> None:
    seeds = {i: uniform(*y.shape) for i, y in enumerate(rights) if isinstance(y, Tensor) and y.requires_grad}
    if not seeds:
        return

    def gradients(ys: Sequence[Tensor], xs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        upstream = [seed.to(ys[i], copy=True) for i, seed in seeds.items()]
        return torch.autograd.grad([ys[i] for i in seeds], xs, upstream, materialize_grads=True)

    for got, right in zip(gradients(outputs, leaves), gradients(rights, exact_leaves), strict=True):
        expect("the gradient", got, right)


def _advised(finding: Finding, advice: str | None) -> Finding:
    if not advice:
        return finding
    # For these the audit can only list guesses, and the exercise knows better.
    if finding.is_guess:
        return replace(finding, seen=f"{finding.seen}\n{advice}", cause="", repair="")
    return replace(finding, repair=f"{finding.repair}\n{advice}")


def require_function(answer: Any, expression: str) -> None:
    """Raise `WrongKind` unless the answer is callable and is not a class.

    Args:
        answer: What the learner passed.
        expression: What the check cell should pass, for the diagnosis.

    Example:
        >>> require_function(cube, "Cube.apply")
    """
    if isinstance(answer, type) or not callable(answer):
        raise WrongKind(f"The check needs something that it can call: pass it `{expression}`.")


def unpack(result: Any, *names: str) -> Sequence[Any]:
    """Raise `Mistake` unless the answer returned one value for each name.

    Args:
        result: What the answer returned.
        names: What the diagnosis calls the values.

    Returns:
        The values.

    Example:
        >>> a_grad, b_grad = unpack(backward(a, b, y_grad), "a_grad", "b_grad")
    """
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise Mistake(f"Return {len(names)} values, `{', '.join(names)}`. Got {type(result).__name__}.")
    return result
