"""`audit` and `gradcheck` on PyTorch's own sample inputs, as they are and with faults planted in them."""

import argparse
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from kernelgrad import audit

from .measuring import heading, row

SAMPLES, LARGEST = (
    3,
    400,
)  # for each operation; elements that require grad, to keep gradcheck's Jacobians small
Fault = Callable[[Tensor, int], Tensor]  # from a flat gradient, and the place of a steep element in it


def _scaled(gradient: Tensor, where: Any, factor: float) -> Tensor:
    gradient = gradient.clone()
    gradient[where] *= factor
    return gradient


FAULTS: dict[str, Fault] = {
    "Every element 2% too large": lambda gradient, at: 1.02 * gradient,
    "One element 10% too small": lambda gradient, at: _scaled(gradient, at, 0.9),
    "The last quarter left at zero": lambda gradient, at: _scaled(
        gradient, slice(len(gradient) * 3 // 4, None), 0
    ),
    "Every element one place along": lambda gradient, at: gradient.roll(1),
}


class _Tamper(torch.autograd.Function):
    """The identity, whose backward applies a fault."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, fault: Fault, at: int) -> Tensor:
        ctx.fault, ctx.at = fault, at
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.fault(gradient.to_dense().reshape(-1), ctx.at).reshape(gradient.shape), None, None


@dataclass
class Case:
    """One sample, as a function of the tensors that require grad, wrapped as PyTorch's own tests wrap it."""

    name: str
    fn: Callable[..., Any]
    inputs: list[Tensor]

    def gradient(self) -> Tensor:
        outputs = [y for y in self.fn(*self.inputs) if y.requires_grad]
        generator = torch.Generator().manual_seed(0)
        seeds = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
        return (
            torch.autograd.grad(outputs, self.inputs[0], seeds, materialize_grads=True)[0]
            .to_dense()
            .reshape(-1)
        )

    def planted(self) -> Iterator[tuple[str, "Case"]]:
        """Each fault in the first input's gradient, unless it changes that by no more than rounding."""
        gradient = self.gradient()
        steep = (gradient.abs() >= gradient.abs().mean()).nonzero()[:, 0]
        if len(steep) and gradient.abs().max() > 1e-5:
            at = int(steep[len(steep) // 2])
            for label, fault in FAULTS.items():
                if (fault(gradient, at) - gradient).abs().max() > 1e-3 * gradient.abs().max():
                    yield label, self._with(fault, at)

    def _with(self, fault: Fault, at: int) -> "Case":
        return Case(self.name, lambda x, *rest: self.fn(_Tamper.apply(x, fault, at), *rest), self.inputs)


def _case(op: Any, sample: Any) -> Case:
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, Tensor) and leaf.requires_grad]

    def fn(*inputs: Tensor) -> tuple[Tensor, ...]:
        given, dtype = dict(zip(places, inputs, strict=True)), inputs[0].dtype
        # The constants are copied, since `batch_norm` updates its own, and follow the inputs into float64.
        constants = [
            leaf.to(dtype if leaf.dtype == torch.float32 else leaf.dtype, copy=True)
            if isinstance(leaf, Tensor)
            else leaf
            for leaf in leaves
        ]
        args, kwargs = tree_unflatten([given.get(k, leaf) for k, leaf in enumerate(constants)], structure)
        result = sample.output_process_fn_grad(op.gradcheck_wrapper(op.get_op(), *args, **kwargs))
        return tuple(y.to_dense() for y in tree_leaves(result) if isinstance(y, Tensor))

    return Case(op.full_name, fn, [leaves[k] for k in places])


def operations() -> list[Any]:
    return [
        op for op in op_db if op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    ]


def cases(op: Any, dtype: torch.dtype = torch.float32) -> list[Case]:
    """The first, the middle and the last of the samples that are dense, finite, and neither empty nor large."""
    found = []
    torch.manual_seed(0)
    for sample in islice(op.sample_inputs("cpu", dtype, requires_grad=True), 200):
        case = _case(op, sample)
        dense = case.inputs and all(x.layout == torch.strided and x.isfinite().all() for x in case.inputs)
        if dense and case.inputs[0].numel() and sum(x.numel() for x in case.inputs) <= LARGEST:
            found.append(case)
    chosen = [
        found[k] for k in sorted({(len(found) - 1) * n // (SAMPLES - 1) for n in range(SAMPLES)}) if found
    ]
    return [case for case in chosen if any(y.requires_grad and y.numel() for y in case.fn(*case.inputs))]


def by_audit(case: Case) -> str:
    report = audit(case.fn, *case.inputs)
    if report.findings:
        return report.findings[0].kind
    if report.unchecked:
        return "unchecked"
    return "undecided" if report.undecided else "ok"


def by_gradcheck(case: Case, dtype: torch.dtype) -> str:
    inputs = [x.detach().to(dtype).contiguous().requires_grad_() for x in case.inputs]
    try:
        return (
            "ok"
            if torch.autograd.gradcheck(case.fn, inputs, raise_exception=False, check_undefined_grad=False)
            else "failed"
        )
    except RuntimeError:
        return "raised"


JUDGES: dict[str, Callable[[Case], str]] = {
    "`audit`, float32": by_audit,
    "`gradcheck`, float32": lambda case: by_gradcheck(case, torch.float32),
    "`gradcheck`, float64": lambda case: by_gradcheck(case, torch.float64),
}

# The row of the table for each verdict that is no finding.
SOUND_ROWS = {"ok": "", "undecided": "Undecided", "unchecked": "Nothing checked"}
PLANTED_ROWS = {"ok": "Missed", "undecided": "Left undecided", "unchecked": "Left undecided"}


def measure(chosen: list[Any]) -> None:
    tallies: dict[str, Counter[str]] = {judge: Counter() for judge in JUDGES}
    measured = 0
    for op in chosen:
        sound = cases(op)
        measured += bool(sound)
        verdicts = [{judge: verdict_of(case) for judge, verdict_of in JUDGES.items()} for case in sound]
        for case, by_judge in zip(sound, verdicts, strict=True):
            for judge, verdict in by_judge.items():
                tallies[judge].update(["Sound samples", SOUND_ROWS.get(verdict, "Alarms")])
            if (verdict := by_judge["`audit`, float32"]) != "ok":
                print(f"{case.name}: {verdict}", flush=True)
        # An alarm that was there already would count as a fault found.
        clean = [c for c, v in zip(sound, verdicts, strict=True) if v["`audit`, float32"] in SOUND_ROWS]
        for label, case in max(clean, key=lambda case: case.inputs[0].numel()).planted() if clean else ():
            for judge in ("`audit`, float32", "`gradcheck`, float64"):
                verdict = JUDGES[judge](case)
                outcome = PLANTED_ROWS.get(verdict, "Found")
                tallies[judge].update(["Planted faults", outcome])
                if outcome != "Found" and judge.startswith("`audit"):
                    print(f"{case.name}, {label.lower()}: {verdict}", flush=True)
    heading(f"{measured} operations", *JUDGES)
    for line in (
        "Sound samples",
        "Alarms",
        "Nothing checked",
        "Undecided",
        "Planted faults",
        "Found",
        "Left undecided",
        "Missed",
    ):
        row(line, *(tally[line] for tally in tallies.values()))


def run(device: str, chosen: list | None = None) -> None:
    """The samples are the CPU's on any device."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    measure(operations() if chosen is None else chosen)
    print(f"\n{time.process_time():.0f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit_operations", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these operations")
    parser.add_argument(
        "--part", nargs=2, type=int, default=[0, 1], metavar=("K", "N"), help="every Nth, from the Kth"
    )
    options = parser.parse_args()
    chosen = [op for op in operations() if op.full_name in options.names or not options.names]
    if unknown := set(options.names) - {op.full_name for op in chosen}:
        parser.error(f"PyTorch has no differentiable operation called {min(unknown)!r}.")
    run("cpu", chosen[options.part[0] :: options.part[1]])


if __name__ == "__main__":
    main()
