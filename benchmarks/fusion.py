"""Lesson 17's kernels, against the best PyTorch forms of the same work, eager and compiled."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from .cells import names_of
from .measuring import Way, compare, comparison_heading, race, require_close

Operation = Callable[..., Tensor]


def _both_passes(f: Operation, inputs: list[Tensor], y_grad: Tensor) -> Way:
    leaves = [each.detach().requires_grad_() for each in inputs]
    return lambda: torch.autograd.grad(f(*leaves), leaves, y_grad)


def _contest(
    what: str,
    ours: Operation,
    peers: Mapping[str, Operation],
    inputs: list[Tensor],
    targets: Mapping[str, float],
) -> None:
    """The first peer, in float64, is the reference."""
    y_grad = torch.randn_like(inputs[0])
    right = _both_passes(next(iter(peers.values())), [each.double() for each in inputs], y_grad.double())()
    ways = {name: _both_passes(f, inputs, y_grad) for name, f in {"ours": ours, **peers}.items()}
    for name, way in ways.items():
        require_close(name, torch.cat(way()), torch.cat(right))
    times = race(ways, y_grad.device.type)
    our_time = times.pop("ours")
    for peer, theirs in times.items():
        compare(what, our_time, peer, theirs, targets.get(peer))


def _bumps_of_listed_pairs(x: Tensor, centres: Tensor) -> Tensor:
    """No padding, at the price of two indices for each pair."""
    start, end = torch.searchsorted(centres, x - 1), torch.searchsorted(centres, x + 1)
    counts = end - start
    i = torch.repeat_interleave(counts)
    j = torch.arange(len(i), device=x.device) + (end - counts.cumsum(0)).index_select(0, i)
    d = x.index_select(0, i) - centres.index_select(0, j)
    return torch.zeros_like(x).index_add(0, i, (1 - d * d).square())


def run(device: str) -> None:
    demos = ["class Fade(", "class FadeInPlace(", "def windows(", "def bumps_kernel(", "class Bumps("]
    lesson = names_of("17_why_kernels_win", *demos)
    compiled = partial(torch.compile, dynamic=False)
    torch.set_num_threads(1)  # as many as Warp uses
    torch.manual_seed(0)
    torch._logging.set_logs(dynamo=logging.ERROR)  # A list of pairs breaks the graph, as we know.
    comparison_heading()

    fade = lesson["fade"]
    peers = {
        "Eager PyTorch": fade,
        "In place": lesson["FadeInPlace"].apply,
        "`torch.compile`": compiled(fade),
    }
    inputs = [torch.rand(2_000_000, device=device)]
    targets = {"Eager PyTorch": 4.0, "`torch.compile`": 0.67}
    _contest("Fade, 2,000,000 elements", lesson["Fade"].apply, peers, inputs, targets)

    closeness = lesson["closeness_torch"]
    peers = {"Eager PyTorch": closeness, "`torch.compile`": compiled(closeness)}
    inputs = [torch.randn(size, device=device) for size in (2000, 1000)]
    _contest("Closeness, 2,000 × 1,000", lesson["Closeness"].apply, peers, inputs, {})

    forms = {
        "All pairs": lesson["bumps_of"],
        "Windows": lesson["bumps_in_windows"],
        "Listed pairs": _bumps_of_listed_pairs,
    }
    peers = {}
    for name, form in forms.items():
        peers |= {f"{name}, eager": form, f"{name}, compiled": compiled(form)}
    _contest(
        "Bumps, 2,000 × 2,000", lesson["Bumps"].apply, peers, list(lesson["line"]), dict.fromkeys(peers, 1.5)
    )
