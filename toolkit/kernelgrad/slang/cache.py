"""Build products on disk. An entry is a directory that is used only while it is as it was built."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

FORMAT = 2
DEFAULT_MEGABYTES = 256
_MANIFEST = "manifest.json"
# Each setting has two names, and the first one that is set counts.
_FOLDER_VARIABLES = ("KERNELGRAD_CACHE_DIR", "COURSE_CACHE_DIR")
_LIMIT_VARIABLES = ("KERNELGRAD_SLANG_CACHE_MB", "COURSE_SLANG_CACHE_MB")
_IN_USE = 8  # the newest entries outlast any limit, since a build may be reading them


def root() -> Path:
    variable = _first_set(_FOLDER_VARIABLES)
    base = os.environ[variable] if variable else platformdirs.user_cache_dir("differentiable-kernels")
    return Path(base).absolute() / "slang"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def file_digest(path: str | Path) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return None


def entry(key: str, build: Callable[[Path], None], fits: Callable[[Path], bool] = lambda _: True) -> Path:
    """The directory that `build` filled for `key`. A key has several where `fits` tells them apart."""
    home = root() / f"v{FORMAT}-{key}"

    def find() -> Path | None:
        for folder in home.glob("done-*"):
            if _is_whole(folder) and fits(folder):
                with contextlib.suppress(OSError):  # the cache may be read-only
                    os.utime(folder)
                return folder
        return None

    if found := find():
        return found
    limit = _limit()
    home.mkdir(parents=True, exist_ok=True)
    os.utime(home)
    with FileLock(home / "lock"):  # the system frees it if its holder is killed
        if found := find():
            return found
        for folder in home.glob("*-*"):
            if folder.name.startswith("part-") or not _is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
        scratch = Path(tempfile.mkdtemp(prefix="part-", dir=home))
        try:
            build(scratch)
            files = (file for file in scratch.rglob("*") if file.is_file())
            digests = {str(file.relative_to(scratch)): file_digest(file) for file in files}
            (scratch / _MANIFEST).write_text(json.dumps(digests), "utf-8")
            found = scratch.rename(home / scratch.name.replace("part-", "done-"))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    _prune(limit)
    return found


def _is_whole(folder: Path) -> bool:
    """A crash or a full disk can cut a file short, and loading half a library ends the process."""
    try:
        digests = json.loads((folder / _MANIFEST).read_text("utf-8"))
    except (OSError, ValueError):
        return False
    return all(file_digest(folder / name) == expected for name, expected in digests.items())


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next((variable for variable in variables if os.environ.get(variable)), None)


def _limit() -> float:
    """In bytes."""
    variable = _first_set(_LIMIT_VARIABLES)
    text = os.environ[variable] if variable else str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"{variable} is {text!r}, which is not a number of megabytes.")
    return float(text) * 1e6


def _prune(limit: float) -> None:
    """Deletes the entries that were used longest ago, of any format, until the rest fit."""
    entries = []
    for home in root().glob("*" + "[0-9a-f]" * 20):
        with contextlib.suppress(OSError):  # another process may be pruning too
            folders = list(home.glob("*-*"))
            # A home goes with its only entry. One that has none is what a failed build left.
            for folder in folders or [home]:
                doomed = folder if len(folders) > 1 else home
                used = max(folder.stat().st_mtime, doomed.stat().st_mtime)
                entries.append((used, _bytes(doomed), doomed))
    total = 0
    for rank, (_, size, folder) in enumerate(sorted(entries, reverse=True)):
        total += size
        if total > limit and rank >= _IN_USE:
            shutil.rmtree(folder, ignore_errors=True)


def _bytes(folder: str | Path) -> int:
    with os.scandir(folder) as items:
        sizes = (_bytes(i.path) if i.is_dir(follow_symlinks=False) else i.stat().st_size for i in items)
        return 4096 + sum(sizes)
