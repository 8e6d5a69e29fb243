"""Changes an input between forward and backward."""

from contextlib import suppress

import torch

from .baseline import Baseline
from .report import Finding
from .subject import FunctionRaised, Subject
from .tensors import SeededRandom, is_continuous


def unsaved_input(subject: Subject, baseline: Baseline) -> Finding | None:
    # One input at a time: the exception from a saved input would hide an unsaved one.
    for index, value in enumerate(baseline.values[: subject.argument_count]):
        if not is_continuous(value):
            continue
        call, name = subject.call(), subject.names[index]
        with torch.no_grad():
            call.inputs[index].copy_(SeededRandom(5).shaken(value, 0.2))
        with suppress(FunctionRaised):  # raising is what torch's own operations do
            if difference := baseline.difference(call.outputs + call.gradients(baseline.upstreams)):
                own = subject.workings.has_own_backward
                return Finding(
                    "unsaved-input",
                    f"When `{name}` is changed in place between forward and backward, {difference}, and "
                    "nothing is raised.",
                    cause=f"`{name}`, or an array that shares its memory, is kept "
                    f"{'as an attribute of `ctx`' if own else 'for backward through `.data` or a hook'}, "
                    "where autograd cannot see that it changed.",
                    repair=f"`ctx.save_for_backward({name})`, and read it from `ctx.saved_tensors`."
                    if own
                    else f"work on `{name}.clone()`.",
                )
    return None
