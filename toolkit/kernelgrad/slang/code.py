"""The outline of slangc's CUDA output: its structs and functions, their sizes, and who calls whom."""

import re
from collections import Counter
from dataclasses import dataclass

SCALAR_BYTES = {
    **dict.fromkeys(["bool", "char", "uchar", "int8_t", "uint8_t"], 1),
    **dict.fromkeys(["short", "ushort", "__half", "int16_t", "uint16_t"], 2),
    **dict.fromkeys(["int", "uint", "float", "int32_t", "uint32_t"], 4),
    **dict.fromkeys(["longlong", "ulonglong", "double", "int64_t", "uint64_t"], 8),
}
ARRAY = re.compile(r"FixedArray<(.+?) *, (\d+)>")
_TYPE = r"\w+(?:<[\w<>, *]+?>)?(?: +\*)*"
_DECLARATION = re.compile(rf"({_TYPE}) +(\w+)(?=;| =|,|\))")
# slangc indents whatever is inside a definition, so only the closing brace starts a line.
_STRUCT = re.compile(r"^struct (?:__align__\(\d+\) )?(\w+)\n\{\n(.*?)^\};", re.M | re.S)
_FUNCTION = re.compile(r"^__(?:device|global)__ [^\n=]*?(\w+)(\([^\n]*\))\n\{\n.*?^\}\n", re.M | re.S)


def _rounded_up(size: int, alignment: int) -> int:
    return (size + alignment - 1) // alignment * alignment


@dataclass
class Function:
    text: str
    parameters: list[tuple[str, str]]  # (type, name)
    first_line: int  # in the whole text, from 0


class Code:
    def __init__(self, text: str) -> None:
        text = re.sub(r'^extern "C" \{(\n.*?^\}\n\s*)^\}', r"\1", text, flags=re.M | re.S)
        self.structs = {name: _DECLARATION.findall(body) for name, body in _STRUCT.findall(text)}
        self.functions = {
            m[1]: Function(m[0], _DECLARATION.findall(m[2]), text.count("\n", 0, m.start()))
            for m in _FUNCTION.finditer(text)
        }
        self.declarations = _FUNCTION.sub("", text)
        self._calls = {
            name: [n for n in re.findall(r"\b(\w+)\(", function.text) if n in self.functions and n != name]
            for name, function in self.functions.items()
        }
        self.call_counts = Counter(callee for callees in self._calls.values() for callee in callees)
        self._layouts: dict[str, tuple[int, int]] = {}
        self._frames: dict[str, int] = {}

    def reachable(self, name: str) -> list[str]:
        """The function and all that it calls, directly or not."""
        found = [name]
        for caller in found:  # the list grows as it is walked
            found += [callee for callee in dict.fromkeys(self._calls[caller]) if callee not in found]
        return found

    def text(self, name: str) -> str:
        return "".join(self.functions[function].text for function in self.reachable(name))

    def stack_bytes(self, name: str) -> int:
        """More than a call can need: as if every callee were inlined, and no two variables shared space."""
        if name not in self._frames:
            self._frames[name] = 0
            function = self.functions[name]
            types = [t for t, _ in _DECLARATION.findall(function.text)] + [function.text.split()[1]]
            own = 2 * sum(self.layout(t)[0] for t in types)  # twice, for the compiler's temporaries
            self._frames[name] = own + sum(map(self.stack_bytes, self._calls[name]))
        return self._frames[name]

    def stored_bytes(self, name: str) -> int:
        """The size of the contexts in which a backward kernel and its callees keep intermediate values."""
        contexts = set(re.findall(r"\b(?:s_minCtx_\w+|s_bwd_prop_\w+_Intermediates_\d+)\b", self.text(name)))
        contexts &= self.structs.keys()
        nested = {inner for context in contexts for inner in self._members(context)}
        return sum(self.layout(context)[0] for context in contexts - nested)

    def layout(self, type_: str) -> tuple[int, int]:
        """A type's size and alignment under CUDA's rules."""
        if type_ not in self._layouts:
            self._layouts[type_] = self._layout(type_.strip())
        return self._layouts[type_]

    def _layout(self, type_: str) -> tuple[int, int]:
        if type_ in SCALAR_BYTES:
            return SCALAR_BYTES[type_], SCALAR_BYTES[type_]
        if type_ == "TensorView":
            return 56, 8
        if type_ in self.structs:
            size, alignment = 0, 1
            for field_size, field_alignment in (self.layout(field) for field, _ in self.structs[type_]):
                size = _rounded_up(size, field_alignment) + field_size
                alignment = max(alignment, field_alignment)
            return _rounded_up(size, alignment), alignment
        if match := ARRAY.fullmatch(type_):
            size, alignment = self.layout(match[1])
            return size * int(match[2]), alignment
        if match := re.fullmatch(r"Matrix<(\w+), (\d), (\d)>", type_):
            size, alignment = self.layout(match[1] + match[3])
            return size * int(match[2]), alignment
        if type_[:-1] in SCALAR_BYTES and type_[-1] in "1234":
            element = SCALAR_BYTES[type_[:-1]]
            count = int(type_[-1])
            return element * count, element if count == 3 else min(element * count, 16)
        return 8, 8  # a pointer

    def _members(self, struct: str) -> set[str]:
        words = {word for type_, _ in self.structs[struct] for word in re.findall(r"\w+", type_)}
        direct = words & self.structs.keys() - {struct}
        return direct.union(*map(self._members, direct))
