"""Running a learner's program of Warp launches on a tape, and finding its faults with arrays."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from ..frameworks.warp import parameter_types, taped_launches
from ..frameworks.watching import running_watch
from .comparing import expect, reference_vjp
from .inputs import random_seed
from .mistakes import Mistake
from .steps import GRADIENT, SOUND, VALUES, Step, Steps, run_steps
from .warp_kernels import try_warp_on_garbage, warp_array, warp_loop_fault, warp_tensor


class WarpProgram:
    """A program of Warp launches, recorded on a tape, beside its float64 reference.

    `.seed` is the random gradient of the result, and `.right[name]` is an input's right gradient.

    Args:
        program: Takes a Warp array for each input, and returns one array.
        reference: A PyTorch function that computes the same thing.
        inputs: The inputs as tensors, by name.

    Example:
        >>> run = WarpProgram(one_launch(kernel), torch.sin, x=uniform(7))
        >>> yield from run.backward_steps()
        >>> yield Step(GRADIENT, run.expect_gradient, "x", "The values are right.")
    """

    def __init__(
        self, program: Callable[..., Any], reference: Callable[..., Tensor], **inputs: Tensor
    ) -> None:
        import warp as wp

        self._inputs = inputs
        self._arrays = {name: warp_array(each, requires_grad=True) for name, each in inputs.items()}
        with wp.Tape() as self._tape:
            self._y = program(*self._arrays.values())
        if not isinstance(self._y, wp.array):
            raise Mistake(f"Return the Warp array that holds the result, not {type(self._y).__name__}.")
        self.seed = random_seed(*reference(*inputs.values()).shape)
        self._value, gradients = reference_vjp(reference, list(inputs.values()), self.seed)
        self.right = dict(zip(inputs, gradients, strict=True))
        self._launches = taped_launches(self._tape)

    def backward(self, advice: str = "") -> None:
        """Check the forward values, and then run the tape.

        Args:
            advice: Shown for wrong values.

        Example:
            >>> run.backward("Keep the forward values.")
        """
        run_steps(self.backward_steps(advice))

    def backward_steps(self, advice: str = "", suspects: Mapping[str, Tensor] | None = None) -> Steps:
        """Do what `backward` does, in steps.

        Args:
            advice: Shown for wrong values when no suspect fits.
            suspects: Maps each cause to the values that it would give.

        Yields:
            A `VALUES` step for the result, a `SOUND` step for the inputs being unchanged, and a `GRADIENT`
            step that runs the tape. Follow them with a step for each `expect_gradient`.

        Example:
            >>> yield from run.backward_steps("Keep the forward values.")
        """
        yield Step(VALUES, expect, "y", warp_tensor(self._y, "y"), self._value, advice, suspects)
        yield Step(SOUND, self._expect_inputs_unchanged)
        yield Step(GRADIENT, self._run_tape)

    def _expect_inputs_unchanged(self) -> None:
        for name, array in self._arrays.items():
            if not torch.equal(warp_tensor(array, name), self._inputs[name]):
                raise Mistake(f"`{name}` was overwritten, and it belongs to the caller.")

    def _run_tape(self) -> None:
        if not self._y.requires_grad:
            raise Mistake("The result has no `.grad` to seed. Make it with `requires_grad=True`.")
        self._tape.backward(grads={self._y: warp_array(self.seed)})

    def got(self, name: str) -> Tensor:
        """Get the gradient that the tape gave.

        Args:
            name: An input's name.

        Returns:
            A copy of its gradient, which is zero until the tape has run.

        Example:
            >>> is_lost = not run.got("x").any()
        """
        return warp_tensor(self._arrays[name].grad, name)

    def expect_gradient(self, name: str, advice: str, suspects: Mapping[str, Tensor] | None = None) -> None:
        """Compare an input's gradient with the right one.

        Args:
            name: The input's name.
            advice: Shown for a wrong gradient when no suspect fits.
            suspects: Maps each cause to the gradient that it would give.

        Example:
            >>> run.expect_gradient("x", "The values are right.")
        """
        expect(f"{name}.grad", self.got(name), self.right[name], advice, suspects)

    def array_fault(self) -> str | None:
        """Find the first suspicious use of an array. Some are harmless, so use it only to explain a failure.

        Returns:
            A sentence, or None.

        Example:
            >>> run.expect_gradient("x", run.array_fault() or "The values are right.")
        """
        return _array_fault(self._launches)

    def loop_fault(self) -> str | None:
        """Find what `warp_loop_fault` does, in any of the program's kernels.

        Returns:
            A sentence, or None.

        Example:
            >>> run.expect_gradient("x", run.loop_fault() or "The values are right.")
        """
        kernels = dict.fromkeys(kernel for kernel, _, _ in self._launches)
        return next(filter(None, map(warp_loop_fault, kernels)), None)

    def stored(self) -> int:
        """Measure the program's memory.

        Returns:
            How many numbers it keeps in arrays of its own.

        Example:
            >>> is_lean = run.stored() <= 2 * len(x)
        """
        given = {array.ptr for array in self._arrays.values()}
        sizes = {array.ptr: array.size for _, array, _ in _float_arrays(self._launches)}
        return sum(size for address, size in sizes.items() if address not in given)


def _float_arrays(launches: list[Any]) -> Iterator[tuple[str, Any, bool]]:
    """For each argument in turn: a description, the array, and whether it is an output."""
    for kernel, inputs, outputs in launches:
        for position, (name, value) in enumerate(
            zip(parameter_types(kernel), [*inputs, *outputs], strict=True)
        ):
            if hasattr(value, "ptr") and value.numpy().dtype.kind == "f":
                yield f"`{name}` in `{kernel.func.__name__}`", value, position >= len(inputs)


def _array_fault(launches: list[Any]) -> str | None:
    read: set[int] = set()
    written: set[int] = set()
    for where, array, is_output in _float_arrays(launches):
        if is_output and not array.requires_grad:
            return f"The gradient stops at the array passed as {where}, which has no `.grad`."
        if is_output and array.ptr in read:
            return f"The array passed as {where} is overwritten after a launch has read it."
        if is_output and array.ptr in written:
            return f"The array passed as {where} is updated in place, so its old values are gone."
        if is_output:
            written.add(array.ptr)
        else:
            read.add(array.ptr)
    return None


def warp_tape_fault() -> str | None:
    """Find what `WarpProgram.array_fault` does, on the answer's own tape: the one that last ran backward.

    Returns:
        A sentence, or None.

    Example:
        >>> advice = warp_tape_fault() or "The values are right."
    """
    return _array_fault(running_watch.get().latest_tape)


def one_launch(kernel: Any) -> Callable[..., Any]:
    """Make a program for `WarpProgram` from one kernel.

    Args:
        kernel: A Warp kernel whose last parameter is its output.

    Returns:
        A function that launches it with one thread and one output for each row of its first input.

    Example:
        >>> run = WarpProgram(one_launch(kernel), torch.sin, x=uniform(7))
    """
    import warp as wp

    def program(*inputs: Any) -> Any:
        y = warp_array(torch.zeros(len(inputs[0])), requires_grad=True)
        wp.launch(kernel, dim=len(y), inputs=list(inputs), outputs=[y])
        try_warp_on_garbage(kernel, inputs, y)
        return y

    return program
