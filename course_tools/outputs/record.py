"""The record, in each output folder, of what every command wrote there."""

import hashlib
import json
from pathlib import Path

from .entries import folded, is_entry

RECORD = ".course-outputs.json"
_FORMAT = 1

Digests = dict[str, list[str]]
"""A file's digests, by its name. It has several only while it is being replaced."""


def recorded_outputs(folder: Path, command: str) -> set[str]:
    """The files in `folder` that `command` wrote, whether or not they were edited since."""
    return {name for name in digests_of(folder, command) if is_entry(folder, name)}


def unchanged_outputs(folder: Path, command: str) -> set[str]:
    """The files in `folder` that are still as `command` wrote them."""
    digests = digests_of(folder, command)
    return matching(folder, set(digests), digests)


def digests_of(folder: Path, command: str) -> Digests:
    return (read_record(folder) or {}).get(command, {})


def read_record(folder: Path) -> dict[str, Digests] | None:
    """By command, or None if there is no usable record. Then no file counts as ours, which costs only copies."""
    if not _is_plain_file(folder / RECORD):
        return None
    try:
        stored = json.loads((folder / RECORD).read_bytes())
        if stored["format_version"] != _FORMAT:
            return None
        record = {}
        for command, files in stored["commands"].items():
            record[command] = {name: list(map(str, files[name])) for name in files if is_output_name(name)}
        return record
    except (ValueError, LookupError, TypeError, RecursionError, AttributeError):
        return None


def record_with(folder: Path, command: str, digests: Digests) -> bytes:
    """The contents of the folder's record, with one command's part replaced."""
    commands = (read_record(folder) or {}) | {command: digests}
    text = json.dumps({"format_version": _FORMAT, "commands": commands}, indent=1, sort_keys=True)
    return f"{text}\n".encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def matching(folder: Path, names: set[str], digests: Digests) -> set[str]:
    """Those of the names whose files have one of the digests that are given for them."""
    known = {(folded(name), version) for name, versions in digests.items() for version in versions}
    files = [name for name in names if is_entry(folder, name) and _is_plain_file(folder / name)]
    return {name for name in files if (folded(name), digest((folder / name).read_bytes())) in known}


def is_output_name(name: str) -> bool:
    """Whether it is the plain name of a file inside a folder, other than the record."""
    path = Path(name)  # On Windows, this also sees a drive or a backslash.
    if path.anchor or ".." in path.parts or "\0" in name:
        return False
    return path.as_posix() == name and folded(name) not in (".", RECORD)


def _is_plain_file(path: Path) -> bool:
    """No command writes a link, so a link is always somebody's own."""
    return path.is_file() and not path.is_symlink()
