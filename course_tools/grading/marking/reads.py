"""Which files a lesson's own code reads while it grades, so that a change to one makes stored marks stale."""

import contextlib
import hashlib
import json
import os
import site
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from platformdirs import user_cache_dir

Reads = dict[str, str]
"""From each path to its state. A path that ends in a slash stands for a folder's list of names."""

_IMPORT_SYSTEM = "<frozen importlib._bootstrap_external>"


def watch(lesson: str, log: str) -> None:
    """Runs in the grading kernel. Each path goes into `log` at once, since the kernel may die."""
    # Python's own files, this kernel's scratch folder, and what the compilers keep.
    folders = [
        sys.prefix,
        sys.base_prefix,
        site.getusersitepackages(),
        tempfile.gettempdir(),
        user_cache_dir(),
    ]
    ignored = tuple(os.path.join(each, "") for each in [*folders, "/proc", "/sys", "/dev"])
    home = os.path.join(lesson, "")
    seen: set[str] = set()
    stream = open(log, "a", buffering=1, encoding="ascii")  # noqa: SIM115 (it lives as long as the kernel)

    def note(path: Any, ending: str = "") -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            return
        name = _source_of(os.path.abspath(os.fsdecode(path))) + ending
        is_new = name not in seen and not os.path.join(name, "").startswith(ignored)
        if is_new and _is_called_from(home, seen):
            seen.add(name)
            stream.write(json.dumps(name) + "\n")

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):
            note(arguments[0])
        elif event in ("os.listdir", "os.scandir") and not _is_importing():
            note(arguments[0], os.sep)
        elif event == "sqlite3.connect":
            note(arguments[0])

    sys.addaudithook(on_event)
    real_stat = os.stat

    # Asking whether a file exists raises no audit event.
    def stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        note(path)
        return real_stat(path, *arguments, **options)

    for supporting in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if real_stat in supporting:
            supporting.add(stat)
    os.stat = stat


def _is_called_from(folder: str, loaded: set[str]) -> bool:
    """From the lesson's code, or from a module that it loaded: a hidden case may be defined in one."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(folder) or os.path.normpath(file) in loaded:
            return True
        frame = frame.f_back
    return False


def _source_of(path: str) -> str:
    """A compiled module stands for its source."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) != "__pycache__":
        return path
    return os.path.join(os.path.dirname(folder), f"{name.partition('.')[0]}.py")


def _is_importing() -> bool:
    return sys._getframe(2).f_code.co_filename == _IMPORT_SYSTEM  # noqa: SLF001


def logged(log: Path) -> set[str]:
    if not log.is_file():
        return set()
    paths = set()
    for line in log.read_text("ascii").splitlines():
        with contextlib.suppress(ValueError):  # The kernel may have died in the middle of a line.
            paths.add(json.loads(line))
    return paths


class States:
    """Each path is looked at once in a run, however many notebooks depend on it."""

    def __init__(self) -> None:
        self._known: Reads = {}

    def of(self, paths: Iterable[str]) -> Reads:
        for path in set(paths) - self._known.keys():
            self._known[path] = _state(path)
        return {path: self._known[path] for path in sorted(paths)}

    def are_as(self, reads: Mapping[str, str]) -> bool:
        return self.of(reads) == reads


def _state(path: str) -> str:
    try:
        if path.endswith(os.sep):
            return hashlib.sha256(ascii(sorted(os.listdir(path))).encode()).hexdigest()
        if not os.path.isfile(path):
            return "folder" if os.path.isdir(path) else "absent"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return "absent"
