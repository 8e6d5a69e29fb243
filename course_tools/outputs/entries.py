"""Looking at an output folder without following its links. A name is a POSIX path from the folder."""

import os
import unicodedata
from pathlib import Path, PurePosixPath


def folded(name: str) -> str:
    """The same for any two names that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def parents(name: str) -> list[str]:
    """For "a/b/c", these are "a" and "a/b"."""
    return [parent.as_posix() for parent in reversed(PurePosixPath(name).parents[:-1])]


def is_entry(folder: Path, name: str) -> bool:
    """Whether a file or a link has this name, with no link on the way to it."""
    if not all(is_real_folder(folder / parent) for parent in parents(name)):
        return False
    return os.path.lexists(folder / name) and not is_real_folder(folder / name)


def entries_under(folder: Path, name: str) -> set[str]:
    """The files and links that have this name, or are anywhere inside the folder that has it."""
    if not is_real_folder(folder / name):
        return {name} if is_entry(folder, name) else set()
    found = set()
    for child in os.listdir(folder / name):
        found |= entries_under(folder, f"{name}/{child}")
    return found


def obstacles(folder: Path, name: str) -> set[str]:
    """What prevents a file with this name: an entry in place of one of its folders, or a folder in its place."""
    for parent in parents(name):
        if is_entry(folder, parent):
            return {parent}
    return entries_under(folder, name) - {name}
