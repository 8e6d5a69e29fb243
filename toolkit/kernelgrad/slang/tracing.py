"""From a line of generated code that failed to the line of source that it came from."""

import re
import tempfile
from pathlib import Path

from .code import Code
from .compile import LABEL, Compiled
from .listing import Line, Listing
from .resident import run_slangc
from .source import Source, without_comments

_ACCESS = re.compile(r"DiffTensorView_(?:load|store)\w*\(|\.(?:load|store|data_ptr_at)<")


def source_line(compiled: Compiled, source: Source, kernel: str, site: int) -> Line | None:
    """`site` is a line's number in the generated code, or 0."""
    if not site:
        return None
    statement = compiled.cuda.split("\n")[site - 1]
    if "s_bwdProp_DiffTensorView" in statement:
        line = _line_of_adjoint(compiled, site - 1)
    elif _ACCESS.search(statement):
        line = _line_of_access(compiled, source, site - 1)
    else:
        latest_origin = next(origin for origin in reversed(compiled.origins[:site]) if origin)
        line = Line(*compiled.lines[latest_origin - 1])
    if not line or line.file != LABEL:
        return line
    so_far = without_comments("\n".join(source.padded.split("\n")[: line.number]))
    body = re.search(rf"\bvoid\s+{kernel}\s*\(.*", so_far, re.S)
    return line._replace(file=source.label, kernel_so_far=body[0] if body else "")


def _line_of_adjoint(compiled: Compiled, row: int) -> Line | None:
    """slangc's line for the call is a guess. The context that it is passed was filled in at the access."""
    rows = compiled.cuda.split("\n")
    passed = re.search(r"\(&(\w+)", rows[row])
    context = passed[1] if passed else ""
    for earlier in reversed(range(row)):
        if copy := re.search(rf" {context} = (\w+);", rows[earlier]):
            context = copy[1]
        elif f"(&{context})->" in rows[earlier] and compiled.origins[earlier]:
            line = Line(*compiled.lines[compiled.origins[earlier] - 1])
            return line if re.search(r"\w\[|\.(?:load|store)", line.text) else None
    return None


def _line_of_access(compiled: Compiled, source: Source, row: int) -> Line | None:
    """slangc knows a subscript's line only under -g1, which changes the code, but not the order of its accesses."""
    name, rows = next((name, rows) for name, rows in _accesses(compiled.cuda).items() if row in rows)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve() / source.file_name
        copy.write_text(source.padded, "utf-8")
        options = ["-target", "cuda", "-g1", *source.slangc_options(copy.parent)]
        output = run_slangc([copy, *options], copy.parent).stdout
        listing = Listing("", output, lambda file: (copy.parent / file).resolve())
    twins = _accesses(listing.text).get(name, [])
    if len(twins) != len(rows):
        return None
    file, number = listing.rows[twins[rows.index(row)]][1]
    if file == copy:
        return Line.of(LABEL, source.padded, number)
    return Line.of(str(file), file.read_text("utf-8-sig", "replace"), number) if file.is_file() else None


def _accesses(cuda: str) -> dict[str, list[int]]:
    """For each function, the lines that touch a tensor."""
    return {
        name: [row for row, text in enumerate(f.text.split("\n"), f.first_line) if _ACCESS.search(text)]
        for name, f in Code(cuda).functions.items()
    }
