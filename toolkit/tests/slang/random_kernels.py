"""Seeded differentiable kernels, each with the same program in PyTorch.

An expression is one string that is valid in both languages. A statement is written once for each.
"""

import contextlib
import random
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import torch
from torch import Tensor

COLUMNS, BOUND = 6, 3  # inputs for each thread, and the most trips of a loop

# S is a scalar, P a scalar of at least 1, V a vector, M a square matrix, A an array of three scalars.
# {S} is any expression of that kind, {s} a variable, {K} a constant, {I} an index and {C} a condition.
FORMS = {
    "S": """{S} + {S}; {S} - {S}; {S} * {S}; {S} / {P}; {K} * {S}; -{s}; sin({S}); cos({S}); tanh({S}); abs({S});
        exp(sin({S})); log({P}); sqrt({P}); rsqrt({P}); pow({P}, sin({S})); atan2({S}, {P}); max({S}, {S});
        min({S}, {S}); lerp({S}, {S}, {S}); saturate({S}); dot({V}, {V}); length({V}); {v}[{I}]; {v}.y;
        {m}[{I}][{I}]; determinant({M}); {a}[{I}]; x[i, {I}]; x[i, 3 + {I}]; pick({C}, {S}, {S}); {p}; {S} * {K};
        constant({K}); clamp({S}, -0.75, 0.75); distance({V}, {v} + 2)""",
    "P": "{p} + {p}; {p} * {p}; {p} + abs({S}); exp(1 + sin({S}))",
    "V": """{V} + {V}; {V} - {V}; {V} * {V}; {V} * {s}; {s} * {V}; {V} / {p}; {V} * {S}; {V} / {P}; {V} + {s};
        {s} - {V}; {s} / exp(sin({V})); -{v}; sin({V}); tanh({V}); normalize({V}); lerp({V}, {V}, {S});
        max({V}, Vec({S})); mul({M}, {V}); mul({V}, {M}); mul({V}, {s}); {m}[{I}]; Vec({S}); pick({C}, {V}, {V});
        {V} * {K}; {v}.REVERSED; reflect({V}, {V})""",
    "M": "{M} + {M}; {M} * {M}; {M} * {s}; {s} * {M}; {M} / {p}; {M} - {s}; mul({M}, {M}); transpose({M}); sin({M})",
}
UPDATES = """{s} = sin({S}); {s} += {S}; {s} -= {S}; {s} *= cos({S}); {s} /= {P}; {s} = {S}; {p} += abs({S});
    {p} *= 2 + sin({S}); {v} = {V}; {v} = sin({V}); {v} += {V}; {v} *= {s}; {v} /= {p}; {v} -= {s}; {v} += {V} * {s};
    {v}[{I}] = {S}; {v}[{I}] += {S}; {m} = sin({M}); {m} += {M}; {m} *= {s}; {m} /= {p}; {m}[{I}] = {V};
    {a}[{I}] = {S}; {a}[{I}] *= {S}"""


class RandomKernel:
    """`slang` defines the kernel `name`(x, y, n), whose thread i sets y[i] from row i of x."""

    def __init__(self, seed: int) -> None:
        self.name, self._random = f"kernel{seed}", random.Random(seed)
        self._size = self._random.randint(2, 4)
        scalar = self._random.choice(["float", "float", "float", "double"])
        self._slang: list[str] = []
        self._python: list[str] = []
        self._indent, self._loops = 0, 0
        self._counters: list[str] = []
        self._helpers: list[str] = []
        for number in range(self._random.randint(0, 2)):
            self._helper(f"helper{number}")
        self._kernel()
        types = {"Num": scalar, "Vec": f"{scalar}{self._size}", "Mat": f"{scalar}{self._size}x{self._size}"}
        text = re.sub(r"\b(?:Num|Vec|Mat)\b", lambda name: types[name[0]], "\n".join(self._slang))
        text = re.sub(r"x\[i, ([^]]*)\]", rf"{scalar}(x[i, uint(\1)])", text)
        text = re.sub(r"\b(helper\d|State)\b", rf"\1_of_{seed}", text)
        self.slang = (
            text.replace("constant(", f"{scalar}(").replace("REVERSED", "xyzw"[: self._size][::-1]) + "\n"
        )

    def reference(self, x: Tensor, n: int) -> Tensor:
        text = "\n".join(self._python).replace(".REVERSED", ".flip(0)").replace(".y", "[1]")
        names = _intrinsics(self._size, x.dtype)
        exec(text, names)
        return torch.stack([names["kernel"](x, i, n) for i in range(len(x))])

    def _kernel(self) -> None:
        self._write("struct State : IDifferentiable { Num s; Vec v; }", "")
        head = f"void {self.name}(DiffTensorView x, DiffTensorView y, no_diff int n)"
        with self._block(f"[AutoPyBindCUDA] [CUDAKernel] [Differentiable] {head}", "def kernel(x, i, n)"):
            self._write("uint i = cudaThreadIdx().x; if (i >= y.size(0)) return;", "")
            self._declare("Num s0", "x[i, 0]")
            self._declare("Vec v0", f"Vec({', '.join(f'x[i, {k + 1}]' for k in range(self._size))})")
            self._locals()
            self._write("State state = { s1, v0 * v0 };", "state = State(s=s1, v=v0 * v0)")
            self._variables["s"].append("state.s")
            self._variables["v"].append("state.v")
            self._statements(self._random.randint(3, 6), depth=2)
            total = self._fill("s0 + s1 + log(p0) + state.s + a0[1] + dot(v0 + {V}, cos(state.v)) + m0[1][0]")
            self._write(f"y[i] = float({total});", f"return {total}")

    def _helper(self, name: str) -> None:
        inline = self._random.choice(["", "", "[ForceInline] ", "[PreferRecompute] "])
        head = f"[Differentiable] {inline}Vec {name}(DiffTensorView x, uint i, int n, inout Num s0, Vec v0)"
        with self._block(head, f"def {name}(x, i, n, s0, v0)"):
            self._locals()
            self._statements(self._random.randint(1, 2), depth=1)
            if self._random.random() < 0.3:
                with self._block(f"if ({(test := self._fill('{C}'))})", f"if {test}"):
                    self._write("return v0 * s1;", "return s0, v0 * s1")
            self._write(f"return {(result := self._fill('v0 + {V}'))};", f"return s0, {result}")
        self._helpers.append(name)

    def _locals(self) -> None:
        self._declare("Num s1", "x[i, 5]")
        self._declare("Num p0", "1 + s0 * s0")
        self._declare("Mat m0", f"Mat({', '.join(f'sin(v0 * {k + 1} + s1)' for k in range(self._size))})")
        self._write("Num a0[3] = { s0, s1, p0 };", "a0 = Mat(s0, s1, p0)")
        self._variables = {"s": ["s0", "s1"], "p": ["p0"], "v": ["v0"], "m": ["m0"], "a": ["a0"]}

    def _statements(self, count: int, depth: int) -> None:
        for _ in range(count):
            roll = self._random.random()
            if depth and roll < 0.35:
                self._loop(depth)
            elif depth and roll < 0.5:
                with self._block(f"if ({(test := self._fill('{C}'))})", f"if {test}"):
                    self._statements(self._random.randint(1, 2), depth - 1)
                with self._block("else", "else"):
                    self._statements(self._random.randint(0, 1), depth - 1)
            elif self._helpers and roll > 0.85:
                s, v, helper = self._fill("{s}"), self._fill("{v}"), self._random.choice(self._helpers)
                call = f"{helper}(x, i, n, {s}, {self._fill('{V}')})"
                self._write(f"{v} = {call};", f"{s}, {v} = {call}")
            else:
                target, operator, value = re.split(r" (\S?)= ", self._fill(self._choose(UPDATES)), maxsplit=1)
                new = f"{target} {operator} ({value})" if operator else value
                if item := re.fullmatch(r"([\w.]+)\[(.*)\]", target):
                    python = f"{item[1]} = replaced({item[1]}, {item[2]}, {new})"
                else:
                    python = f"{target} = {new}"
                self._write(f"{target} {operator}= {value};", python)

    def _loop(self, depth: int) -> None:
        """Every loop has one bound, since slangc mixes up unequal ones in a nest."""
        self._loops += 1
        j, rolled = f"j{self._loops}", f"[MaxIters({BOUND})]"
        heads = [
            (f"{rolled} for (int {j} = 0; {j} < {BOUND}; {j}++)", f"range({BOUND})"),
            (f"{rolled} for (int {j} = 0; {j} < n; {j}++)", "range(n)"),
            (f"{rolled} for (int {j} = 0; {j} < int(i % 4); {j}++)", "range(i % 4)"),
            (f"{rolled} for (int {j} = {BOUND - 1}; {j} >= 0; {j}--)", f"reversed(range({BOUND}))"),
            (f"int {j} = -1; {rolled} while (++{j} < n)", "range(n)"),
            (f"int {j} = -1; {rolled} for (; ++{j} < n;)", "range(n)"),
            (f"int {j} = -1; {rolled} do", "range(n)"),
            (f"[ForceUnroll] for (int {j} = 0; {j} < 2; {j}++)", "range(2)"),
        ]
        head, trips = self._random.choice(heads)
        simple = "while" in head  # slangc crashes on one that holds a loop or `continue`
        do = head.endswith(" do")
        with self._block(head, f"for {j} in {trips}", f" while ({j} + 1 < n);" * do):
            self._write(f"{j}++;" * do, "")
            self._counters.append(j)
            self._statements(self._random.randint(1, 2), 0 if simple else depth - 1)
            if self._random.random() < 0.3:
                jump = "break" if simple else self._random.choice(["break", "continue"])
                with self._block(f"if ({(test := self._fill('{C}'))})", f"if {test}"):
                    self._statements(self._random.randint(0, 1), 0)
                    if "state.s" not in self._variables["s"] and self._random.random() < 0.3:  # in a helper
                        self._write("return v0 / p0;", "return s0, v0 / p0")
                    else:
                        self._write(f"{jump};", jump)
            self._statements(1, 0)
            self._counters.pop()

    def _fill(self, form: str, depth: int = 2) -> str:
        def part(slot: re.Match[str]) -> str:
            kind = slot[1]
            if kind == "K":
                return self._random.choice(["0.5", "1.25", "2", *(f"Num({j} + 1)" for j in self._counters)])
            if kind == "I":
                return self._random.choice(["0", "1", *(f"{j} % 2" for j in self._counters * 2)])
            if kind == "C":
                return self._fill(self._random.choice(["{S} > 0.25", "{s} < {v}.y", "i % 2 == 0"]), 1)
            if kind.islower() or not depth or self._random.random() < 0.35:
                return self._random.choice(self._variables[kind.lower()])
            return f"({self._fill(self._choose(FORMS[kind]), depth - 1)})"

        return re.sub(r"\{(\w)\}", part, form)

    def _choose(self, forms: str) -> str:
        return self._random.choice(forms.split(";")).strip()

    def _declare(self, declaration: str, value: str) -> None:
        self._write(f"{declaration} = {value};", f"{declaration.split()[1]} = {value}")

    def _write(self, slang: str, python: str) -> None:
        self._slang.append("    " * self._indent + slang)
        self._python.append("    " * self._indent + python)

    @contextlib.contextmanager
    def _block(self, slang: str, python: str, tail: str = "") -> Iterator[None]:
        self._write(f"{slang} {{", f"{python}:")
        self._indent += 1
        self._write("", "pass")
        yield
        self._indent -= 1
        self._write("}" + tail, "")


def source(kernels: list[RandomKernel]) -> str:
    macros = "#define pick(test, a, b) ((test) ? (a) : (b))\n"
    return macros + "".join(kernel.slang for kernel in kernels)


def _intrinsics(size: int, dtype: torch.dtype) -> dict[str, Callable[..., object]]:
    same = "sin cos tanh abs exp log sqrt rsqrt pow atan2 dot"
    return {name: getattr(torch, name) for name in same.split()} | {
        "Num": float,
        "Vec": lambda *items: torch.stack(items).expand(size),
        "Mat": lambda *rows: torch.stack(rows),
        "State": SimpleNamespace,
        "replaced": lambda whole, k, item: torch.stack([*whole[:k], item, *whole[k + 1 :]]),
        "pick": lambda test, a, b: a if test else b,
        "constant": lambda k: torch.tensor(k, dtype=dtype),
        "clamp": torch.clamp,
        "distance": lambda a, b: (a - b).norm(),
        "max": torch.maximum,
        "min": torch.minimum,
        "lerp": lambda a, b, t: a + (b - a) * t,
        "saturate": lambda a: a.clamp(0, 1),
        "length": torch.norm,
        "normalize": lambda v: v / v.norm(),
        "reflect": lambda v, normal: v - 2 * v.dot(normal) * normal,
        "mul": lambda a, b: a @ b if b.ndim else a * b,
        "transpose": torch.t,
        "determinant": torch.det,
    }
