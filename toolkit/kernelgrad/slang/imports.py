"""Which other files a build depends on, and whether they have changed."""

import json
import re
import time
from pathlib import Path

from . import cache
from .source import Source

_RECORD = "imports.json"
_PRECOMPILED = ".slang-module"


def listed(depfile: Path) -> set[Path]:
    """The source files that slangc says it read."""
    words = re.findall(r"(?:\\.|\S)+", depfile.read_text("utf-8").partition(": ")[2])
    files = ((depfile.parent / re.sub(r"\\([ #:\\\[\]])|\$(\$)", r"\1\2", word)).resolve() for word in words)
    return set(filter(Path.is_file, files))


def record(source: Source, imported: set[Path], started_at: float, build: Path) -> set[Path]:
    """Stores the digest of each import, and of each place where a new file would take its place.

    Returns the precompiled modules, which slangc does not list.
    """
    folders = {*source.search, *(file.parent for file in imported)}
    precompiled = _precompiled(source, imported, folders)
    files = imported | precompiled
    folders |= {file.parent for file in precompiled}
    names = {file.relative_to(folder) for file in files for folder in folders if file.is_relative_to(folder)}
    names |= {name.with_suffix(suffix) for name in names for suffix in (".slang", _PRECOMPILED)}
    paths = files | {folder / name for folder in folders for name in names}
    digests = {str(path): cache.file_digest(path) for path in paths}
    # We cannot know which version slangc read of a file saved meanwhile, so this entry must never fit again.
    digests |= {str(file): "changed" for file in files if started_at < file.stat().st_mtime <= time.time()}
    (build / _RECORD).write_text(json.dumps(digests), "utf-8")
    return precompiled


def unchanged(build: Path) -> bool:
    digests = json.loads((build / _RECORD).read_text("utf-8"))
    return all(cache.file_digest(path) == digest for path, digest in digests.items())


def _precompiled(source: Source, imported: set[Path], folders: set[Path]) -> set[Path]:
    """Every precompiled module that is named by the source, its options, its imports or another such module."""
    found = {Path(flag).resolve() for flag in source.flags if flag.endswith(_PRECOMPILED)}
    found = set(filter(Path.is_file, found))
    texts = [source.text, *(file.read_text("utf-8", "replace") for file in imported)]
    statements = re.findall(r'import\s+(?:"([^"]+)"|([\w.]+))', "\n".join(texts))
    names = {re.sub(r"\.slang(-module)?$", "", path) or name.replace(".", "/") for path, name in statements}
    wanted = [(folder, name) for folder in folders for name in names]
    for folder, name in wanted:  # the list grows as it is walked
        for spelling in (name, name.replace("_", "-")):
            file = folder / f"{spelling}{_PRECOMPILED}"
            if file.is_file() and (file := file.resolve()) not in found:
                found.add(file)
                # It holds the names of its own imports as plain strings, among others.
                strings = set(re.findall(r"\w[\w/-]{0,199}", file.read_text("latin-1"), re.A))
                wanted += [(place, string) for place in {*folders, file.parent} for string in strings]
    return found
