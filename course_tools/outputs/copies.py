"""Keeps copies of the files that a command is about to replace or remove."""

import os
import shutil
import uuid
from pathlib import Path


def keep_copies(folder: Path, names: set[str], beside: bool) -> Path:
    """Copy the files into a new `FOLDER/earlier-N`, or `FOLDER-earlier-N` if `beside`, and return that place.

    The place appears only once every copy in it is whole.
    """
    place = _new_place(folder, beside)
    partial = place.with_name(f".{uuid.uuid4().hex}.part")
    try:
        for name in sorted(names):
            try:
                _copy(folder / name, partial / name)
            except OSError as error:
                raise OSError(error.errno, error.strerror or str(error), str(place / name)) from None
        partial.rename(place)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return place


def _new_place(folder: Path, beside: bool) -> Path:
    if not beside:
        start = folder / "earlier"
    elif folder.name in ("", ".."):
        start = Path(f"{folder.resolve()}-earlier")
    else:
        start = Path(f"{folder}-earlier")
    number = 1
    while os.path.lexists(f"{start}-{number}"):
        number += 1
    return Path(f"{start}-{number}")


def _copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(copy):  # Two spellings of one name, where case is ignored.
        return
    if source.is_symlink():
        # A relative link would lead nowhere from its new place.
        copy.symlink_to(source.parent.resolve() / source.readlink(), target_is_directory=source.is_dir())
    else:
        shutil.copy2(source, copy)
