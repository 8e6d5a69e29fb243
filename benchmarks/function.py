"""Lesson 04's Function, against the usual Warp pattern and against PyTorch."""

import torch

from .cells import names_of
from .measuring import both_passes, compare, comparison_heading, race, require_close


def run(device: str) -> None:
    lesson = names_of("04_autograd_functions", "class Usual")
    eager = lesson["rosenbrock_torch"]
    functions = {
        "ours": lesson["Rosenbrock"].apply,
        "The usual Warp pattern": lesson["Usual"].apply,
        "Eager PyTorch": eager,
        "`torch.compile`": torch.compile(eager, dynamic=False),
    }
    torch.set_num_threads(1)  # as many as Warp uses
    comparison_heading()
    for n, targets in {16: {"The usual Warp pattern": 1.8}, 1_000_000: {"Eager PyTorch": 3.0}}.items():
        x, y_grad = torch.randn(n, 2, device=device), torch.randn(n, device=device)
        # The usual pattern uses its seed up, and doubles the gradient: it is timed, but cannot be checked.
        ways = {name: both_passes(f, x, y_grad.clone()) for name, f in functions.items()}
        right = both_passes(eager, x.double(), y_grad.double())()
        for name in ways.keys() - {"The usual Warp pattern"}:
            require_close(name, ways[name](), right)
        times = race(ways, device)
        ours = times.pop("ours")
        for peer, theirs in times.items():
            compare(f"Lesson 04's Function, {n:,} points", ours, peer, theirs, targets.get(peer))
