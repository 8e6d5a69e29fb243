"""Finds the files in a folder or a zip. Nothing is ever unpacked to disk."""

import contextlib
import io
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from ..results import Rejected

MAX_FILE_BYTES = 25 * 10**6
MAX_ARCHIVE_BYTES = 4 * 10**9
MAX_ARCHIVE_ENTRIES = 50_000

_LITTER = {"__MACOSX", "__pycache__", "site-packages", "Thumbs.db", "desktop.ini"}
# A folder may hold a class's zip, and that the students' own.
_ZIP_DEPTH = 2
_MOST_INNER_ZIPS = 2000
# RuntimeError is how zipfile reports a password, or a compression method that it lacks.
_READ_ERRORS = (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    size: int
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
    refusal: str = ""

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    @cached_property
    def is_work(self) -> bool:
        """Whether it could be a notebook, or must be explained if it is not."""
        if self.refusal or self.name.lower().endswith(".ipynb"):
            return True
        try:
            return bool(re.match(rb'\W*\{\s*"(cells|nbformat|metadata)"', self.read(100)))
        except Rejected:
            return False

    def read(self, most: int = MAX_FILE_BYTES) -> bytes:
        if self.refusal:
            raise Rejected(self.refusal)
        if self.size > MAX_FILE_BYTES:
            raise Rejected(
                f"refused: it is {self.size / 1e6:.1f} MB, over the limit of {MAX_FILE_BYTES / 1e6:.0f} MB"
            )
        try:
            with self.open() as stream:
                return stream.read(most)
        except _READ_ERRORS as error:
            raise Rejected(f"unreadable: {error}") from None


@contextlib.contextmanager
def collect(source: Path) -> Iterator[list[File]]:
    """Every file, with zips opened as folders. They can be read until the block ends."""
    with contextlib.ExitStack() as stack:
        if source.is_dir():
            files = list(_in_folder(source))
        elif not source.exists():
            raise FileNotFoundError(f"There is no folder or zip at {source}.")
        else:
            try:
                archive = stack.enter_context(zipfile.ZipFile(source))
            except zipfile.BadZipFile:
                raise ValueError(f"{source} is neither a folder nor a whole zip.") from None
            files = _in_archive(archive, archive.open)
        yield [inner for file in files for inner in _opened(file, _ZIP_DEPTH)]


def _tidy(name: str) -> str:
    """macOS decomposes accents, and a file name need not be valid Unicode."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _is_litter(part: str) -> bool:
    return part.startswith(".") or part in _LITTER


def _in_folder(root: Path) -> Iterator[File]:
    def visit(path: Path) -> Iterator[File]:
        parts = tuple(map(_tidy, path.relative_to(root).parts))
        try:
            if path.is_symlink():
                yield File(parts, 0, io.BytesIO, "refused: it is a link, and links are not followed")
            elif path.is_dir():
                for child in sorted(path.iterdir()):
                    yield from () if _is_litter(child.name) else visit(child)
            elif path.is_file():
                yield File(parts, path.stat().st_size, lambda: path.open("rb"))
        except OSError as error:
            yield File(parts, 0, io.BytesIO, f"unreadable: {error.strerror}")

    for name in sorted(os.listdir(root)):
        if not _is_litter(name):
            empty = File((_tidy(name), ""), 0, io.BytesIO, "missing: the folder holds no notebook")
            yield from list(visit(root / name)) or [empty]


def _in_archive(
    archive: zipfile.ZipFile, opener: Callable[[str], contextlib.AbstractContextManager[IO[bytes]]]
) -> list[File]:
    entries = archive.infolist()
    if len(entries) > MAX_ARCHIVE_ENTRIES or sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
        raise Rejected(
            f"refused: the zip is over the limit of {MAX_ARCHIVE_ENTRIES:,} entries "
            f"or {MAX_ARCHIVE_BYTES / 1e9:.0f} GB unpacked"
        )
    files = []
    for entry in entries:
        name = entry.filename
        if not entry.flag_bits & 0x800:  # Many tools write UTF-8 without setting its flag.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        name = _tidy(name).replace("\\", "/")
        parts = tuple(part for part in name.split("/") if part not in ("", ".", ".."))
        if ".." in name.split("/") or re.match(r"/|[A-Za-z]:/", name):
            files.append(File(parts or (name,), 0, io.BytesIO, f"refused: the path {name} leaves its folder"))
        elif parts and not name.endswith("/") and not any(map(_is_litter, parts)):
            files.append(File(parts, entry.file_size, partial(opener, entry.filename)))
    return sorted(files, key=lambda file: file.parts)


def _opened(file: File, depth: int) -> list[File]:
    if not depth or not file.name.lower().endswith(".zip"):
        return [file]

    @contextlib.contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(io.BytesIO(file.read())) as archive, archive.open(name) as stream:
            yield stream

    try:
        with zipfile.ZipFile(io.BytesIO(file.read())) as archive:
            inside = _in_archive(archive, member)
    except Rejected as error:
        return [replace(file, refusal=str(error))]
    except (*_READ_ERRORS, ValueError):
        return [replace(file, refusal="unreadable: the zip is damaged")]
    if sum(each.name.lower().endswith(".zip") for each in inside) > _MOST_INNER_ZIPS:
        depth = 1
    # Looking into any other file would unpack the zip again for each.
    return [
        inner
        for each in inside
        if each.refusal or re.search(r"(?i)\.ipynb|\.zip$", each.name)
        for inner in _opened(replace(each, parts=file.parts + each.parts), depth - 1)
    ] or [file]
