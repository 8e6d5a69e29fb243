"""Faults beside a `detach` or a custom derivative, which the spot check cannot tell from what the author meant."""

import re

from .code import Code
from .outline import Definition, is_deliberate, words
from .shared_flaws import ARGUMENTS, given_derivatives, is_floating

_ASSIGNMENT = re.compile(r"(\w+)((?:\s*\.\s*\w+|\s*\[[^\]=;]*\])*)\s*([-+*/]?)=(?!=)([^;]*);")
_CUT_OFF = re.compile(rf"(?:\bdetach|\bno_diff\s+[\w.]*|\bu?int\d?)\s*\({ARGUMENTS}\)")


def overwritten_parameter(code: Code, name: str, reached: list[Definition]) -> tuple[str, str] | None:
    """A function and its inout parameter, if `name` is a derivative of it that ignores the last assignment."""
    derivative = re.fullmatch(r"s_(?:fwd|bwdProp)_(\w+)_\d+", name)
    if not derivative or not _leaves_a_derivative_alone(code, name):
        return None
    for function, parameters, body in _functions(reached):
        if derivative[1] == function or derivative[1].endswith(f"_{function}"):  # a method has a prefix
            for parameter in re.findall(r"\binout\s+(?!u?int|bool|no_diff)[\w<>]+\s+(\w+)", parameters):
                if _ends_without_derivative(body, parameter):
                    return function, parameter
    return None


def _leaves_a_derivative_alone(code: Code, name: str) -> bool:
    function = code.functions[name]
    if name.startswith("s_fwd_"):
        kept = r"(\w+) = \*(dp\w+);.*\2->differential_\d+ = \1\.differential_\d+;"
        return bool(re.search(kept, function.text, re.S))
    used = words(function.text.partition("\n")[2])
    adjoints = (name for type_, name in function.parameters if "*" in type_ and "Ctx" not in type_)
    return not used.issuperset(adjoints)


def _functions(definitions: list[Definition]) -> list[tuple[str, str, str]]:
    """The name, parameters and body of each function and method."""
    found = []
    for definition in definitions:
        text = definition.text
        for head in re.finditer(r"(\w+)\s*(?:<[^<>()]*>\s*)?\(([^(){};]*)\)\s*\{", text):
            depth = 0
            for brace in re.finditer(r"[{}]", text[head.end() - 1 :]):
                depth += 1 if brace[0] == "{" else -1
                if depth == 0:
                    found.append((head[1], head[2], text[head.end() : head.end() - 1 + brace.start()]))
                    break
    return found


def _ends_without_derivative(body: str, parameter: str) -> bool:
    """Whether the parameter's last assignment is in no branch, and owes no derivative to its old value."""
    assignments = list(_ASSIGNMENT.finditer(body))
    own = [assignment for assignment in assignments if assignment[1] == parameter]
    if not own:
        return False
    last = own[-1]
    before = body[: last.start()].strip()
    is_in_branch = before.count("{") != before.count("}") or before[-1:] not in ("", ";", "}")
    if last[2] or last[3] or is_in_branch:
        return False
    flows = [(assignment[1], words(_CUT_OFF.sub("", assignment[4]))) for assignment in assignments]
    return _downstream({parameter}, flows).isdisjoint(words(_CUT_OFF.sub("", last[4])))


def _downstream(names: set[str], flows: list[tuple[str, set[str]]]) -> set[str]:
    """The names, and each target that is assigned from them, directly or not."""
    names = set(names)
    while more := {target for target, sources in flows if sources & names} - names:
        names |= more
    return names


def backward_only_functions(reached: list[Definition]) -> list[str]:
    """Those with a [BackwardDerivative], and nothing from which slangc could make a forward one."""
    text = "\n".join(definition.text for definition in reached)
    backward = set(re.findall(r"BackwardDerivativeOf\s*\(\s*(\w+)", text))
    forward = set(re.findall(r"ForwardDerivativeOf\s*\(\s*(\w+)", text))
    for attributes, name in re.findall(r"((?:\[[^\[\]]*\]\s*)+)[\w\s<>,]*?(\w+)\s*\(", text):
        if re.search(r"\bBackwardDerivative\b", attributes):
            backward.add(name)
        if re.search(r"\bForwardDerivative\b|Differentiable\b", attributes):
            forward.add(name)
    return sorted(backward - forward)


def plain_helpers(code: Code, kernel: str, reached: list[Definition]) -> list[str]:
    """Functions and structs with no derivative, through which the kernel passes a value that has one.

    One is left out if the value comes from a `detach` or a `no_diff`, or goes on to one.
    """
    twin = f"__kernel__{kernel}_fwd_diff"
    if twin not in code.functions:
        return []
    own = set(code.reachable(f"__kernel__{kernel}"))
    callers = [name for name in code.reachable(twin) if name.startswith("s_fwd_")]
    helpers = [helper for caller in callers for helper in given_derivatives(code, caller) if helper in own]
    text = "\n".join(definition.text for definition in reached)
    found = []
    for helper in dict.fromkeys(helpers):
        name = re.sub(r"(?:_x24init)?_\d+$", "", helper)
        if name not in words(text):
            name = name.partition("_")[2]  # a method
        # slangc itself refuses any other helper's result, unless that goes into a field or an element.
        is_always_accepted = "_x24init" in helper or "DiffTensorView_load" in code.text(helper)
        if name and _hands_on_floats(code, helper) and _is_used_plainly(name, reached, is_always_accepted):
            found.append(name)
    return list(dict.fromkeys(found))


def _hands_on_floats(code: Code, helper: str) -> bool:
    function = code.functions[helper]
    if helper.startswith("DiffTensorView_"):
        return False
    types = [type_ for type_, _ in function.parameters if "DiffTensorView" not in type_]
    takes_floats = any(is_floating(code, type_) for type_ in types)
    if not takes_floats and "DiffTensorView_load" not in code.text(helper):
        return False
    results = [function.text.split()[1], *(type_ for type_ in types if "*" in type_)]
    return any(is_floating(code, type_) for type_ in results) or "DiffTensorView_store" in code.text(helper)


def _is_used_plainly(name: str, reached: list[Definition], into_any_variable: bool) -> bool:
    text = "\n".join(definition.text for definition in reached)
    if any(is_deliberate(head) for head in re.findall(rf"[^;{{}}]*\b{name}\s*\([^;{{}}]*\{{", text)):
        return False
    if re.search(rf"Of\s*\(\s*{name}\b", text):
        return False
    assignments = list(_ASSIGNMENT.finditer(text))
    flows = [(assignment[1], words(assignment[4])) for assignment in assignments]
    targets = {target for target, _ in flows}
    from_cut = _downstream(
        {assignment[1] for assignment in assignments if is_deliberate(assignment[4])}, flows
    )
    cut = words(" ".join(part for part in _CUT_OFF.findall(text) if is_deliberate(part))) & targets
    for statement in re.findall(rf"[^;{{}}]*\b{name}\b(?:[^;{{}}]|=\s*\{{[^;{{}}]*\}})*;", text):
        assignment = _ASSIGNMENT.search(statement)
        if assignment:
            is_use = into_any_variable or bool(assignment[2])
        else:
            is_use = bool(re.search(rf"\b{name}\s*\({ARGUMENTS}\)\s*;", statement)) and "return" not in words(
                statement
            )
        if is_deliberate(statement) or not is_use:
            continue
        arguments = words(assignment[4] if assignment else statement)
        results = {assignment[1]} if assignment else arguments
        if arguments.isdisjoint(from_cut - results) and _downstream(results, flows).isdisjoint(cut):
            return True
    return False
