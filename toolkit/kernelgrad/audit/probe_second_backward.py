"""Runs backward twice over one graph."""

from contextlib import suppress

from .baseline import Baseline
from .probe_repeated_call import stale
from .report import Finding
from .subject import FunctionRaised


def second_backward(baseline: Baseline) -> Finding | None:
    with suppress(FunctionRaised):  # refusing a second backward is loud, and so does no harm
        call = baseline.subject.call(baseline.values)
        call.gradients(baseline.upstreams, retain_graph=True)
        for index in call.variables:
            if (written := call.inputs[index].grad) is not None:
                written.zero_()  # reported as writes-grad
        if difference := baseline.difference(call.outputs + call.gradients(baseline.upstreams)):
            return stale(
                baseline, "A second backward pass over the same graph (`retain_graph=True`)", difference
            )
    return None
