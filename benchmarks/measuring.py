"""Timing rivals in turn, checking their results, and printing a row of the table."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

ROUNDS = 21
MOST_TURNS = "BENCHMARK_TURNS"
_BATCH_SECONDS = 0.03

Way = Callable[[], Any]


class Median(float):
    """Seconds, with those of each turn that it is the median of."""

    turns: list[float]


def race(ways: dict[str, Way], device: str = "cpu", rounds: int = ROUNDS) -> dict[str, float]:
    """Median seconds per call. The ways take turns, so that a busy spell slows them all alike."""
    rounds = min(rounds, int(os.environ.get(MOST_TURNS, rounds)))
    calls = {}
    for name, way in ways.items():
        way()  # compiles
        calls[name] = max(1, round(_BATCH_SECONDS / seconds(way, device)))
    turns = [{name: seconds(way, device, calls[name]) for name, way in ways.items()} for _ in range(rounds)]
    return {name: _median_of([turn[name] for turn in turns]) for name in ways}


def _median_of(turns: list[float]) -> float:
    median = Median(statistics.median(turns))
    median.turns = turns
    return median


def seconds(way: Way, device: str = "cpu", calls: int = 1) -> float:
    _wait_for(device)
    start = time.perf_counter()
    for _ in range(calls):
        way()
    _wait_for(device)
    return (time.perf_counter() - start) / calls


def _wait_for(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def both_passes(f: Callable[[Tensor], Tensor], x: Tensor, y_grad: Tensor) -> Way:
    """One training step's worth of `f`, which gives the gradient that it leaves."""
    x = x.detach().requires_grad_()

    def step() -> Tensor | None:
        x.grad = None
        f(x).backward(y_grad)
        return x.grad

    return step


def require_close(what: str, got: Tensor, right: Tensor, tolerance: float = 1e-4) -> float:
    """A fast wrong answer is no result. Gives the relative error against float64."""
    error = float((got.to(right) - right).norm() / right.norm())
    if not error < tolerance:
        raise SystemExit(f"{what} differs from float64 PyTorch by {error:.1e}, so its time means nothing.")
    return error


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def comparison_heading() -> None:
    heading("What", "Time", "Beside", "Its time", "Speed-up", "Middle half", "Target")


def compare(what: str, ours: float, peer: str, theirs: float, target: float | None = None) -> None:
    """`target` is the least speed-up that will do: 0.5 allows twice the peer's time."""
    speed_up = theirs / ours
    verdict = "" if target is None else f"{target:.2g}×, {'met' if speed_up >= target else '**missed**'}"
    spread = ""
    if isinstance(ours, Median) and isinstance(theirs, Median):
        ratios = [
            their_turn / our_turn for our_turn, their_turn in zip(ours.turns, theirs.turns, strict=True)
        ]
        low, _, high = statistics.quantiles(ratios, method="inclusive")
        spread = f"{_ratio(low)} to {_ratio(high)}"
    row(what, duration(ours), peer, duration(theirs), f"{_ratio(speed_up)}×", spread, verdict)


def _ratio(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f}"


def duration(time_taken: float) -> str:
    scale, unit = (1e6, "µs") if time_taken < 1e-3 else (1e3, "ms") if time_taken < 1 else (1, "s")
    return f"{time_taken * scale:.{1 if time_taken * scale < 100 else 0}f} {unit}"
