"""groupshared memory and barriers."""

import math
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
import torch
from torch import ones, zeros
from torch.testing import assert_close

from kernelgrad.slang import inspection

pytestmark = pytest.mark.slow


@pytest.fixture(params=["checked", "unchecked", "races"])
def module(request, load):
    return load("blocks", request.param == "checked", races=request.param == "races")


@pytest.fixture
def plain(load):
    """The builds that let a race pass."""
    return [load("blocks", checked, races=False) for checked in (True, False)]


def expect_all_passes(kernel, reference, x, block, grid, **scalars):
    seed = torch.randn_like(x)
    right, gradient = torch.autograd.functional.vjp(reference, x.double(), seed.double())
    _, tangent = torch.autograd.functional.jvp(reference, x.double(), seed.double())
    y, x_grad, y_tangent = (torch.zeros_like(x) for _ in range(3))
    kernel(x=x, y=y, **scalars).launchRaw(block, grid)
    kernel.bwd(x=(x, x_grad), y=(y.clone(), seed.clone()), **scalars).launchRaw(block, grid)
    kernel.fwd(x=(x, seed), y=(y.clone(), y_tangent), **scalars).launchRaw(block, grid)
    for got, expected in ((y, right), (x_grad, gradient), (y_tangent, tangent)):
        assert_close(got.double(), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("block", [(1, 1, 1), (37, 1, 1), (1024, 1, 1), (8, 5, 1), (4, 3, 5)])
def test_a_reduction_in_a_helper_in_every_mode(module, block, four_workers):
    x = torch.randn(4 * 25, max(1, math.prod(block) - 3))
    expect_all_passes(module.softmax, lambda x: x.softmax(1), x, block, (25, 2, 2))


def test_barriers_in_a_differentiated_loop(module):
    def reference(x):
        for _ in range(3):
            x = (x.view(5, 8) + 0.1 * x.view(5, 8).sum(1, keepdim=True)).sin().flatten()
        return x

    expect_all_passes(module.rounds, reference, torch.randn(40), (8, 1, 1), (5, 1, 1), n=3)


def test_atomics_on_shared_memory_and_tensors(module, run, four_workers):
    x, bins, total = torch.randint(8, (300_001,), dtype=torch.int32), zeros(8, dtype=torch.int32), zeros(1)
    run(module.histogram(x=x, bins=bins, sum=total), len(x))
    assert bins.tolist() == x.bincount().tolist() and total.item() == x.sum().item()


def test_parts_of_vectors_structs_and_matrices(module):
    y, t = zeros(32), torch.arange(32.0)
    module.parts(y=y).launchRaw((8, 4, 1), (1, 1, 1))
    assert_close(y, (16 + t % 8) - 2 + t * (31 - t) + t * (1 + t % 2) + t)


def test_a_barrier_orders_accesses_to_a_tensor(module, run, four_workers):
    x = torch.randn(1000, 256)
    right = x.flip(1)
    run(module.reverse(x=x.view(-1)), x.numel())
    assert torch.equal(x, right)


@pytest.mark.parametrize(("n", "trips"), [(0, 0), (4, 4), (20, 7)])
def test_locals_outlive_a_barrier_in_a_loop(module, run, n, trips):
    x = torch.arange(9.0)
    run(module.carried(x=x, n=n), 9)
    assert torch.equal(x, trips * torch.arange(9.0))


def test_each_block_starts_with_garbage(module):
    x, n = zeros(3), zeros(3, dtype=torch.int32)
    module.unwritten(x=x, n=n).launchRaw((1, 1, 1), (3, 1, 1))
    assert x.isnan().all() and (n > 10**9).all()


@pytest.mark.parametrize(("absent", "waiter"), [(0, 1), (5, 0), (255, 0), (256 * 900 + 7, 256 * 900)])
def test_a_return_before_a_barrier(plain, run, four_workers, absent, waiter):
    says = rf"thread {waiter}, waits at a barrier that thread {absent} never reaches: it has returned"
    for module in plain:
        with pytest.raises(RuntimeError, match=rf"{says}.*\n.*blocks.slang, line \d+: .*after the return$"):
            run(module.returns(x=zeros(256), absent=absent), 256 * 1000)


def test_one_barrier_reached_through_different_calls(plain, run):
    for module in plain:
        with pytest.raises(RuntimeError, match="thread 3 never reaches: it waits at another") as caught:
            run(module.branches(x=zeros(2)), 8)
        few, many = str(caught.value).splitlines()[2::2]
        assert (
            "thread 0" in few and few.endswith("// few") and "thread 3" in many and many.endswith("// many")
        )


def test_loops_of_different_lengths(module, run):
    with pytest.raises(RuntimeError, match=r"thread 1, waits .* thread 0 never(?s:.*)// in the loop"):
        run(module.trips(x=zeros(2)), 4)


def test_an_index_error_after_a_barrier_names_its_thread_and_line(load, run):
    with pytest.raises(IndexError, match=r"thread 6, wrote x\[6\](?s:.*)x\[local\(\)\] = 1;"):
        run(load("blocks", True, races=False).returns(x=zeros(6), absent=99), 8)


def test_an_endless_loop_of_barriers_can_be_interrupted(plain, run):
    def interrupt(x):
        while not x.any():
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    for module in plain:
        x = zeros(2)
        threading.Thread(target=interrupt, args=[x], daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            run(module.endless(x=x), 8)


def test_more_shared_memory_than_cuda_allows(module, run):
    with pytest.raises(MemoryError, match="49156 bytes of groupshared memory"):
        run(module.greedy(x=ones(1)))


@pytest.mark.nvcc
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_the_same_source():
    text = (Path(__file__).with_name("kernels") / "blocks.slang").read_text("utf-8")
    report = inspection.nvcc_report(inspection.load_source(text.replace("12289", "12288")))
    assert "__kernel__softmax_bwd_diff" in report and "49152 bytes smem" in report
    with pytest.raises(inspection.CompileError, match="too much shared data"):
        inspection.nvcc_report(inspection.load_source(text))
