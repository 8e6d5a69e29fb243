"""One central difference along one direction: two launches, which also bound their own error."""

import torch
from torch import Tensor

from .probe import Probe, usual_size

SUSPICIOUS = 3.0  # in units of the estimated error
_SECOND_STEP = 3


def usual_step(probe: Probe) -> float:
    """As a share of an input's size. It balances rounding against curvature."""
    return (2 * probe.eps) ** 0.5


def random_step(probe: Probe, elements: Tensor, share: float, by_own_size: bool = False) -> Tensor:
    """Moves each element by about `share` of its tensor's typical size, or of its own if that is larger."""
    sizes = probe.sizes.clone()
    if not by_own_size:
        for span in probe.input_spans:
            sizes[span].clamp_(min=usual_size(sizes[span]))
    longest = max(0.02, 2 * usual_step(probe)) * sizes.clamp(min=1)
    lengths = (max(share, 16 * probe.eps) * sizes).minimum(longest)
    return probe.exact(torch.where(elements, lengths * probe.random.signed(len(sizes)), 0))


class Glance:
    """Each attribute but `step` has one value for each output."""

    def __init__(self, probe: Probe, step: Tensor) -> None:
        self.probe = probe
        self.step = step
        ahead, behind = self._moves(step)
        self.change = (ahead - behind) / 2
        # On a kink, either side's slope lies this far from the central one.
        self.bend = (ahead + behind).abs() / 2
        self.moved = (ahead != 0) | (behind != 0)
        # The function rounds what it makes of its inputs too.
        inner = 0.4 * probe.eps * usual_size(probe.start / step) * self.change.abs()
        self.rounding = probe.rounding + inner
        self._assess()

    def _assess(self) -> None:
        self.error = (self.bend + self.rounding).nan_to_num_(torch.inf, torch.inf)
        size = self.change.abs()
        for span in self.probe.output_spans:
            size[span].clamp_(min=usual_size(size[span]))
        # False beside a kink or a jump, and at the edge of the function's domain.
        self.is_smooth = (self.bend <= 0.05 * size + 8 * self.rounding) & self.change.isfinite()

    def repeat(self) -> Tensor:
        """Measures again with a longer step, and returns how much each change then differs.

        A wrong derivative is as wrong at any step. Noise and jumps are not.
        """
        ahead, behind = self._moves(_SECOND_STEP * self.step)
        drift = (ahead - behind) / (2 * _SECOND_STEP) - self.change
        self.bend = self.bend.maximum(drift.abs())
        self._assess()
        return drift

    def _moves(self, step: Tensor) -> tuple[Tensor, Tensor]:
        probe = self.probe
        ahead = probe.outputs_at(probe.start + step) - probe.centre
        behind = probe.outputs_at(probe.start - step) - probe.centre
        return ahead, behind
