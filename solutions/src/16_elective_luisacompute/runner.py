"""Running a learner's LuisaCompute kernel."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from course_lib.verify import Mistake, Overrun, WrongKind, try_on_garbage

_LEAST_PADDING = 1024


def run_kernel(kernel: Any, inputs: Mapping[str, Tensor | int], output: str) -> Tensor:
    """Launch a thread for each element, and return the output."""
    import luisa

    names = [*inputs, output]
    if not isinstance(kernel, luisa.func):
        raise WrongKind(f"The check needs a kernel, not {type(kernel).__name__}. Is `@luisa.func` there?")
    if len(inspect.signature(kernel.pyfunc).parameters) != len(names):
        raise WrongKind(f"The kernel should take {len(names)} arguments: `{', '.join(names)}`.")

    first = next(value for value in inputs.values() if isinstance(value, Tensor))
    launch_into = partial(_launch, kernel, inputs, output)
    got = launch_into(torch.zeros(len(first)))
    if not got.any():
        raise Mistake(f"`{output}` is still all zeros. Does the kernel write its result there?")
    try_on_garbage(output, got, launch_into)
    return got


def _launch(kernel: Any, inputs: Mapping[str, Tensor | int], output: str, start: Tensor) -> Tensor:
    """Buffers end in NaN padding, which shows a nearby overrun."""
    import luisa

    n = len(start)
    arguments = {**inputs, output: start}
    tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    padding = np.full(n + _LEAST_PADDING, np.nan, np.float32)
    buffers = {name: luisa.buffer(np.concatenate([each.numpy(), padding])) for name, each in tensors.items()}
    try:
        kernel(*{**arguments, **buffers}.values(), dispatch_size=n)
    finally:
        luisa.synchronize()  # The uploads are still queued, and must not outlive their buffers.

    after = {name: torch.from_numpy(buffer.numpy()) for name, buffer in buffers.items()}
    for name, values in after.items():
        if not values[n:].isnan().all():
            raise Overrun(f"The kernel wrote past the end of `{name}`, which has {n} elements.")
        if name != output and not torch.equal(values[:n], tensors[name]):
            raise Mistake(f"The kernel changed its input `{name}`. Work on a local variable.")
    return after[output][:n]
