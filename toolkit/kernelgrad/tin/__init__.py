"""Taichi kernels as PyTorch layers, with the chained interface that the stannum library introduced."""

from ._layer import EmptyTin, Tin

__all__ = ["EmptyTin", "Tin"]
