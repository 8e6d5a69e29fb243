"""Kernels that slangc builds, but that cannot give what was asked for on any device."""

import re
from collections import Counter

from .code import Code
from .shared_flaws import shared_flaw
from .signature import SUFFIXES, Parameter

_BY_HAND = {"fwd": "ForwardDerivative", "bwd": "BackwardDerivative"}
_VARIABLE = r"(?<![\w.>])(?:_S\d+|[A-Za-z_]\w*_\d+)\b"


def flaw(
    code: Code, kernel: str, mode: str, parameters: list[Parameter], source: str | None, miscopied: set[str]
) -> str | None:
    """The rest of a sentence that starts with the kernel's name. `source` is None if some is precompiled."""
    has_pairs = any(part.kind == "pair" for parameter in parameters for part in parameter.walk())
    # A derivative written by hand can keep its results in a plain TensorView.
    if mode in _BY_HAND and not has_pairs and source is not None and _BY_HAND[mode] not in source:
        return (
            "has nothing to differentiate: none of its arguments is a DiffTensorView. "
            "Declare its inputs and outputs as DiffTensorView, and pass each as a pair."
        )
    for name in code.reachable(f"__kernel__{kernel}{SUFFIXES[mode]}"):
        if re.sub(r"^__kernel__|_\d+$", "", name) in miscopied:
            return (
                f"can be wrong, in plain slangtorch too: where branches meet in '{_written(name)}', slangc "
                "overwrites a value before it has copied it. It does this to a value of which one element or "
                "field was assigned. Assign it whole, as in `v = float2(a, v.y)` for `v[0] = a`."
            )
        if function := _result_read_in_loop(code, name):
            return (
                f"can be wrong, in plain slangtorch too: a loop in '{_written(name)}' reads what '{function}' left in "
                "an out or inout argument, and slangc keeps the gradient of only one trip. Return that value "
                "instead, in a struct if there are several."
            )
        if function := _backward_only(code, name):
            return (
                f"needs the forward derivative of '{function}', which has only a backward one, so slangc would "
                f"make its tangent 0. Give '{function}' a [ForwardDerivative], or mark it [Differentiable]."
            )
    # A backward derivative is made from the forward one, in which this fault is easier to see.
    twin = f"__kernel__{kernel}{SUFFIXES['fwd' if mode == 'bwd' else mode]}"
    reached = code.reachable(twin) if twin in code.functions else []
    for name in reached:
        if name.startswith("s_fwd_") and (parameter := _overwritten(code.functions[name].text)):
            return (
                f"calls '{_written(name)}', which overwrites its inout parameter '{parameter}' with a value that "
                "has no derivative. slangc, in plain slangtorch too, would keep the old value's derivative. "
                "Make the parameter `out`, or assign that value in the caller."
            )
    return shared_flaw(code, f"__kernel__{kernel}{SUFFIXES[mode]}", twin, source)


def _written(name: str) -> str:
    """The source's name for a function or for a derivative of it."""
    return re.sub(r"^(?:__kernel__|s_fwd_|s_apply_|s_bwdProp_)|_\d+$", "", name)


def _result_read_in_loop(code: Code, name: str) -> str | None:
    """A callee that writes to an argument, and whose gradient a reverse loop overwrites where it should add."""
    if not name.startswith("s_bwdProp_"):
        return None
    text = code.functions[name].text
    for loop in re.finditer(r"^( *)for\(;;\)\n(?=(.*?)^\1\}(.*))", text, re.M | re.S):
        uses = Counter(re.findall(_VARIABLE, loop[2]))
        writes = Counter(re.findall(rf"^[ *&(]*({_VARIABLE})[^ \n]* = ", loop[2], re.M))
        lost = {variable for variable in writes if writes[variable] == uses[variable]}
        for line in loop[3].split("\n"):
            target, _, value = line.rpartition(" = ")
            read = re.findall(_VARIABLE, value)
            if lost.isdisjoint(read):
                lost.discard(target.strip())
            elif read[0].startswith("s_bwdProp_"):
                if _writes_an_argument(code, callee := _written(read[0])):
                    return callee
            else:  # a copy, or a sum, which for an array goes to the last argument
                lost.update(re.findall(_VARIABLE, target)[-1:] or read[-1:])
    return None


def _writes_an_argument(code: Code, function: str) -> bool:
    forms = (f for name, f in code.functions.items() if re.fullmatch(rf"(s_apply_)?{function}_\d+", name))
    return any("*" in type_ and "TensorView" not in type_ for f in forms for type_, _ in f.parameters)


def _backward_only(code: Code, name: str) -> str | None:
    """slangc's stand-in for a forward derivative has no name, reads no tangent, and calls the function itself."""
    function = code.functions[name]
    # A backward kernel's body has no name either, and takes tensors.
    pairs = ("DiffPair",) if "s_bwdProp_" in function.text else ("DiffPair", "DiffTensorView")
    takes_pairs = any(type_.startswith(pairs) for type_, _ in function.parameters)
    if (
        not re.fullmatch(r"_S\d+", name)
        or not takes_pairs
        or re.search(r"differential_\d+(?!\d| = )", function.text)
    ):
        return None
    callees = code.reachable(name)[1:]
    if not callees:
        return None
    original = _written(callees[0])
    # Under [TreatAsDifferentiable] the backward derivative calls nothing: both are 0 on purpose.
    backward = [other for other in code.functions if re.fullmatch(rf"s_bwdProp_{original}_\d+", other)]
    return original if any(len(code.reachable(other)) > 1 for other in backward) else None


def _overwritten(text: str) -> str | None:
    """A parameter that leaves with the tangent it came with, though its new value owes nothing to the old."""
    for old, pair in re.findall(r"(\w+) = \*(dp\w+);", text):
        kept = rf"{pair}->differential_\d+ = {old}\.differential_\d+;"
        if not (value := re.search(rf"{pair}->primal_\d+ = (.*);\s*{kept}", text)):
            continue
        statements = [(line, set(re.findall(_VARIABLE, line))) for line in text.split("\n")[2:]]
        sources = re.findall(_VARIABLE, value[1])
        for name in sources:  # the list grows as it is walked
            for line, names in statements:
                if name in names and re.search(rf"\b{name}\b.* = |&{name}\b", line):
                    sources += names.difference(sources)
        if old not in sources and pair not in sources:
            return _written(pair.removeprefix("dp"))
    return None
