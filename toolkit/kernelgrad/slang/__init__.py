"""Slang kernels behind slangtorch's interface: slangtorch itself on CUDA, a CPU runner elsewhere."""

from ._load import clearShaderCaches, loadModule

clearSessionShaderCache = clearPersistentShaderCache = clearShaderCaches

__all__ = ["clearPersistentShaderCache", "clearSessionShaderCache", "clearShaderCaches", "loadModule"]
