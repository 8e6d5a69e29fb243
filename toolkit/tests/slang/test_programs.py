"""Curves, shading, rasterisers and a network, at a realistic size: right, and never refused."""

import math
from pathlib import Path

import pytest
import torch
from torch.nn.functional import leaky_relu, normalize

from kernelgrad import slang

pytestmark = pytest.mark.slow

FILE = Path(__file__).with_name("kernels") / "programs.slang"
N = 4096


def bezier(x, p):
    return sum(math.comb(3, k) * (1 - x[:, 0]) ** (3 - k) * x[:, 0] ** k * p[k] for k in range(4))


def shading(x, p):
    up = x.new_tensor([0, 0, 1])
    normal = normalize(torch.column_stack([x - 0.5, torch.full_like(x[:, 0], 0.2)]))
    light = normalize(torch.cat([p[:2], up[2:]]), dim=0)
    facing, rough = (normal @ normalize(light + up, dim=0)).clamp(0, 1), 0.01 + p[2] ** 2 / 4
    spread = facing**2 * (rough - 1) + 1
    return (normal @ light).relu() * (rough / spread**2 + p[3] + (1 - p[3]) * (1 - facing) ** 5)


def depth_inside(x, p):
    corners = p[:6].view(3, 2)
    edges, offsets = corners.roll(-1, 0) - corners, x[:, None] - corners
    return ((edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0]) / edges.norm(dim=1)).amin(1)


def network(x, p):
    first, second, bias, last = p.view(4, 4).T
    return leaky_relu(first * x[:, :1] - second * x[:, 1:] + bias - 0.5) @ last


PROGRAMS = {
    "bezier": bezier,
    "shading": shading,
    "softRaster": lambda x, p: p[6] * (0.5 + 0.5 * (200 * depth_inside(x, p)).tanh()),
    "hardRaster": lambda x, p: torch.where(depth_inside(x, p) > 0, p[6], p[7]) + 0 * x[:, 0],
    "network": network,
    "halves": lambda x, p: x[:, 0] ** 2 * p[0],
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PROGRAMS)
def test_both_modes_agree_with_pytorch(run, name, seed):
    kernel = getattr(slang.loadModule(FILE), name)
    generator = torch.Generator().manual_seed(seed)
    x, dx, p, dp, upstream = (torch.rand(shape, generator=generator) for shape in [(N, 2), (N, 2), 16, 16, N])
    x[:2, 0] = torch.tensor([0, 1])
    p[:6] = 0.2 * p[:6] + torch.tensor([0, 0, 0.8, 0, 0.4, 0.8])
    exact = x.double(), p.double()
    right = [
        *torch.autograd.functional.vjp(PROGRAMS[name], exact, upstream.double())[1],
        torch.autograd.functional.jvp(PROGRAMS[name], exact, (dx.double(), dp.double()))[1],
    ]

    x_grad, p_grad, tangent = torch.zeros_like(x), torch.zeros_like(p), torch.zeros(N)
    run(kernel.bwd(x=(x, x_grad), p=(p, p_grad), y=(torch.zeros(N), upstream)), N)
    run(kernel.fwd(x=(x, dx), p=(p, dp), y=(torch.zeros(N), tangent)), N)
    for got, wanted in zip([x_grad, p_grad, tangent], right, strict=True):
        assert (got - wanted).norm() <= 2e-3 * wanted.norm()
