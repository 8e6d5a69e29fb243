import functools
from pathlib import Path

import pytest
import torch

from kernelgrad import slang

KERNELS = Path(__file__).with_name("kernels")


@pytest.fixture(scope="session")
def load():
    """load("loops", BOUND=8) is the module of kernels/loops.slang."""

    @functools.cache
    def load(name, checked=True, races=False, repair=True, **defines):
        return slang.loadModule(
            KERNELS / f"{name}.slang", defines=defines, checked=checked, checkRaces=races, repair=repair
        )

    return load


@pytest.fixture
def run():
    """Launches one block of up to 256 threads, or enough blocks of 256."""
    return lambda launch, n=1: launch.launchRaw(blockSize=(min(n, 256), 1, 1), gridSize=(-(-n // 256), 1, 1))


@pytest.fixture
def four_workers():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)
