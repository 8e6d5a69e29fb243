"""Taichi kernels as PyTorch layers, with the chained interface that the stannum library introduced."""

import warnings

from ..extras import needing_extra

# From Python 3.12, a docstring of Taichi's warns when it is compiled. That happens at import if the installer
# compiled nothing, as with uv. For such a warning, the "module" is the file's path.
warnings.filterwarnings("ignore", ".*invalid escape sequence", module=r"(.*[\\/])?taichi[\\/.]")

with needing_extra("taichi"):
    from .layer import EmptyTin, Tin

__all__ = ["EmptyTin", "Tin"]
