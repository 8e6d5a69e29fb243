"""Makes each function that can reach a barrier one that pauses there, and resumes when it is called again.

What a paused thread still needs is kept in a frame, and cpp/blocks.h keeps a frame for each thread of a block.
This takes nothing but standard C++, where a stack for each thread would take code for each system and processor.
"""

import re

from .code import Code

BARRIER = "__syncthreads"
_LINE = re.compile(r"(AT\(\d+\) )?( *)(.*)")
_LOCAL = re.compile(r"(?!return\b)([A-Za-z_][\w<>, *]*?) +(\w+)(?: = (.*))?;")


def pausing_functions(code: Code) -> set[str]:
    direct = {name for name, function in code.functions.items() if f"{BARRIER}();" in function.text}
    return {name for name in code.functions if direct and direct.intersection(code.reachable(name))}


def resumable(code: Code, name: str, text: str, pausing: set[str]) -> str:
    """`Frame_NAME`, and `resume_NAME`, which returns whether it has paused. `text` has slangc's lines."""
    function = code.functions[name]
    head, opening, *rest = text.rstrip().split("\n")
    parts = [_LINE.findall(line)[0] for line in rest[:-1]]
    marks = [mark for mark, _, _ in parts]
    indents = [indent for _, indent, _ in parts]
    lines = [line for _, _, line in parts]
    call = re.compile(rf"\b({'|'.join([BARRIER, *sorted(pausing)])})\(")
    pauses = {row: found for row, line in enumerate(lines) if (found := call.search(line))}
    kept, passing = _move_locals(code, indents, lines, list(pauses))

    result = head[: head.index(f"{name}(")].strip()
    members = [] if result == "void" else [f"{result} result"]
    members += sorted(
        {f"Frame_{found[1]} call_{found[1]}" for found in pauses.values() if found[1] != BARRIER}
    )
    sites = {row: function.first_line + 3 + row for row in pauses}
    is_kernel = name.startswith("__kernel__")
    for row, line in enumerate(lines):
        if row in pauses and (found := call.search(line)):
            line = _pause(line, found, sites[row], is_kernel)
        line = re.sub(r"\breturn (?!true;)(.*);$", r"frame.result = \1; return;", line)
        lines[row] = re.sub(r"\breturn;$", "return false;", line)

    # A kernel's arguments are the same for every thread, so it is given them at each resumption.
    parameters = "".join(f", {type_} {parameter}" for type_, parameter in function.parameters)
    start = ""
    if not is_kernel:
        copies = "".join(f"frame.{parameter} = {parameter}; " for _, parameter in function.parameters)
        start = f"INLINE void start_{name}(Frame_{name}& frame{parameters}) {{ frame.site = 0; {copies}}}\n"
        kept, parameters = function.parameters + kept, ""
    members += [f"{type_} {local}" for type_, local in kept]
    fields = "".join(f"{member}; " for member in members)
    inline = "INLINE " if code.call_counts[name] < 2 else ""
    cases = "".join(f"case {site}: goto at_{site}; " for site in sites.values())
    return "\n".join(
        [
            f"struct Frame_{name} : Pause {{ {fields}}};",
            f"{start}{inline}bool resume_{name}(Frame_{name}& frame{parameters})",
            opening,
            *(f"auto& {local} = frame.{local};" for _, local in kept),
            *(f"{type_} {local};" for type_, local in passing),
            "CALLING(0)" if is_kernel else "",
            f"switch (frame.site) {{ {cases}}}",
            *(mark + indent + line for mark, indent, line in zip(marks, indents, lines, strict=True)),
            "return false;\n}\n",
        ]
    )


def _pause(line: str, call: re.Match[str], site: int, is_kernel: bool) -> str:
    callee = call[1]
    if callee == BARRIER:
        return f"frame.site = {site}; frame.inner = nullptr; return true; at_{site}:;"
    depth, end = 1, call.end()
    while depth:
        if line[end] == "(":
            depth += 1
        elif line[end] == ")":
            depth -= 1
        end += 1
    frame = f"frame.call_{callee}"
    arguments = line[call.end() : end - 1]
    before, after = line[: call.start()], line[end:]
    resume = f"if (resume_{callee}({frame})) return true;"
    if is_kernel:
        resume = f"CALLING({site}) {resume} CALLING(0)"
    return (
        f"start_{callee}({', '.join(filter(None, [frame, arguments]))}); "
        f"frame.site = {site}; frame.inner = &{frame}; at_{site}: {resume} "
        + (f"{before}{frame}.result{after}" if before or after != ";" else "")
    )


def _move_locals(
    code: Code, indents: list[str], lines: list[str], pauses: list[int]
) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Turns into assignments the declarations that a resumption would jump over.

    Returns those variables with their types: the ones that are needed after a pause, and the others.
    """

    def scope_end(row: int) -> int:
        later = range(row + 1, len(lines))
        return next((r for r in later if lines[r] and len(indents[r]) < len(indents[row])), len(lines))

    locals_ = {row: found for row, line in enumerate(lines) if (found := _LOCAL.fullmatch(line))}
    last_use = {word: row for row, line in enumerate(lines) for word in re.findall(r"\w+", line)}
    # Whatever follows the start of a loop that pauses can come after that pause.
    loops = [row for row, line in enumerate(lines) if line == "for(;;)"]
    turns = pauses + [row for row in loops if any(row < pause < scope_end(row + 2) for pause in pauses)]
    # Through a stored pointer, a variable can be used after its last mention.
    types = [found[1] for found in locals_.values()] + [t for s in code.structs.values() for t, _ in s]
    has_pointers = any("*" in type_ for type_ in types)
    kept: list[tuple[str, str]] = []
    passing: list[tuple[str, str]] = []
    for row, found in locals_.items():
        type_, local, value = found.groups("")
        end = scope_end(row)
        if any(row < pause < end for pause in pauses):
            needed = has_pointers or any(row < turn <= last_use[local] for turn in turns)
            if needed:
                kept.append((type_, local))
            else:
                passing.append((type_, local))
            if value.startswith("{"):  # outside a declaration, a list in braces needs its type
                value = type_ + value
            lines[row] = f"{local} = {value};" if value else ""
    return kept, passing
