"""Hands a launch on CUDA tensors over to slangtorch."""

import copy
import functools
import importlib.util
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from . import imports, toolchain
from .arguments import Arguments
from .builtin_slopes import with_right_slopes
from .compile import compile_slang
from .signature import Parameter
from .source import Source

OPTIONS = {
    "skipSlang",
    "verbose",
    "skipNinjaCheck",
    "slangGenLineInfo",
    "cudaFastMath",
    "cudaGenLineInfo",
    "extraSlangFlags",
    "extraCudaFlags",
}
# As GCC, Clang and MSVC report one of the toolkit's headers.
_MISSING_HEADER = re.compile(r"[ '](cu\w*\.h|crt/\w+\.h)(?:'?: No such file|' file not found)")


def problem() -> str | None:
    from torch.utils.cpp_extension import CUDA_HOME

    if CUDA_HOME is None:
        return "Slang on a GPU needs the CUDA toolkit. Install it and set CUDA_HOME, or use the CPU."
    return None


def load(source: Source, options: dict[str, Any]) -> Any:
    try:
        slangtorch = _import_slangtorch()
    except ImportError as error:
        raise toolchain.MissingTool("CUDA tensors need slangtorch. Run: pip install slangtorch") from error
    if reason := problem():
        raise toolchain.MissingTool(reason)
    _adapt(slangtorch, source.repair)
    # slangtorch's default is fast maths, under which a GPU would not give the CPU's values.
    options = {"cudaFastMath": False} | options
    # It appends to the lists that it is given.
    return slangtorch.loadModule(**inputs(source), **copy.deepcopy(options))


def inputs(source: Source) -> dict[str, Any]:
    """What slangtorch compiles: the cache's copy, which holds any repairs, and beside which it may build."""
    folder = compile_slang(source).folder
    return {
        "fileName": str(folder / "src" / source.file_name),
        # It would write -DKEY=None.
        "defines": {key: "" if value is None else value for key, value in source.defines.items()},
        "includePaths": [str(path) for path in source.search_from(folder)],
    }


def _import_slangtorch() -> Any:
    """The real one, even where this package stands in for it in sys.modules."""
    ours = sys.modules[__name__.rpartition(".")[0]]
    stands_in = sys.modules.get("slangtorch") is ours
    if stands_in:
        del sys.modules["slangtorch"]
    try:
        return importlib.import_module("slangtorch.slangtorch")
    finally:
        if stands_in:
            sys.modules["slangtorch"] = ours


def _adapt(slangtorch: Any, repair: bool = True) -> None:
    # It chose a compiler when it was imported.
    vars(slangtorch).update(
        slangcPath=str(toolchain.slangc()),
        jit_compile=functools.partial(_build_extension, repair),
        parseDepfile=_dependencies,
    )
    if not shutil.which("ninja"):  # pip installed it, but the environment may not have been activated
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])


def _build_extension(repair: bool, name: str, sources: list[str], **options: Any) -> Any:
    if repair:
        _repair_sources(sources)
    # slangtorch 1.3.22 asks for C++17, which would override the C++20 that PyTorch's headers need.
    for key in ("extra_cflags", "extra_cuda_cflags"):
        options[key] = [flag for flag in options[key] or () if not flag.endswith("c++17")]
    options["extra_cflags"] += _flags_for_library_headers()
    # Slang's prelude draws a megabyte of warnings, which would bury any error.
    options["extra_cuda_cflags"].append("-w")
    # It would wait for ever on the marker that a killed build leaves. Its own lock keeps live builds apart.
    Path(options["build_directory"], "lock").unlink(missing_ok=True)
    try:
        return importlib.import_module("slangtorch.util").jit_compile(name, sources, **options)
    except RuntimeError as error:
        if header := _MISSING_HEADER.search(str(error)):
            raise toolchain.MissingTool(_toolkit_lacks(header[1])) from None
        raise


def _flags_for_library_headers() -> list[str]:
    """PyTorch includes cuSPARSE's and cuBLAS's headers. A toolkit may lack them, but pip installed a copy."""
    packages = importlib.util.find_spec("nvidia")
    if packages is None or toolchain.WINDOWS:
        return []
    places = packages.submodule_search_locations or []
    folders = [folder for place in places for folder in sorted(Path(place).glob("*/include"))]
    # These are searched last, so the toolkit's own headers still match its nvcc.
    return [f"-idirafter {shlex.quote(str(folder))}" for folder in folders]


def _toolkit_lacks(header: str) -> str:
    from torch.utils.cpp_extension import CUDA_HOME

    return (
        f"Slang on a GPU needs the CUDA toolkit's {header}, and PyTorch did not find it in {CUDA_HOME}. "
        "Set CUDA_HOME to the folder of a whole toolkit, such as /usr/local/cuda, and start Python again."
    )


def _repair_sources(sources: list[str]) -> None:
    """slangtorch runs slangc itself, so the repairs that edit the CUDA are made again."""
    for file in map(Path, sources):
        if file.suffix == ".cu":
            file.write_text(with_right_slopes(file.read_text("utf-8")), "utf-8")


def _dependencies(depfile: str) -> list[tuple[str, float]]:
    """slangtorch's own reader splits a path at its spaces."""
    return [(str(file), file.stat().st_mtime) for file in imports.listed(Path(depfile))]


def keywords(parameters: list[Parameter], arguments: Arguments) -> dict[str, Any]:
    """The checked arguments, in the one form of each that slangtorch's binding accepts."""
    tensors: Iterator[Any] = iter(arguments.tensors)
    scalars = iter(arguments.scalars)

    def build(parameter: Parameter, raw: bool) -> Any:
        if parameter.kind in ("tensor", "scalar"):
            return next(tensors if parameter.kind == "tensor" else scalars)
        if parameter.kind == "pair":
            value, gradient = next(tensors), next(tensors)
            if gradient is None:
                # slangtorch's own stand-in is one float32, which a derivative kernel would overrun.
                gradient = value.new_empty(1) if arguments.mode == "forward" else torch.zeros_like(value)
            return (value, (gradient,)) if raw else (value, gradient)
        return tuple(build(part, raw) for part in parameter.parts)

    # slangtorch converts nothing inside a parameter that is an array.
    return {parameter.name: build(parameter, raw=parameter.kind == "array") for parameter in parameters}
