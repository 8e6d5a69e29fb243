"""Leaves outputs out of the loss, so that backward may be handed None for them."""

import torch

from .baseline import Baseline
from .report import Finding
from .subject import FunctionRaised, Subject


def unused_output(subject: Subject, baseline: Baseline) -> Finding | None:
    used = [k for k, upstream in enumerate(baseline.upstreams) if upstream.any()]
    for kept in used[:8] if len(used) > 1 and subject.workings.has_own_backward else ():
        alone = [upstream if k == kept else None for k, upstream in enumerate(baseline.upstreams)]
        zeros = [u if k == kept else torch.zeros_like(u) for k, u in enumerate(baseline.upstreams)]
        expected, call = Baseline(subject, baseline.values, zeros), subject.call()
        try:
            results, error = call.outputs + call.gradients(alone), None
            # Zero times an infinite slope is NaN, which leaving the output out avoids.
            seen = (
                expected.difference(results) if all(g.isfinite().all() for g in expected.gradients) else None
            )
        except FunctionRaised as failure:
            seen, error = failure.clause, failure.error
        if seen:
            return Finding(
                "unused-output",
                f"When only `{baseline.names[kept]}` is used, {seen}.",
                cause="after `ctx.set_materialize_grads(False)`, backward gets None for an unused output.",
                repair="treat None as a gradient of zeros, for each output on its own.",
                exception=error,
            )
    return None
