"""Compares a kernel's first derivatives with the slope of its own forward pass, and refuses a wrong one."""

from .check import SpotCheck, WrongDerivative

__all__ = ["SpotCheck", "WrongDerivative"]
