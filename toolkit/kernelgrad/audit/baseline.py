"""The result of one plain forward and backward pass, which other ways of calling must reproduce."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .patterns import Comparison, describe_mismatch
from .subject import Differentiable, FunctionRaised
from .tensors import FLOAT32_EPS, SeededRandom, flat, is_continuous, precision, real_count, reals, shaped

# From input values and upstream gradients to the outputs followed by the gradients.
Run = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]


def random_upstreams(outputs: Sequence[Tensor], seed: int = 0) -> list[Tensor]:
    random = SeededRandom(seed)
    upstreams = []
    for output in outputs:
        has_gradient = flat(output).isfinite() & is_continuous(output)
        upstreams.append(shaped(random.signed(real_count(output)) * has_gradient, output))
    return upstreams


def sensitivity(
    run: Run, values: Sequence[Tensor], upstreams: Sequence[Tensor], results: Sequence[Tensor], amount: float
) -> list[Tensor]:
    """How far each element of the results moves when everything that goes in is shaken by `amount`.

    It is large where terms cancel, and on a kink, where more than one gradient is right.
    """
    moves = [torch.zeros_like(flat(result)) for result in results]
    for seed, sign in [(1, 1), (1, -1), (2, 1), (3, 1)]:
        random = SeededRandom(seed)
        shaken = [[random.shaken(tensor, sign * amount) for tensor in group] for group in (values, upstreams)]
        with suppress(Exception):  # the shaken inputs may lie outside the function's domain
            for move, before, after in zip(moves, results, run(*shaken), strict=True):
                torch.maximum(move, (flat(after) - flat(before)).abs().nan_to_num(0, 0, 0), out=move)
    return moves


def rounding_shake(eps: float) -> float:
    return max(1e-6, eps)


@dataclass(frozen=True)
class Difference:
    """Where some results depart from the baseline's. It reads as part of a sentence."""

    text: str
    is_in_gradient: bool

    def __str__(self) -> str:
        return self.text


class Baseline:
    def __init__(
        self,
        subject: Differentiable,
        values: list[Tensor],
        upstreams: list[Tensor],
        results: list[Tensor] | None = None,
    ) -> None:
        self.subject = subject
        self.values = values
        self.upstreams = upstreams
        self.results = results or self.run(values, upstreams)
        count = len(upstreams)
        self.outputs = self.results[:count]
        self.gradients = self.results[count:]
        self.variable_values = [values[index] for index in subject.variables]
        self.variable_names = [subject.names[index] for index in subject.variables]
        self.eps = max(precision(*values, *self.outputs), subject.workings.eps)
        self.is_half = self.eps > FLOAT32_EPS
        self.names = ["output"] if count == 1 else [f"output{index}" for index in range(count)]
        self.names += [f"{name}.grad" for name in self.variable_names]

    def run(self, values: Sequence[Tensor], upstreams: Sequence[Tensor]) -> list[Tensor]:
        call = self.subject.call(values)
        if [y.shape for y in call.outputs] != [u.shape for u in upstreams]:
            raise FunctionRaised("forward", ValueError("The shape of the output changed between calls."))
        return call.outputs + call.gradients(upstreams)

    def with_variables(self, replacements: Sequence[Tensor]) -> list[Tensor]:
        """All the values, with these for the variables'."""
        by_index = dict(zip(self.subject.variables, replacements, strict=True))
        return [by_index.get(index, value) for index, value in enumerate(self.values)]

    def beside(self, variables: Sequence[int]) -> "Baseline | None":
        """The same 1% away, and so off any kink or tie, if the function is defined there."""
        random = SeededRandom(7)
        moved = [random.shaken(x, 0.01) if k in variables else x for k, x in enumerate(self.variable_values)]
        with suppress(FunctionRaised):
            nearby = Baseline(self.subject, self.with_variables(moved), self.upstreams)
            sloped = [k for k in variables if self.gradients[k].any()]
            if 0 < len(sloped) < len(variables) and not all(nearby.gradients[k].any() for k in sloped):
                return self.beside(sloped)  # a label or a mask moved too, and switched the function off
            became_non_finite = flat(*self.results).isfinite() & ~flat(*nearby.results).isfinite()
            if not became_non_finite.any():
                return nearby
        return None

    @cached_property
    def cancelled_sizes(self) -> list[float]:
        """For a gradient that is nothing beside the others, as for a bias before BatchNorm, their size."""
        sizes = [float(flat(gradient).nan_to_num(0, 0, 0).norm()) for gradient in self.gradients]
        largest = max(sizes, default=0.0)
        negligible = min(100 * self.eps, 0.05) * largest
        return [largest if 0 < size < negligible else 0.0 for size in sizes]

    @cached_property
    def _noise(self) -> list[Tensor]:
        return sensitivity(self.run, self.values, self.upstreams, self.results, rounding_shake(self.eps))

    def difference(self, results: Sequence[Tensor], allow_for_noise: bool = True) -> Difference | None:
        """Where `results` first depart from the baseline's, if they do by more than rounding explains."""
        for index, (name, got, right) in enumerate(zip(self.names, results, self.results, strict=False)):
            is_gradient = index >= len(self.outputs)
            if got.shape != right.shape:
                return Difference(str(describe_mismatch(name, got, right)).rstrip("."), is_gradient)
            if reals(got).equal(reals(right)):
                continue
            comparison = Comparison.of(got, right, eps=self.eps)
            if comparison and allow_for_noise:
                comparison = Comparison.of(got, right, 4 * self._noise[index], self.eps)
            if comparison:
                return Difference(comparison.example(name, "instead of"), is_gradient)
        return None
