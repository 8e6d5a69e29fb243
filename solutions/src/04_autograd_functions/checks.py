from typing import Any

import torch
from torch import Tensor

from course_lib.verify import (
    GRADIENT,
    VALUES,
    Exercise,
    Mistake,
    Step,
    Steps,
    audit_steps,
    expect,
    expect_gradients,
    random_seed,
    reference_vjp,
    require_function,
    staged,
    uniform,
)

# The largest is beyond the lesson's swarm, and beyond any block that an answer might work in.
_SIZES = (7, 1, 130, 2051)
_ADVICE = {
    "non-finite": "During a check, `empty` tensors are full of NaN.",
    "mutates-upstream": "Warp uses up a seed that is an array's own `.grad`, so that must be a copy. "
    "`.contiguous()` does not always make one.",
    "layout": "A gradient needs exactly its tensor's strides, and `zeros_like` copies strides. So make the input "
    "contiguous first, and then call `zeros_like` on that.",
}


def _rosenbrock(x: Tensor) -> Tensor:
    return (1 - x[:, 0]) ** 2 + 100 * (x[:, 1] - x[:, 0] ** 2) ** 2


def _ripple(a: Tensor, b: Tensor) -> Tensor:
    return a * torch.sin(b)


def _bell(x: Tensor, width: float) -> Tensor:
    return torch.exp(-((x / width) ** 2))


def _comes_from_a_layer(node: Any) -> bool:
    """Whether this node of autograd's graph, or one before it, belongs to a layer of the toolkit."""
    if node is None:
        return False
    earlier = (each for each, _ in node.next_functions)
    return node.name() == "LayerOutputsBackward" or any(map(_comes_from_a_layer, earlier))


def _expect_own_function(answer: Any, *inputs: Any) -> None:
    y = answer(*inputs)  # On PyTorch 2.11, a Function's node does not outlive its result.
    if _comes_from_a_layer(y.grad_fn):
        raise Mistake(
            "Your results are right, but they are made with `warp_function`.",
            "This exercise asks for a Function of your own.",
            "Write its `forward` and `backward`, as in `Cube`.",
        )


@staged
def _two_input_backward(ripple: Any) -> Steps:
    require_function(ripple, "Ripple.apply")
    for n in _SIZES:
        a, b = (uniform(n).requires_grad_() for _ in range(2))
        yield from audit_steps(ripple, a, b, reference=_ripple, advice=_ADVICE)
    yield Step(GRADIENT, _expect_own_function, ripple, a, b)


@staged
def _repair_function(bell: Any) -> Steps:
    require_function(bell, "Bell.apply")
    for n, width in zip(_SIZES, (0.8, 1.0, 1.7, 1.2), strict=True):
        yield from audit_steps(bell, uniform(n).requires_grad_(), width, reference=_bell, advice=_ADVICE)
    yield Step(GRADIENT, _expect_own_function, bell, uniform(7).requires_grad_(), 1.0)


@staged
def _rosenbrock_function(rosenbrock: Any) -> Steps:
    require_function(rosenbrock, "Rosenbrock.apply")
    for n in _SIZES:
        yield from audit_steps(
            rosenbrock, uniform(n, 2).requires_grad_(), reference=_rosenbrock, advice=_ADVICE
        )
    yield Step(GRADIENT, _expect_own_function, rosenbrock, uniform(7, 2).requires_grad_())
    # The lesson goes on to time it on a million points. One comparison is enough at that size.
    x, y_grad = uniform(1_000_003, 2).requires_grad_(), random_seed(1_000_003)
    right, right_gradients = reference_vjp(_rosenbrock, [x], y_grad)
    y, advice = rosenbrock(x), "Smaller inputs were right."
    yield Step(VALUES, expect, "y", y, right, advice)
    yield Step(GRADIENT, expect_gradients, y, {"x_grad": x}, y_grad, right_gradients, advice)


EXERCISES = (
    Exercise(
        id="two-input-backward",
        title="Two inputs",
        answer="Ripple.apply",
        points=2,
        framework="warp",
        verify=_two_input_backward,
        hints=(
            "`Cube.backward` has the four steps: fetch the saved tensors, make zeros, launch, return.",
            "`ctx.saved_tensors` holds `a`, `b` and `y`, in the order saved. Each input needs its own zeroed tensor.",
            "One launch is enough. `inputs` has two entries, each with its own zeros, "
            "so `adj_inputs` has two `None`s.",
        ),
    ),
    Exercise(
        id="repair-function",
        title="Find three faults",
        answer="Bell.apply",
        points=3,
        framework="warp",
        verify=_repair_function,
        hints=(
            "Go down the table of four rules, and find the line of `Bell` that each rule is about.",
            "An adjoint launch adds. What is in `x_grad` before it does?",
            "A seed that is attached with `grad=` is used up. Whose tensor is `seed`, when `y_grad` is contiguous?",
            "If `x` were changed in place after `forward`, would anything notice? Compare with `Cube`.",
        ),
    ),
    Exercise(
        id="rosenbrock-function",
        title="Rosenbrock, done right",
        answer="Rosenbrock.apply",
        points=3,
        framework="warp",
        verify=_rosenbrock_function,
        hints=(
            "Start from `Cube`, not from `Usual`.",
            "`lend` takes a Warp dtype as its second argument. Which tensor holds `wp.vec2` rows?",
            "There is one thread and one output for each row: `len(x)` of them. The gradient has the shape "
            "and strides of `x`, once that has been made contiguous.",
        ),
    ),
)
