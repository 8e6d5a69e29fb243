"""Decides whether two results agree, and puts into words how they differ."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor

from .tensors import flat, is_continuous, precision, real_count, reals, unequal


def rounding_slack(right: Tensor, eps: float) -> Tensor:
    """How far rounding can plausibly take each element of a flat result."""
    sizes = right.abs().nan_to_num(0, 0, 0)
    if not len(sizes):
        return sizes
    relative = max(2e-4, 8 * eps)
    # An element near zero is usually a difference of terms as large as its neighbours.
    return relative * sizes + max(3e-5, 4 * eps) * sizes.mean() + 2 * eps * sizes.max()


def element(name: str, like: Tensor, position: int) -> str:
    """`x[1, 2]` or `x[1, 2].imag`, from a position among the flat values."""
    indices = torch.unravel_index(torch.tensor(position // (1 + like.is_complex())), like.shape)
    index = str([int(i) for i in indices]) if like.dim() else ""
    index += (".real", ".imag")[position % 2] * like.is_complex()
    if not index:
        return _quoted(name)
    return f"Element `{index}` of {name}" if _is_phrase(name) else f"`{name}{index}`"


def _is_phrase(name: str) -> bool:
    """Words such as "the gradient of x", rather than code that can be indexed."""
    return re.match(r"\w+ \w", name) is not None


def _quoted(name: str) -> str:
    return name[0].upper() + name[1:] if _is_phrase(name) and name.startswith("the ") else f"`{name}`"


@dataclass
class Comparison:
    """Flat values of `got` and `right`: all of a tensor `like` this, or the sorted `positions` measured."""

    like: Tensor
    got: Tensor
    right: Tensor
    slack: Tensor
    positions: Tensor | None = None

    def __post_init__(self) -> None:
        self.wrong = unequal(self.got, self.right) & ~((self.got - self.right).abs() <= self.slack)

    @classmethod
    def of(
        cls, got: Tensor, right: Tensor, extra_slack: Tensor | float = 0.0, eps: float = 0.0
    ) -> "Comparison":
        values = flat(right)
        slack = rounding_slack(values, max(eps, precision(got))) + extra_slack
        exact = not (is_continuous(got) or is_continuous(right))
        return cls(got, flat(got), values, 0 * slack if exact else slack)

    def __bool__(self) -> bool:
        """Whether anything differs."""
        return bool(self.wrong.any())

    def position(self, entry: int) -> int:
        return entry if self.positions is None else int(self.positions[entry])

    def worst(self) -> int:
        return int(torch.where(self.wrong, (self.got - self.right).abs().nan_to_num(torch.inf), -1).argmax())

    def example(self, name: str, expected: str = "but should be") -> str:
        entry = self.worst()
        got, right = float(self.got[entry]) + 0.0, float(self.right[entry]) + 0.0  # no minus zero
        # Finite differences are shown only to the digits that they can be trusted to.
        digits = 6 if self.positions is None else 4
        where = element(name, self.like, self.position(entry))
        return f"{where} is {got:.{digits}g} {expected} {right:.{digits}g}"

    def pattern(self) -> tuple[str, str]:
        """A key for the way in which the elements are wrong, and a sentence that says it."""
        got, right, wrong = self.got, self.right, self.wrong
        size, count, parts = real_count(self.like), int(wrong.sum()), 1 + self.like.is_complex()
        sampled = "sampled " * (len(got) < size)
        among = f"of {len(got)} {sampled}{'real and imaginary parts' if parts == 2 else 'elements'}"
        caveat = f" That is from a sample of {len(got)}." * bool(sampled)
        verb = "is" if count == 1 else "are"
        if not got[wrong].isfinite().all():
            return "non-finite", f"It is NaN or infinite in {int((~got.isfinite()).sum())} {among}."
        if not got.any():
            return "zero", f"It is zero everywhere.{caveat}" * (size > 1)
        if parts == 2 and len(got) > 1 and ((got - self._conjugated()).abs() <= self.slack).all():
            return "conjugate", f"It is the complex conjugate of the right value.{caveat}"
        sharpest = int(torch.where(wrong, right.abs() / self.slack, -1).nan_to_num(0).argmax())
        factor = float(got[sharpest] / right[sharpest])
        fits = (got - factor * right).abs() <= (1 + abs(factor)) * self.slack
        if 0 < abs(factor) < torch.inf and fits.all() and (count > 1 or size == 1):
            if abs(factor + 1) < 1e-3:
                return "sign", f"The sign is flipped throughout.{caveat}"
            if count > 1 or abs(factor - 2) < 2e-3:
                key = "doubled" if abs(factor - 2) < 2e-3 else "factor"
                return key, f"Every {sampled}element is {factor:.4g} times the right value."
        first = int(wrong.nonzero()[0])
        tail, untouched = -((self.position(first) - size) // parts), not got[first:].any()
        at_edge = first > 0 and self.position(first - 1) == self.position(first) - 1
        if at_edge and (untouched or (wrong[first:].all() and 2 * tail * parts <= size)):
            last = "the last element is" if tail == 1 else f"the last {tail} elements are"
            return (
                "tail" if untouched else "end",
                f"Of {size // parts}, only {last} wrong{': left at zero' * untouched}.{caveat}",
            )
        if not got[wrong].any():
            return "holes", f"{count} {among} {verb} zero by mistake, and the others are right."
        return "other", f"{count} {among} {verb} wrong." if len(got) > 1 else ""

    def describe(self, name: str) -> str:
        return f"{self.example(name)}. {self.pattern()[1]}".strip()

    def _conjugated(self) -> Tensor:
        positions = torch.arange(len(self.got), device="cpu") if self.positions is None else self.positions
        return self.right * (1 - positions % 2 * 2)

    def points(self) -> tuple[tuple[float, float, bool], ...]:
        """A few hundred finite (got, right, is wrong) triples to plot, from both camps."""
        finite = self.got.isfinite() & self.right.isfinite()
        groups = [(finite & (self.wrong == side)).nonzero()[:, 0] for side in (False, True)]
        chosen = torch.cat([group[:: len(group) // 200 + 1] for group in groups])
        return tuple(zip(*(v[chosen].tolist() for v in (self.got, self.right, self.wrong)), strict=True))


def describe_mismatch(name: str, got: Tensor, right: Tensor) -> str | None:
    """How `got` differs from the float64 result `right`, or None if they agree to float32 accuracy."""
    if got.is_complex() != right.is_complex():
        return f"{_quoted(name)} should be {'complex' if right.is_complex() else 'real'}, but is not."
    if got.shape != right.shape:
        return f"{_quoted(name)} has shape {tuple(got.shape)} but should have shape {tuple(right.shape)}."
    comparison = Comparison.of(got, right)
    return comparison.describe(name) if comparison else None


def describe_change(name: str, before: Tensor, after: Tensor) -> str | None:
    """The first element that a write altered, however little."""
    if before.shape != after.shape:
        return f"the shape of `{name}` from {tuple(before.shape)} to {tuple(after.shape)}"
    changed = unequal(reals(before), reals(after)).nonzero()
    if not len(changed):
        return None
    at = int(changed[0])
    return f"{element(name, before, at)} from {flat(before)[at]:.6g} to {flat(after)[at]:.6g}"
