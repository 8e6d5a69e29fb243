"""Small changes to the lines of a solution that a learner writes.

Mutation libraries change Python files and run a test suite. These are cells, and half of them are Slang.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

_OPERATORS = {
    "+": "-", "-": "+", "*": "/", "/": "*", "//": "/", "%": "/", "**": "*",
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==",
    "+=": "=", "-=": "=", "*=": "=", "/=": "=",
    "&&": "||", "||": "&&", "&": "|", "and": "or", "or": "and",
}  # fmt: skip
_NAMES = {
    "min": "max", "max": "min", "sin": "cos", "cos": "sin", "floor": "ceil", "True": "False",
    "zeros": "empty", "zeros_like": "empty_like", "new_zeros": "new_empty",
}  # fmt: skip
# An operator has a space on each side, which tells `a < b` from `TensorView<float>`, and `a * b` from `*rest`.
_OPERATOR = re.compile(rf"(?<= )(?:{'|'.join(map(re.escape, _OPERATORS))})(?= )")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d*)?(?:e-?\d+)?(?![\w.])")
_REWRITES = [
    (r"(?<=[(\[ =])-(?=[\w(])", ""),  # a minus sign
    (r"(?<=\])( +)=(?= )", r"\1+="),  # a store that adds
    (r"\.(?:contiguous|clone|detach)\(\)", ""),
    (r"\bwp\.atomic_add\((\w+), ([^,]+), (.+)\)$", r"\1[\2] = \1[\2] + (\3)"),
    (r"\b(\w+)\.InterlockedAdd\((\w+), (\w+), \w+\)", r"\1[\2] += \3"),
    (r"(\S+\]) \+= (.+)", r"\1 = \1 + \2"),  # in Warp and Taichi, `+=` on an element is atomic
    (r", (?:mask|other|device|requires_grad)=[^,()]+(?=[,)])", ""),
]
_SLANG_GUARD = (r"(?<=\bif \().+(?=\))", ["true", "false"])
_PYTHON_GUARD = (r"(?<=\bif ).+(?=:$)", ["True", "False"])
_INDEX = re.compile(r"(?<=[\[,] )[a-z]\w*(?=[\],])|(?<=\w\[)[a-z]\w*(?=[\],])")
_NOT_CODE = re.compile(r"\s*(?:$|%%|def |class |import |from |void |\[\w+\]|\"\"\")")


@dataclass(frozen=True)
class Mutant:
    change: str
    """The line before and after. It names the mutant, whatever happens to the other lines."""
    cell: str


def mutants(solution: str, starter: str) -> Iterator[Mutant]:
    is_slang = solution.startswith("%%slang")
    lines = solution.split("\n")
    counts: Counter[str] = Counter()
    for number in _learners_lines(lines, starter.split("\n")):
        line = lines[number].partition("//" if is_slang else "#")[0].rstrip()
        if _NOT_CODE.match(line):
            continue
        for changed in dict.fromkeys(_changed_lines(line, is_slang)):
            cell = "\n".join([*lines[:number], changed, *lines[number + 1 :]])
            if changed == line or not (is_slang or _is_python(cell)):
                continue
            change = f"{line.strip()} => {changed.strip()}"
            counts[change] += 1
            yield Mutant(change if counts[change] == 1 else f"{change} (number {counts[change]})", cell)


def _learners_lines(solution: list[str], starter: list[str]) -> Iterator[int]:
    matcher = SequenceMatcher(None, starter, solution, autojunk=False)
    for kind, _, _, first, end in matcher.get_opcodes():
        if kind != "equal":
            yield from range(first, end)


def _changed_lines(line: str, is_slang: bool) -> Iterator[str]:
    def with_text(found: re.Match[str], text: str) -> str:
        return line[: found.start()] + text + line[found.end() :]

    for found in _OPERATOR.finditer(line):
        yield with_text(found, _OPERATORS[found[0]])
    for found in re.finditer(r"\w+", line):
        if found[0] in _NAMES:
            yield with_text(found, _NAMES[found[0]])
    for found in _NUMBER.finditer(line):
        yield with_text(found, _other_number(found[0]))
    for found in _INDEX.finditer(line):
        if _is_in_a_subscript(line, found.start()):
            yield with_text(found, "0")
    for pattern, replacement in _REWRITES:
        for found in re.finditer(pattern, line):
            yield with_text(found, found.expand(replacement))
    guard, constants = _SLANG_GUARD if is_slang else _PYTHON_GUARD
    if condition := re.search(guard, line):
        yield from (with_text(condition, constant) for constant in constants)
    if not is_slang or (line.endswith(";") and not re.match(r"\s*\w+(?:\[\d+\])? \w+", line)):
        indent = line[: len(line) - len(line.lstrip())]
        yield indent + (";" if is_slang else "pass")


def _other_number(text: str) -> str:
    if text.isdigit():
        return str(int(text) + 1)
    return repr(round(float(text) * 1.05, 12) or 0.05)


def _is_in_a_subscript(line: str, position: int) -> bool:
    """And not in a list, which has no name before its bracket."""
    return re.search(r"\w\[[^\[\]()]*$", line[:position]) is not None


def _is_python(cell: str) -> bool:
    try:
        compile(cell, "cell", "exec")
    except SyntaxError:
        return False
    return True
