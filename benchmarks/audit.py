"""`audit` against `torch.autograd.gradcheck`, whose Jacobians need a few gigabytes, and at sizes beyond it."""

import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from kernelgrad import audit

from .measuring import compare, comparison_heading, duration, heading, row, seconds

RUNS = 3


def wave(x: torch.Tensor) -> torch.Tensor:
    return x * x.sin()


def wave_missing_one(x: torch.Tensor) -> torch.Tensor:
    return wave(torch.where(torch.arange(len(x), device=x.device) == len(x) // 3, x.detach(), x))


class Deep(nn.ModuleList):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self:
            x = x + 0.1 * layer(x).tanh()
        return x


def module_row(name: str, module: nn.Module, x: torch.Tensor, device: str) -> None:
    calls = []
    module.to(device).register_forward_hook(lambda *_: calls.append(1))
    taken = timed(partial(audit, module, x.to(device).requires_grad_()), True, device)
    size = x.numel() + sum(parameter.numel() for parameter in module.parameters())
    row(name, f"{size:,}", f"{len(calls) // RUNS:,}", f"{2 * size:,}", with_range(taken))


def timed(call: Callable[[], object], expected: bool, device: str, runs: int = RUNS) -> list[float]:
    def judge() -> None:
        result = call()
        if getattr(result, "ok", result) != expected or getattr(result, "undecided", None):
            raise SystemExit(f"Wrong verdict: {result}")

    return [seconds(judge, device) for _ in range(runs)]


def with_range(times: list[float]) -> str:
    return f"{duration(statistics.median(times))} ({duration(min(times))} to {duration(max(times))})"


def run(device: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    audit(wave, torch.randn(10, requires_grad=True))  # torch imports parts of itself on first use
    heading("Elements", "Sound", "Sound, with a reference", "Locating one missed element")
    sound = {}
    for size in (300, 10_000, 100_000, 1_000_000):
        x = torch.randn(size, device=device, requires_grad=True)
        sound[size] = timed(partial(audit, wave, x), True, device)
        with_reference = timed(partial(audit, wave, x, reference=wave), True, device)
        faulty = timed(partial(audit, wave_missing_one, x), False, device)
        row(f"{size:,}", *map(with_range, (sound[size], with_reference, faulty)))
    print()
    heading("Module", "Elements", "Forward calls", "A full Jacobian's", "Time")
    module_row("`nn.LSTM(6, 8)`", nn.LSTM(6, 8), torch.randn(7, 4, 6), device)
    module_row("200 parameter tensors", Deep(nn.Linear(8, 8) for _ in range(100)), torch.randn(4, 8), device)
    x = torch.randn(10_000, dtype=torch.float64, device=device, requires_grad=True)
    (gradcheck,) = timed(partial(torch.autograd.gradcheck, wave, x), True, device, runs=1)
    print()
    comparison_heading()
    compare(
        "`audit`, 10,000 elements", statistics.median(sound[10_000]), "`gradcheck`, in float64", gradcheck, 20
    )
