"""Which of the toolkit's tests skip, and which count as quick."""

import os

import pytest
import torch

os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
# Idle OpenMP threads would otherwise spin on the cores that the kernels need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_itemcollected(item):
    marks = {mark.name for mark in item.iter_markers()}
    if not marks & {"gpu", "nvcc", "integration", "slow"}:
        item.add_marker(pytest.mark.quick)
    if "gpu" in marks and not torch.cuda.is_available():
        item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))
