"""What lessons and exercises may ask about a module."""

import re
import shutil
from pathlib import Path
from typing import Any

from . import cache, cuda, toolchain
from .compile import CompileError, preludes
from .load import load_source
from .module import Launch, Module, RaceCheck, always_checked, on_launch, race_check
from .races import MissedBarrier, Race

__all__ = [
    "CompileError",
    "Launch",
    "MissedBarrier",
    "Module",
    "Race",
    "RaceCheck",
    "always_checked",
    "build_seconds",
    "defines",
    "on_launch",
    "problem",
    "race_check",
    "generated_code",
    "gpu_resources",
    "load_source",
    "nvcc_report",
    "source",
    "stored_bytes",
]


def source(module: Module) -> str:
    return _real(module)._source.text


def defines(module: Module) -> dict[str, Any]:
    return dict(_real(module)._source.defines)


def problem(device: str = "cpu") -> str | None:
    """What keeps Slang from running on a device here and how to mend it, or None."""
    return toolchain.problem() or (cuda.problem() if device == "cuda" else None)


def generated_code(module: Module) -> str:
    """The compiler's CUDA, without its prelude."""
    return _real(module)._compiled.cuda


def stored_bytes(module: Module, kernel_name: str) -> int:
    """Bytes per thread that the backward pass keeps for its reverse sweep, callees included.

    This is the size of the generated context structs under CUDA's layout. A function counts once,
    however often it is called, unless its caller's context holds several of its own.
    """
    return _backward(module, kernel_name)["stored"]


def build_seconds(module: Module) -> float:
    """How long slangc and the C++ compiler took, when they built this module."""
    return _real(module)._compiled.seconds + module._library(module._checks).seconds


_NVCC_STATISTIC = re.compile(r"ptxas info|\s+\d+ bytes stack frame")


def nvcc_report(module: Module) -> str | None:
    """What nvcc says when it compiles the module for sm_90, or None without nvcc."""
    if not (nvcc := shutil.which("nvcc")):
        return None
    compiled = module._compiled
    text = "\n".join([compiled.cuda_options, (preludes() / "prelude.cu").read_text("utf-8"), compiled.cuda])

    def build(out: Path) -> None:
        (out / "all.cu").write_text(text, "utf-8")
        flags = ["-std=c++17", "-arch=sm_90", "-cubin", "-w", "-Xptxas", "-v", "-DSLANG_CUDA_ENABLE_HALF=1"]
        result = toolchain.run([nvcc, *flags, "all.cu"], out)
        if result.returncode:
            errors = "\n".join(line for line in result.stderr.splitlines() if not _NVCC_STATISTIC.match(line))
            raise CompileError(f"nvcc could not compile {module._source.label}:\n{errors[:2000]}")
        for file in out.glob("all.*"):
            file.unlink()
        (out / "report").write_text(result.stdout + result.stderr, "utf-8")

    report = cache.entry(cache.digest(text, toolchain.fingerprint(nvcc)), build) / "report"
    return report.read_text("utf-8")


def gpu_resources(module: Module, kernel_name: str) -> tuple[int, int] | None:
    """The backward kernel's registers and bytes of stack on sm_90, or None without nvcc."""
    _backward(module, kernel_name)
    if (report := nvcc_report(module)) is None:
        return None
    name = f"__kernel__{kernel_name}_bwd_diff"
    pattern = (
        rf"properties for (?:{name}|_Z{len(name)}{name}\w+)\s+(\d+) bytes stack frame.*?Used (\d+) registers"
    )
    if not (match := re.search(pattern, report, re.S)):
        raise RuntimeError(f"nvcc reported nothing on {name}:\n{report}")
    return int(match[2]), int(match[1])


def _real(module: Module) -> Module:
    module.DiffTensorView  # noqa: B018 (the stand-in for a cell that did not compile raises here)
    return module


def _backward(module: Module, kernel_name: str) -> dict[str, int]:
    getattr(module, kernel_name)  # raises with the names of the kernels that there are
    modes = module._compiled.kernels[kernel_name]["modes"]
    if "bwd" not in modes:
        raise ValueError(f"kernel '{kernel_name}' has no backward pass. Mark it [Differentiable].")
    return modes["bwd"]
