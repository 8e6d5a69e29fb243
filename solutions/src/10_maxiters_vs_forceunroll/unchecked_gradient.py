"""Run as a child process: the gradient of an `iterate` kernel with no checks, which may well crash."""

import json
import sys

import torch

from kernelgrad.slang.inspection import load_source

if __name__ == "__main__":
    source, defines, trips = json.load(sys.stdin)
    module = load_source(source, defines, checked=False, spot_check=False)
    x, x_grad = torch.full((1,), 0.1), torch.zeros(1)
    launch = module.iterate.bwd(x=(x, x_grad), trips=trips, y=(torch.zeros(1), torch.ones(1)))
    launch.launchRaw(blockSize=(1, 1, 1), gridSize=(1, 1, 1))
    print(f"{x_grad.item():.5f}")
