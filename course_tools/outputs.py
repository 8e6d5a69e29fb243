"""Writes a command's files into a folder, and first copies aside whatever there is somebody's own work."""

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tempfile
import unicodedata
import uuid
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path, PurePosixPath

from .files import require_folder, write_whole, writing_into

RECORD = ".course-outputs.json"
_FORMAT = 1
_MOST_NAMED = 12

# A file's digests, by its name. It has several only while it is being replaced.
_Digests = dict[str, list[str]]


def write_outputs(
    folder: Path,
    files: Mapping[str, bytes],
    *,
    command: str,
    remove_stale: bool,
    keep_beside: bool = False,
    keep_all: bool = False,
    also_remove: Iterable[str] = (),
    disposable: Iterable[str] = (),
) -> Path | None:
    """Write `files`, whose keys are POSIX paths from `folder`. The result is where copies were kept, if any.

    A file that must be replaced or removed, and is not as `command` wrote it, is first copied into a new
    `earlier-N` in the folder, and named on stderr.

    `remove_stale` removes what `command` wrote before and does not write now. `also_remove` names further
    files to remove, such as those of a release that kept no record. `keep_beside` puts the copies in
    `FOLDER-earlier-N`, for a folder that is handed out. `keep_all` also copies, with no message, the files
    that are as `command` wrote them. `disposable` names files that need no copy, such as those that git has.
    """
    require_folder(folder)
    with writing_into(folder):
        _require_usable_names(folder, files)
        record = _read_record(folder)
        earlier = (record or {}).get(command, {})
        others = [digests for name, digests in (record or {}).items() if name != command]

        stale = {*(earlier if remove_stale else ()), *filter(_is_inside, also_remove)} - files.keys()
        stale = {name for name in stale if _is_entry(folder, name)}
        stale -= {name for digests in others for name in _unchanged(folder, stale, digests)}
        blocking = {entry for name in [*files, RECORD] for entry in _blocking(folder, name)}
        existing = {name for name in files if _is_entry(folder, name)}
        new = {name: [_digest(data)] for name, data in files.items()}
        current = {name for name in existing if _digest_at(folder / name) in new[name]}

        lost = stale | blocking | (existing - current)
        if record is None and _is_entry(folder, RECORD):
            lost.add(RECORD)
        theirs = lost - _unchanged(folder, lost, earlier) - set(disposable)
        to_copy = set(theirs)
        if keep_all:
            to_copy |= lost | existing | {name for name in earlier if _is_entry(folder, name)}
        place = _keep_copies(folder, sorted(to_copy), keep_beside) if to_copy else None
        if theirs:
            print(_notice(folder, sorted(theirs), command, place), file=sys.stderr)

        for name in sorted(stale | blocking):
            _remove(folder, name)
        # Until the last file is written, either version of each is known as this command's.
        both = {name: sorted({*earlier.get(name, ()), *new.get(name, ())}) for name in {*earlier, *new}}
        _write_record(folder, command, both)
        for name, data in files.items():
            # Where case is ignored, a stale name may have been this very file.
            if name not in current or not (folder / name).exists():
                _write(folder / name, data)
        remaining = {name: digests for name, digests in earlier.items() if _is_entry(folder, name)}
        _write_record(folder, command, new if remove_stale else remaining | new)
    return place


def recorded_outputs(folder: Path, command: str) -> set[str]:
    """The files in `folder` that `command` wrote, whether or not they were edited since."""
    return {name for name in (_read_record(folder) or {}).get(command, {}) if _is_entry(folder, name)}


def unchanged_outputs(folder: Path, command: str) -> set[str]:
    """The files in `folder` that are still as `command` wrote them."""
    digests = (_read_record(folder) or {}).get(command, {})
    return _unchanged(folder, digests, digests)


def _read_record(folder: Path) -> dict[str, _Digests] | None:
    """By command. Without a usable record no file counts as ours, which costs only some copies."""
    if _digest_at(folder / RECORD) is None:
        return None
    try:
        stored = json.loads((folder / RECORD).read_bytes())
        if stored["format_version"] != _FORMAT:
            return None
        return {
            command: {name: list(map(str, digests)) for name, digests in files.items() if _is_inside(name)}
            for command, files in stored["commands"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _write_record(folder: Path, command: str, digests: _Digests) -> None:
    commands = (_read_record(folder) or {}) | {command: digests}
    text = json.dumps({"format_version": _FORMAT, "commands": commands}, indent=1, sort_keys=True)
    _write(folder / RECORD, f"{text}\n".encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_at(path: Path) -> str | None:
    """None for anything but a plain file. No command writes a link."""
    return _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def _folded(name: str) -> str:
    """The same for any two names that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _unchanged(folder: Path, names: Iterable[str], digests: _Digests) -> set[str]:
    known = {(_folded(name), digest) for name, versions in digests.items() for digest in versions}
    return {
        name
        for name in names
        if _is_entry(folder, name) and (_folded(name), _digest_at(folder / name)) in known
    }


def _is_inside(name: str) -> bool:
    path = Path(name)  # On Windows, this also sees a drive or a backslash.
    is_plain = path.as_posix() == name and "\0" not in name and _folded(name) not in (".", RECORD)
    return is_plain and not path.anchor and ".." not in path.parts


def _require_usable_names(folder: Path, names: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if not _is_inside(name):
            raise ValueError(f"{name!r} is not the name of a file inside {folder}, and nothing was written.")
        other = first.setdefault(_folded(name), name)
        if other != name and _ignores_case(folder):
            raise ValueError(f"{other} and {name} would be one file in {folder}, so nothing was written.")


def _ignores_case(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix=".case", dir=folder) as file:
        return (folder / Path(file.name).name.upper()).exists()


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _parents(name: str) -> list[str]:
    """The outermost first."""
    return [parent.as_posix() for parent in reversed(PurePosixPath(name).parents[:-1])]


def _is_entry(folder: Path, name: str) -> bool:
    """Whether a file or a link has this name, with no link on the way to it."""
    if not all(_is_real_folder(folder / parent) for parent in _parents(name)):
        return False
    return os.path.lexists(folder / name) and not _is_real_folder(folder / name)


def _blocking(folder: Path, name: str) -> list[str]:
    """A file or link where one of this file's folders is due, or the contents of a folder in its place."""
    for parent in _parents(name):
        if not _is_real_folder(folder / parent):
            return [parent] if os.path.lexists(folder / parent) else []
    if not _is_real_folder(folder / name):
        return []
    inside = (
        Path(parent, each) for parent, folders, files in os.walk(folder / name) for each in folders + files
    )
    return [path.relative_to(folder).as_posix() for path in inside if not _is_real_folder(path)]


def _keep_copies(folder: Path, names: list[str], beside: bool) -> Path:
    """The place appears only once every copy in it is whole."""
    if beside and folder.name in ("", ".."):
        folder = folder.resolve()
    parent, prefix = (folder.parent, f"{folder.name}-") if beside else (folder, "")
    places = (parent / f"{prefix}earlier-{number}" for number in count(1))
    place = next(each for each in places if not os.path.lexists(each))
    partial = parent / f".{uuid.uuid4().hex}.part"
    try:
        for name in names:
            try:
                _copy(folder / name, partial / name)
            except OSError as error:
                raise OSError(error.errno, error.strerror or str(error), str(place / name)) from None
        partial.rename(place)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return place


def _copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(copy):  # Two spellings of one name, where case is ignored.
        return
    if source.is_symlink():
        # A relative link would lead nowhere from its new place.
        copy.symlink_to(source.parent.resolve() / source.readlink(), target_is_directory=source.is_dir())
    else:
        shutil.copy2(source, copy)


def _notice(folder: Path, names: list[str], command: str, place: Path | None) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    return (
        f"`course {command}` replaces or removes files in {folder} that were edited, or that it has no "
        f"record of writing: {listed}. Kept a copy of each in {place}."
    )


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # The first folder that still holds something ends this.
        for parent in reversed(_parents(name)):
            (folder / parent).rmdir()


def _write(path: Path, data: bytes) -> None:
    if _is_real_folder(path):  # Its files were kept and removed, so only empty folders are left.
        for parent, _, _ in os.walk(path, topdown=False):
            os.rmdir(parent)
    write_whole(path, data)
