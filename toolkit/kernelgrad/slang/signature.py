"""Each kernel's parameters. Their structure is in the CUDA; names and dtypes are in the torch binding."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .code import ARRAY, SCALAR_BYTES, Code

SUFFIXES = {"forward": "", "bwd": "_bwd_diff", "fwd": "_fwd_diff"}


class Parameter(NamedTuple):
    """A parameter, or a part of one."""

    # scalar, tensor, pair (a DiffTensorView), array (also a vector or matrix), struct or unsupported
    kind: str
    name: str
    label: str  # how errors name it, such as "curve.points[2]"
    type: str  # a scalar's C type, a tensor's dtype, or a struct's name
    parts: tuple["Parameter", ...] = ()
    contiguous: bool = False

    @classmethod
    def from_json(cls, row: list) -> "Parameter":
        kind, name, label, type_, parts, contiguous = row
        return cls(kind, name, label, type_, tuple(map(cls.from_json, parts)), contiguous)

    def walk(self) -> Iterator["Parameter"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def signatures(code: Code, binding: str) -> dict[str, list[Parameter]]:
    found = {}
    for kernel, info in re.findall(r"^static [^\n]* __funcinfo__(\w+)\(\)\n\{\n([^\n]*)", binding, re.M):
        names = re.findall(r'"(\w*)"', info.split("std::make_tuple")[2])[2:]  # after the block and grid sizes
        body = re.search(rf"^void {kernel}(?:_\d+)?\(std::tuple.*?^\}}", binding, re.M | re.S)
        views = re.findall(r'"(\w+)", torch::k(\w+), (true|false)\)', body[0] if body else "")
        tensors = {path: (dtype.lower(), contiguous == "true") for path, dtype, contiguous in views}
        types = [type_ for type_, _ in code.functions[f"__kernel__{kernel}"].parameters]
        found[kernel] = [
            _describe(code, tensors, type_, name, label=name, path=name)
            for type_, name in zip(types, names, strict=False)
        ]
    return found


def host_functions(binding: str) -> list[str]:
    """What the binding exports besides kernels: the [TorchEntryPoint] functions."""
    names = re.findall(r'\bm\.def\("(\w+)"', binding)
    kernels = {name.removeprefix("__funcinfo__") for name in names if name.startswith("__funcinfo__")}
    launchers = {kernel + suffix for kernel in kernels for suffix in SUFFIXES.values()}
    return [name for name in names if name not in launchers and not name.startswith("__")]


def _describe(
    code: Code, tensors: dict[str, tuple[str, bool]], type_: str, name: str, label: str, path: str
) -> Parameter:
    """`path` is the binding's name for this part: the names that lead to it, joined by underscores."""

    def part(type_: str, name: str, label: str, step: object) -> Parameter:
        return _describe(code, tensors, type_, name, label, f"{path}_{step}")

    if type_ in SCALAR_BYTES:
        return Parameter("scalar", name, label, type_)
    if type_ == "TensorView" and path in tensors:
        return Parameter("tensor", name, label, tensors[path][0], contiguous=tensors[path][1])
    if match := ARRAY.fullmatch(type_):
        items = tuple(part(match[1], "", f"{label}[{i}]", i) for i in range(int(match[2])))
        return Parameter("array", name, label, "", items)
    if type_ not in code.structs:
        return Parameter("unsupported", name, label, type_)
    fields = [(field_type, _plain(field)) for field_type, field in code.structs[type_]]
    if type_.startswith("_VectorStorage_"):
        return _describe(code, tensors, fields[0][0], name, label, path)
    if match := re.match(r"_MatrixStorage_\w+?(\d)x(\d)", type_):
        element = re.findall(r"\w+", fields[0][0])[1]
        rows = f"FixedArray<FixedArray<{element}, {match[2]}>, {match[1]}>"
        return _describe(code, tensors, rows, name, label, path)
    if _plain(type_) == "DiffTensorView" and _plain(fields[1][0]) == "AtomicAdd":
        value = part("TensorView", "value", label, "primal")
        gradient = part("TensorView", "grad", f"{label}.grad", "diff_diff")
        return Parameter("pair", name, label, "DiffTensorView", (value, gradient))
    parts = tuple(part(field_type, field, f"{label}.{field}", field) for field_type, field in fields)
    return Parameter("struct", name, label, _plain(type_), parts)


def _plain(name: str) -> str:
    """The name in the source, without what slangc added."""
    return re.sub(r"^U_StructStorage_|_\d+$", "", name)
