"""Replaces the derivatives of the built-in functions for which Slang's own are wrong on part of their domain.

This edits slangc's CUDA and not the source, so that it reaches `length`, `normalize` and precompiled modules too.
Where no finite slope exists, as for `sqrt` at 0, Slang's own finite number is kept.
"""

import re

from .code import Code

# Each sets `value`, `by_x` and, for a second argument, `by_y`. T is the scalar type, and F_ its functions' prefix.
_SLOPES = {
    # Slang gives 0 for both slopes, and in forward mode for the value, wherever the base is below 1e-6.
    "pow": (
        "T value = F_pow(x, y);"
        " T by_x = x >= T(1e-6) ? value * y / x : (y == 0 ? T(0) : y * F_pow(x, y - 1));"
        " if(x <= 0 && !F_isfinite(by_x)) by_x = 0;"
        " T by_y = x > 0 ? value * F_log(x) : T(0);"
    ),
    # Slang gives the divisor no slope.
    "fmod": "T value = F_fmod(x, y); T by_x = 1; T by_y = y == 0 ? T(0) : F_round((value - x) / y);",
    # Slang caps these two slopes, by taking x or x * x to be at least 1e-7.
    "sqrt": "T value = F_sqrt(x); T by_x = T(0.5) / F_sqrt(x > 0 ? x : T(1e-7));",
    "rcp": "T value = T(1) / x; T by_x = x == 0 ? T(-1e7) : -value * value;",
}
_DERIVATIVE = re.compile(
    rf"^(?P<head>__device__ (?P<result>\w+) +_d_(?P<name>{'|'.join(_SLOPES)})(?:_vector|_matrix|_m)?_\d+"
    r"\((?P<parameters>[^\n]*)\)\n)(?:#line.*\n|\n)*\{\n(?P<body>(?:.*\n)*?)\}$",
    re.M,
)


def with_right_slopes(cuda: str) -> str:
    """The same code, with new bodies for those derivatives. A second pass changes nothing."""
    if not _DERIVATIVE.search(cuda):
        return cuda
    structs = Code(re.sub(r"^(?:#line.*)?\n", "", cuda, flags=re.M)).structs

    def rewritten(function: re.Match[str]) -> str:
        pairs = re.findall(r"\b(DiffPair_\w+) \* (\w+)", function["parameters"])
        # One that calls the scalar derivative is repaired with it.
        if not pairs or pairs[0][0] not in structs or re.search(r"\b_d_\w+\(", function["body"]):
            return function[0]
        (type_, primal), (_, differential) = structs[pairs[0][0]]
        arguments = dict(zip("xy", (name for _, name in pairs), strict=False))
        upstream = function["parameters"].split()[-1] if function["result"] == "void" else None
        lines = [
            _component(_SLOPES[function["name"]], type_, access, arguments, primal, differential, upstream)
            for access in _components(type_)
        ]
        if not upstream:
            lines = [f"{function['result']} result;", *lines, "return result;"]
        return function["head"] + "{\n" + "".join(f"    {line}\n" for line in lines) + "}"

    return _DERIVATIVE.sub(rewritten, cuda)


def _components(type_: str) -> list[str]:
    """For each scalar of a type, how to reach it. {} stands for the whole value."""
    if matrix := re.fullmatch(r"Matrix<\w+, (\d), (\d)>", type_):
        columns = "xyzw"[: int(matrix[2])]
        return [f"({{}}.rows + {row})->{column}" for row in range(int(matrix[1])) for column in columns]
    if type_[-1].isdigit():
        return [f"{{}}.{column}" for column in "xyzw"[: int(type_[-1])]]
    return ["{}"]


def _component(
    slopes: str,
    type_: str,
    access: str,
    arguments: dict[str, str],
    primal: str,
    differential: str,
    upstream: str | None,
) -> str:
    """A block for one scalar: of a backward derivative if there is an upstream gradient, else of a forward one."""
    stored = re.findall(r"__half|double|float", type_)[0]
    computed, prefix = ("double", "F64_") if stored == "double" else ("float", "F32_")

    def read(value: str) -> str:
        return f"{computed}({access.format(value)})"

    def write(target: str, value: str) -> str:
        return f"{access.format(target)} = {stored}({value});"

    statements = [f"{computed} {name} = {read(f'{pair}->{primal}')};" for name, pair in arguments.items()]
    statements.append(re.sub(r"\bT\b", computed, slopes).replace("F_", prefix))
    if upstream:
        for name, pair in arguments.items():
            statements.append(write(f"{pair}->{differential}", f"by_{name} * {read(upstream)}"))
    else:
        terms = [f"by_{name} * {read(f'{pair}->{differential}')}" for name, pair in arguments.items()]
        statements += [write(f"result.{primal}", "value"), write(f"result.{differential}", " + ".join(terms))]
    return f"{{ {' '.join(statements)} }}"
