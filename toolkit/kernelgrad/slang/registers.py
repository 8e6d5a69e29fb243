"""Finds where slangc overwrites a variable before it has copied it.

Where branches meet, slangc emits a run of copies. It orders them without regard to a value that was made by assigning
one element or field, so it can read that value's variable after another copy has replaced it. Later passes hide this,
so it is looked for in slangc's own dump of the pass that does it.
"""

import re

DUMP = ("-dump-ir-after", "eliminatePhis")
_COPY = re.compile(r"\t(?:store\((%\w+), .*\)|let  %\w+\t.*= load\((%\w+)\))")


def split_dump(stderr: str) -> tuple[str, str]:
    """slangc's diagnostics, and its dump."""
    dump = re.search(r"^### AFTER .*^###$", stderr, re.M | re.S)
    return (stderr[: dump.start()] + stderr[dump.end() :], dump[0]) if dump else (stderr, "")


def miscopied(dump: str) -> set[str]:
    """The functions that have the fault, named as in the CUDA but for the number at the end."""
    found = set()
    hint = ""
    function = ""
    written: set[str] = set()  # in this run of copies
    stale = False
    for line in dump.splitlines():
        if copy := _COPY.fullmatch(line):
            stored, loaded = copy.groups()
            if stored:
                written.add(stored)
            elif loaded in written:
                stale = True
            continue
        if stale and line.startswith(("\tunconditionalBranch(", "\tloop(")):
            found.add(function)
        written, stale = set(), False
        if line.startswith('[nameHint("'):
            hint = re.sub(r"\W+", "_", line.split('"')[1])
        elif line.startswith("func "):
            function, hint = hint, ""
    return found
