"""Slang kernels behind slangtorch's interface: slangtorch itself on CUDA, a CPU runner elsewhere."""

from ..extras import needing_extra

with needing_extra("slang"):
    from . import inspection
    from .load import clearShaderCaches, loadModule

clearSessionShaderCache = clearPersistentShaderCache = clearShaderCaches

__all__ = [
    "clearPersistentShaderCache",
    "clearSessionShaderCache",
    "clearShaderCaches",
    "inspection",
    "loadModule",
]
