"""Judges a gradient by finite differences of the function itself."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .baseline import Baseline
from .diagnosis import diagnose, listed, upstream_cases
from .patterns import Comparison
from .report import Finding
from .search import Column, Search, Trial
from .tensors import flat, real_count, typical

_MOST_ACCUSED = 3  # one mistake can spoil hundreds of parameters


def by_differences(baseline: Baseline, variables: Sequence[int]) -> Iterator[tuple[int, Finding] | str]:
    """Yields a finding for each wrong variable, and then a sentence for what is undecided."""
    meter, remaining = baseline.subject.meter, list(variables)
    size = sum(real_count(baseline.gradients[variable]) for variable in variables)
    # A full Jacobian takes two calls for each element. The other probes need a share of the caller's limit.
    first, allowance = meter.calls, min(360 + 2.5 * size, 0.8 * (meter.limit - meter.calls))
    search, accused = Search(baseline), 0
    explore_until, stop_at = first + min(0.5 * allowance, 1400), first + 0.6 * allowance
    while remaining:
        if culprit := search.run(remaining, 0 if accused else explore_until, stop_at):
            variable = int(search.owner[culprit[0].positions])
            yield variable, _diagnosed(search, variable, *culprit, first + allowance)
            remaining.remove(variable)
            accused, stop_at = accused + 1, first + 0.9 * allowance
            if accused == _MOST_ACCUSED or meter.calls > stop_at:
                return
            continue
        remaining = [variable for variable in remaining if search.undecided(variable)]
        # On a kink or a tie no single gradient is the right one, so the formula is judged just beside it.
        if not remaining or search.baseline is not baseline or not (nearby := baseline.beside(remaining)):
            break
        search = Search(nearby)
        explore_until, stop_at = meter.calls + min(0.3 * allowance, 1400), first + 0.9 * allowance
        explore_until = min(explore_until, first + 0.8 * allowance)
    if remaining:
        yield _undecided(
            search, remaining, was_cut_short=meter.limit < math.inf and meter.calls > explore_until
        )


def _undecided(search: Search, variables: list[int], was_cut_short: bool) -> str:
    baseline = search.baseline
    names = listed([f"{baseline.variable_names[variable]}.grad" for variable in variables])
    count = sum(map(search.undecided, variables))
    total = sum(real_count(baseline.gradients[variable]) for variable in variables)
    reason = (
        "the function computes in half precision, where a 2% error can hide. Audit it in float32 too."
        if baseline.is_half
        else "a 2% error could hide in rounding noise, at a kink or at the edge of the function's domain. "
        "Pass `reference=`, or try inputs of a size nearer 1."
    )
    reason += " A larger `max_calls` may help." * was_cut_short
    return f"Finite differences cannot settle {names} in {count} of {total} elements: {reason}"


def _diagnosed(search: Search, variable: int, trial: Trial, column: Column, stop_at: float) -> Finding:
    """Measures a sample of the elements beside the wrong one, to show whether there is a pattern."""
    baseline, span = search.baseline, search.spans[variable]
    like, culprit = baseline.gradients[variable], int(trial.positions) - span.start
    cases = [*(flat(*case) for case in upstream_cases(baseline)), trial.upstream]
    claims = [search.claim(case)[span] for case in cases]

    def derivatives(column: Column) -> list[tuple[float, float]]:
        return [column.derivative(case, baseline.eps) for case in cases]

    measured = {culprit: derivatives(column)}
    # An element whose slope is blurred would agree with any pattern, and so is left out.
    scale = max(typical(claims[1]), abs(measured[culprit][1][0]))
    stop_at = min(stop_at, search.meter.calls + 600)
    for at in _sample(claims[1], culprit, like.is_complex()):
        for rung, tolerance in [(column.slopes.usual_rung(trial.upstream), 0.005), (None, 0.25)]:
            if search.meter.calls + (26 if rung is None else 6) <= stop_at:
                found = derivatives(search.column(span.start + at, trial.scale, rung))
                if found[1][1] <= max(tolerance, 32 * baseline.eps) * max(scale, abs(found[1][0])):
                    measured[at] = found
                    break
    positions = torch.tensor(sorted(measured), device="cpu")
    rights, slacks = claims[0].new_tensor([measured[at] for at in sorted(measured)]).permute(2, 1, 0)
    comparisons = [
        Comparison(like, claim[positions], right, slack + 16 * baseline.eps * typical(claim), positions)
        for claim, right, slack in zip(claims, rights, slacks, strict=True)
    ]
    for comparison in comparisons:  # only the culprit has been through every safeguard
        comparison.wrong &= comparison.wrong[
            (positions | like.is_complex()) == (culprit | like.is_complex())
        ].any()
    return diagnose(baseline, variable, comparisons, claims)


def _sample(claim: Tensor, culprit: int, is_complex: bool) -> list[int]:
    """The most telling first, since the calls may run out."""
    size = len(claim)
    last = int(claim.nonzero()[-1]) if claim.any() else 0  # trailing zeros begin after it
    spread = range(0, size, -(-size // (32 if size < 100_000 else 6)))
    chosen = [culprit, last, last + 1, culprit - 1, culprit + 1, size - 1, *spread[::2], *spread[1::2]]
    parts = (part for at in chosen for part in (at, at ^ is_complex))
    return [at for at in dict.fromkeys(parts) if 0 <= at < size and at != culprit]
