"""Judges the gradients of tensors that the function reaches without an argument, as through a closure."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor, nn

from .baseline import Baseline
from .containers import contents
from .gradients import judge_gradients
from .report import Finding, Unchecked
from .subject import Call, Subject
from .tensors import snapshot
from .workings import graph_leaves, graph_nodes


class _Captured:
    """The audited function at its own arguments, as a function of the captured tensors."""

    def __init__(self, subject: Subject, leaves: list[Tensor]) -> None:
        self._subject = subject
        self._leaves = leaves
        self.meter = subject.meter
        self.workings = subject.workings
        self.variables = list(range(len(leaves)))
        known = _reachable_names(subject.fn)
        self.names = [known.get(id(leaf), f"captured{index}") for index, leaf in enumerate(leaves)]

    def call(self, values: Sequence[Tensor]) -> Call:
        for leaf, value in zip(self._leaves, values, strict=True):
            leaf.data.copy_(value)
            leaf.grad = None
        return Call(self._leaves, self.variables, self._subject.call().live_outputs)


def captured(subject: Subject, first: Baseline) -> Iterator[Finding | str]:
    if not (leaves := _captured_leaves(subject)):
        return
    values = [snapshot(leaf) for leaf in leaves]
    grads = [leaf.grad for leaf in leaves]
    try:
        baseline = Baseline(_Captured(subject, leaves), values, first.upstreams)
        for outcome in judge_gradients(baseline, None):
            # The caller asked about the arguments, and those were checked.
            yield outcome.text if isinstance(outcome, Unchecked) else outcome
    finally:
        for leaf, value, grad in zip(leaves, values, grads, strict=True):
            leaf.data.copy_(value)
            leaf.grad = grad


def _captured_leaves(subject: Subject) -> list[Tensor]:
    """Those that every call reads afresh."""
    first = subject.call()
    given = set(map(id, first.inputs))
    nodes = graph_nodes(first.live_outputs)
    leaves = [leaf for leaf in graph_leaves(nodes) if id(leaf) not in given and _can_move(leaf)]
    if not leaves:
        return []
    shared = set(nodes) & set(graph_nodes(subject.call().live_outputs))
    lasting = set(map(id, graph_leaves(shared)))
    # What was computed from a leaf before the call does not follow that leaf when it moves.
    used_before = [following for node in shared for following, _ in node.next_functions]
    lasting -= set(map(id, graph_leaves(used_before)))
    return [leaf for leaf in leaves if id(leaf) in lasting]


def _can_move(leaf: Tensor) -> bool:
    """An expanded tensor cannot be written to, and a subclass may not hold its own values."""
    is_plain = type(leaf) in (Tensor, nn.Parameter) and not (leaf.is_sparse or leaf.is_sparse_csr)
    return is_plain and leaf.numel() > 0 and 0 not in leaf.stride()


def _reachable_names(fn: Callable[..., Any]) -> dict[int, str]:
    """By identity, the names of the tensors in the variables that `fn` mentions."""
    variables: dict[str, Any] = {}
    with suppress(TypeError, ValueError):  # it is no Python function
        found = inspect.getclosurevars(fn)
        variables = {**found.globals, **found.nonlocals}
    names: dict[int, str] = {}
    for label, value in variables.items():
        for name, thing, _ in contents(value, label):
            if isinstance(thing, nn.Module):
                names |= {id(parameter): path for path, parameter in thing.named_parameters(name)}
            else:
                names[id(thing)] = name
    return names
