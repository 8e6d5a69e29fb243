"""A gradient audit that names the mistake. It needs torch and nothing else."""

from .auditor import Audit, audit
from .patterns import describe_mismatch
from .report import Finding, Report

__all__ = ["Audit", "Finding", "Report", "audit", "describe_mismatch"]
