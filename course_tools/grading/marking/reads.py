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
    home, seen = os.path.join(lesson, ""), set()
    stream = open(log, "a", buffering=1, encoding="ascii")  # noqa: SIM115 (it lives as long as the kernel)

    def note(path: Any, ending: str = "") -> None:
        if isinstance(path, str | bytes | os.PathLike) and _is_called_from(home):
            name = os.path.abspath(os.fsdecode(path)) + ending
            if name not in seen and not os.path.join(name, "").startswith(ignored):
                seen.add(name)
                stream.write(json.dumps(name) + "\n")

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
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


def _is_called_from(folder: str) -> bool:
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame and not frame.f_code.co_filename.startswith(folder):
        frame = frame.f_back
    return frame is not None


def _is_importing() -> bool:
    return sys._getframe(2).f_code.co_filename == _IMPORT_SYSTEM  # noqa: SLF001


def logged(log: Path) -> set[str]:
    """A compiled module stands for its source."""
    if not log.is_file():
        return set()
    paths = set()
    for line in log.read_text("ascii").splitlines():
        with contextlib.suppress(ValueError):  # The kernel may have died in the middle of a line.
            name = json.loads(line)
            path = Path(name)
            if path.parent.name == "__pycache__":
                name = str(path.parents[1] / f"{path.name.partition('.')[0]}.py")
            paths.add(name)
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
