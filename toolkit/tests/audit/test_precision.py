"""In half precision, however it comes about, nothing sound is accused and nothing hidden is passed."""

import copy

import pytest
import torch
from torch import nn

from kernelgrad import audit

from .support import function, kinds, leaf

pytestmark = pytest.mark.slow

LAYERS = {
    "dense": lambda: (nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 2)), (4, 8)),
    "convolution": lambda: (nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.MaxPool1d(2)), (2, 2, 6)),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", LAYERS)
def test_stock_layers_under_autocast(name, seed):
    torch.manual_seed(seed)
    module, shape = LAYERS[name]()
    module.register_forward_hook(lambda module, inputs, output: output.to(inputs[0].dtype))
    with torch.autocast("cpu", dtype=[torch.bfloat16, torch.float16][seed % 2]):
        assert audit(module, leaf(*shape, seed=seed)).ok
        assert audit(module, leaf(*shape, seed=seed), reference=copy.deepcopy(module)).ok


def test_a_gross_fault_under_autocast_is_found():
    flipped, weight = function(torch.clone, lambda ctx, g, x: -g), leaf(8, 8).detach()
    with torch.autocast("cpu"):
        assert kinds(audit(lambda x: (flipped(x) @ weight).float(), leaf(4, 8))) == ["wrong-gradient"]


def test_half_precision_inside_a_kernel():
    fn = function(lambda x: x.bfloat16().sin().float(), lambda ctx, g, x: (g * x.cos()).bfloat16().float())
    report = audit(fn, leaf(40))
    assert report.ok and "half precision" in report.undecided[0]


@pytest.mark.parametrize("reference", [None, torch.sin])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("factor", [0.98, 1.03, 0.9, 1.3])
def test_an_error_is_found_or_undecided(factor, dtype, reference):
    wrong = function(torch.sin, lambda ctx, g, x: factor * g * x.cos())
    for size in (1, 64):
        report = audit(wrong, leaf(size, dtype=dtype), reference=reference)
        assert report.findings or "half precision" in report.undecided[0]
