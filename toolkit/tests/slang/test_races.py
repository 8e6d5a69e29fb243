"""The race check."""

import itertools
import re

import pytest
import torch
from torch import ones, zeros

from kernelgrad.slang.inspection import MissedBarrier, Race, load_source, race_check

pytestmark = pytest.mark.slow

READ, WRITE, ADD = range(3)
VERBS = ["read it", "wrote it", "updated it atomically"]


@pytest.fixture
def module(load):
    return load("races", races=True)


def report(launch, block, grid=1):
    """The error's lines, or None."""
    try:
        launch.launchRaw(
            *((*size, 1, 1)[:3] if isinstance(size, tuple) else (size, 1, 1) for size in (block, grid))
        )
    except RuntimeError as error:
        assert "race" in str(error)
        return str(error).splitlines()
    return None


def test_a_sum_without_atomics(module, load, run):
    head, *lines = report(module.total(x=ones(64), y=zeros(1)), 64)
    assert "kernel 'total' has a race on y[0]: thread 0 wrote it and thread 1 read it" in head
    for thread, line in zip((0, 1), lines, strict=True):
        assert re.fullmatch(rf"  thread {thread}: .*races.slang, line 10: y\[0\] = y\[0\] \+ x\[t\];", line)
    y = zeros(1)
    run(load("races").total(x=ones(64), y=y), 64)
    assert y.item() == 64


@pytest.mark.parametrize("in_shared", [False, True])
@pytest.mark.parametrize("barrier", [False, True])
def test_every_pair_of_accesses(module, in_shared, barrier):
    threads, kinds = (0, 3, 4, 9), (READ, WRITE, ADD)  # in blocks of 4
    name = "tile" if in_shared else "x"
    sources = [f"= {name}[5]", f"{name}[5] = 1", "InterlockedAdd"]
    for a, b in itertools.product(itertools.product(threads, kinds), repeat=2):
        launch = module.pair(x=zeros(6), seen=zeros(12), a=a, b=b, inShared=in_shared, barrier=barrier)
        found, same_block = report(launch, 4, 3), a[0] // 4 == b[0] // 4
        unordered = a[0] != b[0] and (not barrier if same_block else not in_shared)
        assert bool(found) == (unordered and (a[1] != b[1] or a[1] == WRITE)), (a, b)
        if found:
            head, *lines = found
            assert f"race on {name}[5]:" in head and ("different blocks" in head) != same_block
            for (thread, kind), line in zip(sorted([a, b]), lines, strict=True):
                assert f"thread {thread} {VERBS[kind]}" in head
                assert line.startswith(f"  thread {thread}:") and sources[kind] in line


def test_a_later_reader_does_not_hide_an_earlier_one(module):
    launch = module.readersThenWriter(x=zeros(1), seen=zeros(8), writer=4)
    assert report(launch, 8) is None
    assert "thread 0 read it and thread 4 wrote it, in different blocks" in report(launch, 4, 2)[0]


@pytest.mark.parametrize(
    ("form", "element", "line"),
    [
        (0, "plane[2][0]", "sum += value;"),
        (1, "count", "count++"),
        (2, "plane[3][1]", "[t % 2] = 1"),
        (3, "plane[0][1]", "length("),
        (4, "count", "tile[count]"),
    ],
)
def test_ways_to_reach_shared_memory(module, form, element, line):
    head, _, second = report(module.forms(y=zeros(8), form=form), 8)
    assert f"race on {element}:" in head and line in second


def test_different_components_and_locals_do_not_race(module):
    assert report(module.forms(y=zeros(8), form=2), 2) is None
    assert report(module.forms(y=zeros(8), form=5), 8) is None


def test_a_tree_that_lacks_a_barrier(module):
    head, *lines = report(module.tree(x=ones(64)), 64)
    assert "race on tile[1]: thread 0 read it and thread 1 wrote it" in head and "GroupMemoryBarrier" in head
    assert [line.endswith("line 64: tile[t] += tile[t + stride];") for line in lines] == [True, True]


TWO_CALLS = """groupshared float slots[2];
float first(float v) {
    slots[cudaThreadIdx().x] = v;
    GroupMemoryBarrierWithGroupSync();
    return slots[0];
}
[AutoPyBindCUDA] [CUDAKernel] void twice(TensorView<float> x) {
    float once = first(x[0]);
    x[1 + cudaThreadIdx().x] = first(once);
}"""


def test_a_race_between_two_calls_is_told_in_their_order():
    head, *lines = report(load_source(TWO_CALLS, races=True).twice(x=ones(3)), 2)
    assert "thread 1 read it in the call on line 8 and thread 0 wrote it in the call on line 9" in head
    assert [int(line.partition("line ")[2].partition(":")[0]) for line in lines] == [5, 8, 3, 9]


def test_aliased_tensors(module):
    x = torch.randn(6, 6)
    head, first, second = report(module.transpose(x=x[:4, :4], y=x.T[:4, :4].T), (4, 4))
    assert "race on x[1, 0], which is also y[1, 0]: thread (1, 0) wrote it and thread (0, 1) read it" in head
    assert first.endswith("y[at] = value;") and second.endswith("value = x[at.yx];")
    assert report(module.transpose(x=x, y=x.T), (6, 6)) is None  # each thread keeps to one element
    assert report(module.transpose(x=x[:3, ::2], y=x[:3, 1::2]), (3, 3)) is None


def test_aliases_of_different_types(module):
    y = zeros(3)
    assert report(module.bytes(x=y.view(torch.uint8), y=y, step=2), 8) is None
    assert (
        "race on x[4], which is also y[1]:" in report(module.bytes(x=y.view(torch.uint8), y=y, step=1), 8)[0]
    )


def test_gradients(module):
    pairs = {"x": (ones(8), zeros(8)), "w": (ones(1), zeros(1)), "y": (zeros(8), ones(8))}
    for launch in (module.once, module.once.fwd, module.subscripts.fwd, module.subscripts.bwd):
        assert report(launch(**pairs), 4, 2) is None
    head, *lines = report(module.once.bwd(**pairs), 8)
    assert "'once.bwd' has a race on w.grad[0]: thread 0 wrote it and thread 1 wrote it" in head
    assert [line.endswith("w.loadOnce(0);") for line in lines] == [True, True]


def test_a_long_launch_is_checked_to_its_end(module, four_workers):
    n = 1 << 20
    launch = module.pair(x=zeros(6), seen=zeros(n), a=(0, READ), b=(n - 1, ADD), inShared=False, barrier=True)
    assert f"thread 0 read it and thread {n - 1} updated it" in report(launch, 256, n // 256)[0]


def test_a_check_counts_atomic_additions_into_tensors(module, load, run):
    pairs = {"x": (ones(8), zeros(8)), "w": (ones(1), zeros(1)), "y": (zeros(8), ones(8))}
    x, bins = zeros(512, dtype=torch.int32), zeros(8, dtype=torch.int32)
    with race_check() as seen:
        run(module.subscripts.bwd(**pairs), 8)
        assert seen.atomics == 16
        run(load("blocks", races=True).histogram(x=x, bins=bins, sum=zeros(1)), 512)
    assert seen.atomics == 16 + 2 * 9


def test_a_check_finds_races_in_any_module(load, run):
    launch = load("races").total(x=ones(64), y=zeros(1))
    with pytest.raises(Race, match=r"race on y\[0\]"), race_check():
        run(launch, 64)
    run(launch, 64)
    with pytest.raises(MissedBarrier), race_check():
        run(load("blocks", races=True).trips(x=zeros(2)), 4)
