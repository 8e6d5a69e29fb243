"""Launching a learner's bare Triton kernel, and reading the record of its loads and stores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from course_lib.frameworks.triton import Access, race_among, traced
from course_lib.verify import Mistake, WrongKind


class Run(NamedTuple):
    outputs: list[Tensor]
    accesses: list[Access]
    names: dict[str, str]
    """The lesson's name for each of the kernel's arguments."""


def run_kernel(
    kernel: Any,
    programs: int,
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Sequence[int]],
    **plain: int,
) -> Run:
    """Passes the inputs, outputs of those shapes and the plain numbers, in that order."""
    from triton.runtime import KernelInterface

    names = [*inputs, *outputs, *plain]
    if not isinstance(kernel, KernelInterface):
        raise WrongKind(f"The check needs a kernel, not {type(kernel).__name__}. Is `@triton.jit` there?")
    if len(kernel.arg_names) != len(names):
        listed = ", ".join([*(f"{name}_ptr" for name in (*inputs, *outputs)), *plain])
        raise WrongKind(f"The kernel should take {len(names)} arguments: `{listed}`.")

    results = [torch.full(tuple(shape), torch.nan) for shape in outputs.values()]
    with traced() as accesses:
        kernel[(programs,)](*inputs.values(), *results, *plain.values())
    run = Run(results, accesses, dict(zip(kernel.arg_names, names, strict=True)))

    written = {run.names[each.tensor] for each in accesses if each.kind != "load"}
    if changed := written & inputs.keys():
        raise Mistake(f"The kernel writes to its input `{min(changed)}`. Store only to the outputs.")
    for name in outputs:
        kinds = {each.kind for each in accesses if run.names[each.tensor] == name}
        if not kinds - {"load"}:
            raise Mistake(f"The kernel never stores to `{name}`.")
        if _is_used_before_it_is_stored(run, name):
            raise Mistake(
                f"The kernel uses what `{name}` held before the launch, which may be anything.",
                repair="Work out the result in a variable, and then store that.",
            )
    return run


def _is_used_before_it_is_stored(run: Run, name: str) -> bool:
    return next(each.kind for each in run.accesses if run.names[each.tensor] == name) != "store"


def race_in(launch: Callable[[], object]) -> str | None:
    """Calls `launch`, which makes one launch with a grid of one axis, and describes its first race, if any."""
    with traced() as accesses:
        launch()
    found = race_among(accesses)
    return found.seen if found else None


def run_attention(kernel: Any, inputs: Mapping[str, Tensor], outputs: Sequence[str], block: int = 16) -> Run:
    n, width = inputs["q"].shape
    shapes = {name: (n,) if name == "lse" else (n, width) for name in outputs}
    return run_kernel(kernel, -(-n // block), inputs, shapes, n=n, WIDTH=width, BLOCK=block)


def backward_inputs(q: Tensor, k: Tensor, v: Tensor, y_grad: Tensor) -> dict[str, Tensor]:
    scores = q.double() @ k.double().T
    mean = (y_grad * (scores.softmax(dim=1) @ v.double())).sum(dim=1)
    return {
        "q": q,
        "k": k,
        "v": v,
        "y_grad": y_grad,
        "lse": scores.logsumexp(dim=1).float(),
        "mean": mean.float(),
    }
