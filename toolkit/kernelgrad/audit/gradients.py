"""Hands each variable's gradient to the probe that can judge it."""

from collections.abc import Iterator

from .baseline import Baseline
from .diagnosis import merged
from .meter import OutOfCalls
from .probe_differences import by_differences
from .probe_non_finite import non_finite
from .probe_reference import Reference, by_reference
from .report import Finding, Unchecked
from .tensors import is_continuous


def judge_gradients(baseline: Baseline, reference: Reference | None) -> Iterator[Finding | Unchecked | str]:
    names = baseline.variable_names
    findings = {name: found for k, name in enumerate(names) if (found := non_finite(baseline, k))}
    finite = [k for k, name in enumerate(names) if name not in findings]
    covered = [k for k in finite if reference and reference.covers(baseline.subject.variables[k])]
    others = [k for k in finite if k not in covered]
    judges: list[Iterator[tuple[int, Finding] | Unchecked | str]] = []
    if reference and covered:
        judges.append(by_reference(baseline, reference, covered))
    if others:
        judges.append(by_differences(baseline, others))
    try:
        for judge in judges:
            for outcome in judge:
                if isinstance(outcome, Unchecked) and covered:
                    yield outcome.text
                elif isinstance(outcome, Unchecked | str):
                    yield outcome
                else:
                    variable, finding = outcome
                    findings[names[variable]] = finding
    except OutOfCalls:
        yield from merged(findings)
        raise
    yield from merged(findings)
    if findings:
        return
    outputs = [output for output in baseline.outputs if is_continuous(output) and output.numel()]
    if outputs and not any(output.isfinite().any() for output in outputs):
        yield Unchecked("The output holds only NaN or infinity, so there was no gradient to check.")
    elif not reference and any(output.isnan().any() for output in outputs):
        yield "The output holds NaN, so the gradient through those elements was not tested."
