"""Finite differences that measure their own error, separately for each element of the output.

The function is evaluated on both sides of the point, at a ladder of steps from a few units in the last place
up to about half the input's size. The finest rungs measure the noise. Each three neighbouring rungs give a
slope and an error, and a coarser slope is preferred only while it agrees with the finer ones.
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from .baseline import Baseline
from .patterns import element
from .subject import FunctionRaised
from .tensors import FLOAT32_EPS, flat, is_continuous, real_count, reals, shaped, typical

# Whole numbers, so that steps are exact, in uneven ratios, so that rounding errors do not line up.
RUNGS = (1, 4, 15, 61, 251, 1009, 4001, 12007, 30011, 70001, 160001, 360007, 800011)
HALF_PRECISION_RUNGS = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144)


@dataclass
class Slopes:
    """How fast each element of the outputs changes along a direction."""

    value: Tensor
    error: Tensor
    noise: Tensor  # in the output itself
    roughness: Tensor  # that noise, as a multiple of what rounding the output explains
    moved: Tensor  # the positions that moved at all
    by_rung: Tensor  # their plain central differences
    best_rung: Tensor  # the first of the three rungs that gave their slopes
    jumps: Tensor  # whether each is flat close up and then jumps, as `floor` does

    def project(self, upstream: Tensor) -> tuple[float, float]:
        """The slope of `upstream . output`, and its error."""
        errors = torch.where(upstream == 0, 0, upstream * self.error)
        # Outputs that share a rounded term, as those of softmax do, err together.
        shared = float(errors[self.moved].sum().abs().nan_to_num(torch.inf)) / 2
        return float(upstream @ self.value), max(float(errors.norm()), shared)

    def usual_rung(self, upstream: Tensor) -> int:
        used = self.best_rung[upstream[self.moved] != 0]
        return int(used.median()) if len(used) else 0


def spans(tensors: list[Tensor]) -> list[slice]:
    """Where each tensor lies among the flat values of them all."""
    edges = accumulate((real_count(tensor) for tensor in tensors), initial=0)
    return [slice(start, stop) for start, stop in pairwise(edges)]


def named_element(names: list[str], tensors: list[Tensor], position: int) -> str:
    """Such as `x[1, 2]`, from a position among the flat values of all the tensors."""
    k, span = next((k, span) for k, span in enumerate(spans(tensors)) if position < span.stop)
    return element(names[k], tensors[k], position - span.start)


class Ladder:
    """Moves all the variables as one vector, and reads all the outputs as another."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        eps = baseline.eps
        self.rungs = tuple(n for n in HALF_PRECISION_RUNGS if n * eps < 0.3) if baseline.is_half else RUNGS
        self.start = flat(*baseline.variable_values)
        self.spans = spans(baseline.variable_values)
        self._centre = _joined(baseline.outputs)
        roundings, jump_sizes = [], []
        for output in baseline.outputs:
            centre = flat(output)
            limits = torch.finfo(output.dtype if is_continuous(output) else torch.float64)
            unit = eps if baseline.is_half else limits.eps
            sizes = centre.abs().nan_to_num(0, 0, 0).clamp(min=max(typical(centre), limits.tiny))
            roundings.append((0.4 * unit * sizes).clamp(min=min(_grain(centre), unit) / 2))
            jump_sizes.append(500 * roundings[-1] * max(1, FLOAT32_EPS / unit))
        self.rounding = torch.cat(roundings)
        self.jump_size = torch.cat(jump_sizes)
        self.least_error = self.rounding / self.rungs[-1]  # what rounding leaves even at the longest step

    def measure(self, direction: Tensor) -> Slopes:
        return self._slopes(direction, self.rungs, self.rounding)

    def glance(self, direction: Tensor, rung: int, noise: Tensor) -> Slopes:
        """A quarter of the work, where a full measurement has shown the noise and the rungs to use."""
        return self._slopes(direction, self.rungs[rung : rung + 3], noise)

    def change(self, direction: Tensor, step: int) -> Tensor:
        """How far each output moves in one step. It is NaN outside the function's domain."""
        return self._sample(direction, [step])[0].double() - self._centre.double()

    def _sample(self, direction: Tensor, steps: list[int]) -> Tensor:
        baseline = self.baseline
        values = list(self.baseline.variable_values)
        moving = [
            (k, self.start[at], direction[at]) for k, at in enumerate(self.spans) if direction[at].any()
        ]
        samples = self._centre.new_empty(len(steps), len(self._centre))
        for sample, step in zip(samples, steps, strict=True):
            for k, start, along in moving:
                values[k] = shaped(start.add(along, alpha=step), values[k])
            try:
                outputs = baseline.subject.call(baseline.with_variables(values)).outputs
            except FunctionRaised:  # outside the function's domain
                outputs = []
            fits = [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in baseline.outputs]
            sample[:] = _joined(outputs) if fits else torch.nan
        return samples

    def _slopes(self, direction: Tensor, rungs: tuple[int, ...], least_noise: Tensor) -> Slopes:
        sampled = self._sample(direction, [*rungs, *(-n for n in rungs)])
        centre = self._centre
        differs = (sampled.amax(0) != centre) | (sampled.amin(0) != centre)
        moved = (differs & centre.isfinite()).nonzero()[:, 0]
        steps = self.start.new_tensor(rungs)[:, None]
        value = torch.zeros_like(least_noise)
        stair = torch.zeros_like(least_noise)
        error = self.rounding / rungs[-1]
        noise = least_noise.clone()
        roughness = torch.ones_like(value)
        by_rung, best_rung = [], []
        for chunk in moved.split(8192):  # small enough to stay in the cache
            ahead, behind = (sampled[:, chunk].double() - centre[chunk].double()).chunk(2)
            stair[chunk] = _stair(ahead, behind)
            floor = least_noise[chunk].max(stair[chunk] / 2)
            value[chunk], error[chunk], noise[chunk], best = best_slope(ahead, behind, floor, rungs)
            roughness[chunk] = noise[chunk] / floor
            by_rung.append((ahead - behind) / (2 * steps))
            best_rung.append(best)
        jumps = stair > self.jump_size
        return Slopes(
            value, error, noise, roughness, moved, torch.cat(by_rung, 1), torch.cat(best_rung), jumps
        )


def _joined(outputs: list[Tensor]) -> Tensor:
    """In their own precision, to save memory. Indices have no slope."""
    vectors = [reals(y) if is_continuous(y) else torch.zeros(y.numel(), device="cpu") for y in outputs]
    return vectors[0] if len(vectors) == 1 else torch.cat(vectors)


def _grain(values: Tensor) -> float:
    """The largest power of two that divides the values. `1 - cos(x)` is tiny, but has the grain of 1."""
    mantissas, exponents = values[(values != 0) & values.isfinite()][:256].frexp()
    bits = (mantissas * 2**53).long()
    if not len(bits):
        return torch.inf
    lowest_set_bits = bits & -bits
    return float((lowest_set_bits * (exponents.double() - 53).exp2()).min())


def _stair(ahead: Tensor, behind: Tensor) -> Tensor:
    """The smallest move of each output that stands still at first and then moves both ways; else zero."""
    stair = torch.zeros_like(ahead[0])
    late = ((ahead[0] == 0) | (behind[0] == 0)) & (ahead != 0).any(0) & (behind != 0).any(0)
    moves = torch.cat([ahead[:, late], behind[:, late]]).abs()
    stair[late] = torch.where(moves > 0, moves, torch.inf).amin(0).nan_to_num(0, 0, 0)
    return stair


@cache
def _stencils(rungs: tuple[int, ...]) -> list[tuple[Tensor, Tensor]]:
    """For each three rungs, weights for a slope and its error (odd part), and for a kink (even part)."""
    stencils = []
    for first in range(len(rungs) - 2):
        t = torch.tensor(rungs[first : first + 3], dtype=torch.float64, device="cpu") / rungs[first]
        slope = torch.stack([t, t**3, t**5], 1).inverse()[0]
        cruder = torch.cat([torch.stack([t, t**3], 1)[:2].inverse()[0], t.new_zeros(1)])
        kink = torch.stack([t, t**2, t**4], 1).inverse()[0]  # the |t| term: half the jump in slope
        stencils.append((torch.stack([slope, slope - cruder]) / rungs[first], kink / rungs[first]))
    return stencils


def best_slope(
    ahead: Tensor, behind: Tensor, rounding: Tensor, rungs: tuple[int, ...]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The slope, its error, the noise in the output, and the rung that gave the slope."""
    odd = (ahead - behind) / 2
    even = (ahead + behind) / 2
    slopes, errors = [], []
    for first, (odd_weights, even_weights) in enumerate(_stencils(rungs)):
        slope, truncation = odd_weights @ odd[first : first + 3]
        slopes.append(slope)
        errors.append(truncation.abs() + (even_weights @ even[first : first + 3]).abs())
    scatter = []
    if len(rungs) > 3:
        for k in (0, 1):
            # At the finest rungs, whatever a straight line does not explain is noise.
            scatter.append(errors[k] * rungs[k] / 2)
            scatter.append((odd[k] - odd[k + 1] * rungs[k] / rungs[k + 1]).abs())
    noise = torch.stack([rounding, *scatter]).nan_to_num(0, 0, 0).amax(0)
    best_rung = torch.zeros_like(noise, dtype=torch.int8)
    best = torch.zeros_like(noise)
    best_error = torch.full_like(noise, torch.inf)
    agreeing = torch.ones_like(noise, dtype=torch.bool)
    bend = torch.zeros_like(noise)
    for rung, (step, slope, error) in enumerate(zip(rungs, slopes, errors, strict=False)):
        # A kink that a finer rung has shown is still there, even where it looks smooth from afar.
        bend = torch.fmax(bend, error - 8 * noise / step)
        error = torch.maximum(error, bend) + noise / step
        agreeing &= ~((slope - best).abs() > 4 * (best_error + error))
        better = agreeing & (error < best_error)
        best = torch.where(better, slope, best)
        best_error = torch.where(better, error, best_error)
        best_rung.masked_fill_(better, rung)
    for side in (ahead, -behind):
        best_error = torch.fmax(best_error, _contradiction(side, rounding, rungs, best, best_error))
    return best, best_error, noise, best_rung


def _contradiction(
    side: Tensor, rounding: Tensor, rungs: tuple[int, ...], slope: Tensor, error: Tensor
) -> Tensor:
    """How far `slope` is from that of one side close up, where that side is clearly straight. Otherwise zero.

    A jump among the finest rungs passes for noise, which lets a long step win. From afar, `frac` is flat.
    """
    close = side[:3] / side.new_tensor(rungs[:3])[:, None]
    close_error = (close[:2] - close[2]).abs().amax(0) + rounding / rungs[1]
    gap = (close[2] - slope).abs()
    return torch.where(gap > 4 * (error + close_error), gap, 0)
