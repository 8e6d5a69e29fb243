"""Hands each variable's gradient to the probe that can judge it."""

from collections.abc import Iterator

from .baseline import Baseline
from .diagnosis import merged
from .meter import OutOfCalls
from .probe_differences import by_differences
from .probe_non_finite import non_finite
from .probe_reference import Reference, by_reference
from .report import Finding


def judge_gradients(baseline: Baseline, reference: Reference | None) -> Iterator[Finding | str]:
    names = baseline.variable_names
    findings = {name: found for k, name in enumerate(names) if (found := non_finite(baseline, k))}
    finite = [k for k, name in enumerate(names) if name not in findings]
    covered = [k for k in finite if reference and reference.covers(baseline.subject.variables[k])]
    others = [k for k in finite if k not in covered]
    judges = []
    if reference and covered:
        judges.append(by_reference(baseline, reference, covered))
    if others:
        judges.append(by_differences(baseline, others))
    try:
        for judge in judges:
            for outcome in judge:
                if isinstance(outcome, str):
                    yield outcome
                else:
                    variable, finding = outcome
                    findings[names[variable]] = finding
    except OutOfCalls:
        yield from merged(findings)
        raise
    yield from merged(findings)
    if not (findings or reference) and any(output.isnan().any() for output in baseline.outputs):
        yield "The output holds NaN, so the gradient through those elements was not tested."
