"""groupshared variables: where they live on the CPU, and which expressions read or write them."""

import math
import re
from enum import Enum, auto
from typing import NamedTuple

from .code import ARRAY, Code

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|->\w+|\.[A-Za-z_]\w*|\w+|[*&](?=[\w(*&])|\s+|.')
_CLOSER = {"(": ")", "[": "]"}


class Shared(NamedTuple):
    name: str  # in the generated code
    type: str
    shape: list[int]
    bytes: int

    @property
    def written(self) -> str:
        return re.sub(r"_\d+$", "", self.name)


def shared_variables(code: Code, kernel: str | None = None) -> list[Shared]:
    """Those of the module, or only those that one kernel uses."""
    found = []
    for type_, name in re.findall(r"__shared__ (.*?) +(\w+);", code.declarations):
        shape: list[int] = []
        element = type_
        while array := ARRAY.fullmatch(element):
            shape.append(int(array[2]))
            element = array[1]
        if kernel is None or re.search(rf"\b{name}\b", code.text(kernel)):
            found.append(Shared(name, type_, shape, code.layout(type_)[0]))
    return found


def declaration(variables: list[Shared]) -> str:
    members = "".join(f"{variable.type} {variable.name}; " for variable in variables)
    places = "".join(f"#define {v.name} (((SharedMemory*)shared_memory)->{v.name})\n" for v in variables)
    return f"struct SharedMemory {{ {members}}};\n{places}"


def preparation(variables: list[Shared]) -> str:
    """The statements that start a block."""
    shares = (f"share({number}, {v.name}, {math.prod(v.shape)}); " for number, v in enumerate(variables))
    return "reserve(shared_memory, sizeof(SharedMemory)); " + "".join(shares) if variables else ""


class _Kind(Enum):
    VALUE = auto()
    PLACE = auto()  # memory that may be shared
    POINTER = auto()  # to such memory


class Accesses:
    """Wraps each access in the READING or WRITING of cpp/races.h. A pointer is followed into the function
    that it is passed to, so callers must be marked first. Whether it leads to shared memory is tested at run time.
    """

    def __init__(self, code: Code) -> None:
        self._code = code
        self._kinds = {variable.name: _Kind.PLACE for variable in shared_variables(code)}
        self._tokens: list[str] = []  # what is left of the line, reversed

    def marked(self, function: str) -> str:
        head, *body = function.split("\n")
        return "\n".join([head, *map(self._statement, body)]) if self._kinds else function

    def _statement(self, line: str) -> str:
        if self._kinds.keys().isdisjoint(re.findall(r"\w+", line)):
            return line
        self._tokens = _TOKEN.findall(line)[::-1]
        text, kind = self._sequence("")
        if kind is _Kind.POINTER and (assigned := re.match(r"[\w<>, *]*?(\w+) = ", line)):
            self._kinds.setdefault(assigned[1], _Kind.POINTER)
        return text

    def _sequence(self, closer: str, grouping: bool = False) -> tuple[str, _Kind]:
        """Operands and whatever stands between them. A place alone in grouping brackets is still a place."""
        text, kind = "", _Kind.VALUE
        while self._tokens and self._tokens[-1] != closer:
            operand, found = self._operand()
            following = "".join(reversed(self._tokens[-3:]))
            if found is _Kind.PLACE and grouping and not text and following.startswith(closer):
                kind = found
            elif found is _Kind.POINTER or (operand.endswith("->rows") and following == " + "):
                kind = _Kind.POINTER
            elif found is _Kind.PLACE:
                operand = f"({'WRITING' if following == ' = ' else 'READING'}({operand}))"
            text += operand
        if closer:
            text += self._tokens.pop()
        return text, kind

    def _operand(self) -> tuple[str, _Kind]:
        text = self._tokens.pop()
        if text in ("*", "&") and re.match(r"[\w(*&]", self._tokens[-1]):
            operand, kind = self._operand()
            if kind is not _Kind.VALUE:
                kind = _Kind.PLACE if text == "*" else _Kind.POINTER
            return text + operand, kind
        kind = self._kinds.get(text, _Kind.VALUE)
        if text == "(":
            inside, kind = self._sequence(")", grouping=True)
            text += inside
        elif not re.match(r"\w", text):
            return text, kind
        while self._tokens and re.match(r"[(\[]|\.\w|->", step := self._tokens[-1]):
            self._tokens.pop()
            inside, passed = self._sequence(_CLOSER[step]) if step in _CLOSER else ("", _Kind.VALUE)
            if step == "(":
                kind = passed
                if passed is _Kind.POINTER and (callee := self._code.functions.get(text)):
                    self._kinds |= {name: passed for type_, name in callee.parameters if "*" in type_}
            elif kind is _Kind.POINTER:
                kind = _Kind.VALUE if step.startswith(".") else _Kind.PLACE
            text += step + inside
        return text, kind
