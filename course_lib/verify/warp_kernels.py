"""Running a learner's Warp kernel, forward and backward."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from kernelgrad.audit import warp_source

from ..frameworks.warp import compile_options, parameter_types
from .buffers import try_on_garbage
from .mistakes import Mistake, WrongKind


def warp_array(tensor: Tensor, vector: bool = False, requires_grad: bool = False) -> Any:
    """Copy a tensor into a Warp array on the CPU.

    Args:
        tensor: The values.
        vector: Whether the last axis becomes a `wp.vec3`.
        requires_grad: Whether the array has a `.grad`.

    Returns:
        An array of floats, or of vectors.

    Example:
        >>> x = warp_array(uniform(7), requires_grad=True)
    """
    import warp as wp

    dtype = wp.vec3 if vector else wp.float32
    return wp.array(tensor.detach().numpy(), dtype=dtype, device="cpu", requires_grad=requires_grad)


def warp_tensor(value: Any, name: str) -> Tensor:
    """Copy an answer's Warp array into a tensor. Raise `Mistake` if it is not an array of numbers.

    Args:
        value: What the answer gave.
        name: What the learner calls it.

    Returns:
        A tensor with a copy of the values.

    Example:
        >>> x_grad = warp_tensor(x.grad, "x.grad")
    """
    import warp as wp

    if isinstance(value, wp.array):
        return torch.from_numpy(value.numpy().copy())
    if value is None:
        raise Mistake(f"`{name}` is None. An array has a `.grad` only if made with `requires_grad=True`.")
    try:
        return torch.as_tensor(value)
    except (TypeError, RuntimeError):
        raise Mistake(f"`{name}` should be a Warp array, not {type(value).__name__}.") from None


def require_warp_kernel(answer: Any, *parameters: str) -> dict[str, Any]:
    """Raise `WrongKind` unless the answer is a Warp kernel with this many parameters.

    Args:
        answer: What the learner passed.
        parameters: A name for each parameter. The kernel's own names may differ.

    Returns:
        The type of each parameter, under the name given here.

    Example:
        >>> types = require_warp_kernel(kernel, "x", "y")
    """
    import warp as wp

    if not isinstance(answer, wp.Kernel):
        raise WrongKind(f"The check needs a Warp kernel, not {type(answer).__name__}. Is `@wp.kernel` there?")
    types = parameter_types(answer).values()
    if len(types) != len(parameters):
        raise WrongKind(f"The kernel should take {len(parameters)} arguments: `{', '.join(parameters)}`.")
    return dict(zip(parameters, types, strict=True))


def warp_options(kernel: Any) -> dict[str, Any]:
    """Find the options that a kernel is compiled with.

    Args:
        kernel: A Warp kernel.

    Returns:
        The options by name, such as "max_unroll" and "enable_backward".

    Example:
        >>> limit = warp_options(kernel)["max_unroll"]
    """
    return compile_options(kernel)


def warp_forward(
    kernel: Any, dim: Any, inputs: Sequence[Any], output: Any
) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
    """Launch a kernel on a tape, and leave its backward pass for a later step.

    If there is a thread for each element of the output, the kernel is also tried on an output full of garbage.

    Args:
        kernel: A Warp kernel.
        dim: The number of threads.
        inputs: Its input arrays, which must require gradients.
        output: Its output array, which must require a gradient too.

    Returns:
        A copy of the output, and a function from the output's gradient to the gradient of each input.

    Example:
        >>> value, backward = warp_forward(kernel, len(x), [x], y)
        >>> (x_grad,) = backward(y_grad)
    """
    import warp as wp

    with wp.Tape() as tape:
        wp.launch(kernel, dim=dim, inputs=list(inputs), outputs=[output], device="cpu")
    if output.shape == ((dim,) if isinstance(dim, int) else tuple(dim)):
        try_warp_on_garbage(kernel, inputs, output)

    def backward(upstream: Tensor) -> list[Tensor]:
        output.grad.assign(upstream.numpy())
        tape.backward()
        return [warp_tensor(each.grad, "a gradient") for each in inputs]

    return warp_tensor(output, "the output"), backward


def try_warp_on_garbage(kernel: Any, inputs: Sequence[Any], output: Any) -> None:
    """For a kernel that has just been launched into `output`, with a thread for each of its elements."""
    import warp as wp

    def launch_into(before: Tensor) -> Tensor:
        other = wp.array(before.numpy(), dtype=output.dtype, device="cpu")
        wp.launch(kernel, output.shape, list(inputs), [other], device="cpu", record_tape=False)
        return warp_tensor(other, name)

    *_, name = parameter_types(kernel)
    try_on_garbage(name, warp_tensor(output, name), launch_into)


def warp_loop_fault(kernel: Any) -> str | None:
    """Find a variable that the adjoint needs, and that a run-time loop changes. Use it only to explain a failure.

    Args:
        kernel: A Warp kernel. The functions that it calls are read too.

    Returns:
        A sentence that names the variable, or None.

    Example:
        >>> advice = warp_loop_fault(kernel) or "The values are right."
    """
    for value in warp_source.read(kernel.func).running_values:
        where = f"In `{value.function}`, `{value.name}`"
        if value.is_sum:
            return f"{where} is summed in a run-time loop and then used, but the adjoint does not see the finished sum."
        return f"{where} is carried from trip to trip of a run-time loop, and such a variable has no history."
    return None


def warp_vjp(
    kernel: Any, dim: Any, inputs: Sequence[Any], output: Any, upstream: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Launch a kernel forward and backward.

    Args:
        kernel: A Warp kernel.
        dim: The number of threads.
        inputs: Its input arrays, which must require gradients.
        output: Its output array, which must require a gradient too.
        upstream: The gradient of the output.

    Returns:
        A copy of the output, and a list with the gradient of each input.

    Example:
        >>> value, (x_grad,) = warp_vjp(kernel, len(x), [x], y, y_grad)
    """
    value, backward = warp_forward(kernel, dim, inputs, output)
    return value, backward(upstream)
