"""The two ways to make a Module: from a file, and from text."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import cuda
from .library import Checks
from .module import Module
from .source import Source

PathLike = str | os.PathLike[str]


def loadModule(
    path: PathLike | None = None,
    defines: Mapping[str, Any] | None = None,
    includePaths: Sequence[PathLike] | None = None,
    checked: bool = True,
    *,
    checkRaces: bool = False,
    repair: bool = True,
    fileName: PathLike | None = None,
    **options: Any,
) -> Module:
    """Compiles a .slang file. Launch its kernels with `module.kernel(name=value).launchRaw(block, grid)`.

    Kernels run on the device of their tensors. On the CPU, `checked` makes an index out of range or
    an exceeded [MaxIters] bound a Python error, and `checkRaces` does so for those and for a data race.
    With `repair=False` a derivative that slangc is known to get wrong runs as it is. `fileName` is
    slangtorch's name for `path`, and its other options, such as `verbose`, are passed on to it for CUDA.
    """
    if unknown := options.keys() - cuda.OPTIONS:
        raise TypeError(f"loadModule has no option {', '.join(sorted(unknown))}.")
    named = [Path(name) for name in (path, fileName) if name is not None]
    if len(named) != 1:
        raise TypeError("loadModule takes the path of one .slang file.")
    if isinstance(includePaths, (str, os.PathLike)):
        raise TypeError("includePaths must be a list of folders.")
    file = named[0]
    search = tuple(Path(folder).resolve() for folder in (file.parent, *(includePaths or ())))
    flags = tuple(options.get("extraSlangFlags") or ())
    text = file.read_text("utf-8-sig", "replace")
    source = Source(text, file.name, str(file), search, dict(defines or {}), flags, repair=bool(repair))
    return _load(source, checked, checkRaces, options)


def load_source(
    text: str,
    defines: Mapping[str, Any] | None = None,
    checked: bool = True,
    *,
    first_line: int = 1,
    races: bool = False,
    repair: bool = True,
) -> Module:
    """Compiles Slang text, whose imports are looked for in the working directory."""
    # No import can name a file with a dot in its stem, so the text never hides one.
    source = Source(
        text,
        "cell.source.slang",
        "cell",
        (Path.cwd().resolve(),),
        dict(defines or {}),
        (),
        first_line,
        repair,
    )
    return _load(source, checked, races, {})


def clearShaderCaches() -> None:
    """slangtorch's way to drop stale builds. Ours are keyed by their contents, so there are none to drop."""


def _load(source: Source, checked: bool, races: bool, options: dict[str, Any]) -> Module:
    module = Module(source, Checks.RACES if races else Checks(bool(checked)), options)
    if module._compiled.warnings:
        print(module._compiled.warnings, file=sys.stderr)
    return module
