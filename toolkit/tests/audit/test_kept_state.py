"""What a module keeps between calls must not change its result unnoticed."""

import copy

import pytest
import torch
from torch import nn

from kernelgrad import Audit, audit

from .support import assert_clean, kinds, leaf


class Remembers(nn.Module):
    """Gives `combine(memory, exp(x))`, and keeps that as its memory."""

    def __init__(self, combine, persistent=True):
        super().__init__()
        self.combine = combine
        self.register_buffer("memory", torch.zeros(5), persistent)

    def forward(self, x):
        y = self.combine(self.memory, x.exp())
        self.memory = y.detach()
        return y


class Counts(nn.Module):
    """Keeps its state outside any buffer."""

    calls = 0

    def get_extra_state(self):
        return self.calls

    def set_extra_state(self, state):
        self.calls = state

    def forward(self, x):
        self.calls += 1
        return self.calls * x.exp()


GROWING = {
    "a sum": (lambda: Remembers(torch.add), "`memory`"),
    "a sum that is not saved": (lambda: Remembers(torch.add, persistent=False), "`memory`"),
    "a sum in an inner module": (lambda: nn.Sequential(nn.Identity(), Remembers(torch.add)), "`1.memory`"),
    "a counter": (Counts, "`_extra_state`"),
}


@pytest.mark.parametrize("reference", [None, torch.exp])
@pytest.mark.parametrize("name", GROWING)
def test_a_result_that_keeps_changing_is_a_finding(name, reference):
    make, state = GROWING[name]
    module, x = make(), leaf(5)
    (finding,) = audit(module, x, reference=reference).findings
    assert finding.kind == "stale-state" and f"changes {state}" in finding.seen
    assert module(x).equal(x.exp())
    assert_clean(Audit(ignore=["stale-state"])(make(), x, reference=reference))


def test_a_module_among_the_arguments_is_watched_too():
    assert kinds(audit(lambda x, layer: layer(x), leaf(5), Remembers(torch.add))) == ["stale-state"]


@pytest.mark.parametrize("combine", [torch.maximum, lambda memory, y: 0.5 * memory + y])
def test_a_result_that_settles_is_undecided_until_there_is_a_reference(combine):
    report = audit(Remembers(combine), leaf(5))
    assert not report.findings and "depends on earlier calls" in report.undecided[0]
    assert kinds(audit(Remembers(combine), leaf(5), reference=torch.exp)) == ["stale-state"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("normalised", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm_is_ok(normalised, seed):
    torch.manual_seed(seed)
    layer = normalised(nn.Linear(5, 6)).requires_grad_(False)
    assert audit(layer, leaf(3, 5)).ok
    assert_clean(audit(layer.eval(), leaf(3, 5)))


def test_a_reference_that_remembers_too_decides_in_favour():
    module = Remembers(torch.add)
    assert_clean(audit(module, leaf(5), reference=copy.deepcopy(module)))


@pytest.mark.parametrize("norm", [nn.BatchNorm1d(3), nn.InstanceNorm1d(3, track_running_stats=True)])
def test_running_statistics_that_the_result_does_not_read_are_clean(norm):
    assert_clean(audit(nn.Sequential(norm, nn.Dropout(0.3)), leaf(4, 3, 5)))


def test_a_sparse_buffer_is_no_obstacle():
    class Spreads(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("links", torch.eye(4).roll(1, 0).to_sparse())

        def forward(self, x):
            return self.links @ x

    assert_clean(audit(Spreads(), leaf(4, 2)))
