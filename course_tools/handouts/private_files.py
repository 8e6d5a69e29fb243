"""The files in a lesson's folder, and which of them students never get."""

import re
from pathlib import Path

PRIVATE_MODULES = ("lesson", "hidden_cases", "wrong_answers")

_NOTEBOOK_FOLDERS = ("lessons", "solutions")
# Also a copy of the source, such as "lesson (old).py".
_SOURCE = re.compile(r"lesson\b.*\.py")
_NEVER_STARTS = (".", "#", "hidden_cases", "wrong_answers")
# Editors and merges leave the last five beside the real file.
_NEVER_ENDS = (".ipynb", ".pyc", "~", ".bak", ".orig", ".rej", ".swp")


def is_private(name: str) -> bool:
    """Whether a file is never handed out, whatever reads it. `name` is its POSIX path in the lesson's folder."""
    if "/" not in name and _SOURCE.match(name):
        return True
    return any(part.startswith(_NEVER_STARTS) or part.endswith(_NEVER_ENDS) for part in name.split("/"))


def folder_contents(folder: Path) -> dict[str, bytes]:
    """All that a lesson's code could use, by POSIX path. A link counts as what it leads to."""
    contents = {}
    for child in folder.iterdir():
        if child.name not in _NOTEBOOK_FOLDERS:
            for file in _files_at(child, inside=[folder.resolve()]):
                contents[file.relative_to(folder).as_posix()] = file.read_bytes()
    return contents


def _files_at(path: Path, inside: list[Path]) -> list[Path]:
    """`inside` holds the real places of the folders on the way to `path`."""
    if path.is_file():
        return [path]
    if not path.is_dir() or path.name.startswith(".") or path.name == "__pycache__":
        return []
    place = path.resolve()
    if any(folder.is_relative_to(place) for folder in inside):  # A link that leads back up would never end.
        return []
    return [file for child in path.iterdir() for file in _files_at(child, [*inside, place])]
