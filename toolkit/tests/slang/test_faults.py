"""Mistakes that would crash or hang a process become Python errors."""

import _thread
import threading

import pytest
import torch
from torch import ones, tensor, zeros

from kernelgrad.slang.inspection import always_checked, load_source


@pytest.fixture
def module(load):
    return load("faults")


@pytest.mark.parametrize("n", [1000, 1_000_000])
def test_the_first_thread_out_of_range_is_named(module, run, four_workers, n):
    with pytest.raises(IndexError) as caught:
        run(module.unguarded(x=ones(n), y=zeros(2 * n)), 2 * n)
    cause, line = str(caught.value).splitlines()
    assert cause == (
        f"kernel 'unguarded', thread {n}, read x[{n}], but x has {n} elements. Is the guard 'i >= x.size(0)'?"
    )
    assert line.endswith("faults.slang, line 6: y[i] = x[i] * x[i];")


@pytest.mark.parametrize(
    ("shape", "i", "message"),
    [
        ((4,), -1, r"wrote x\[-1\].*cannot be negative"),
        ((4,), 2**31 - 1, r"wrote x\[2147483647\]"),
        ((0,), 0, "x has 0 elements"),
        ((4, 2), 0, r"x has shape \(4, 2\), so it takes 2 indices"),
    ],
)
def test_bad_index(module, run, shape, i, message):
    with pytest.raises(IndexError, match=message):
        run(module.poke(x=zeros(shape), i=i))


def test_a_trailing_dimension_of_one_needs_no_index(module, run):
    x = zeros(2, 1)
    run(module.poke(x=x, i=1))
    assert x.tolist() == [[0], [1]]


def test_two_indices(module, run):
    with pytest.raises(IndexError, match=r"thread \(0, 3\), wrote x\[0, 3\].*'j >= x.size\(1\)'"):
        module.plane(x=zeros(4, 3)).launchRaw((2, 2, 1), (2, 2, 1))
    with pytest.raises(IndexError, match="takes 1 index"):
        run(module.plane(x=zeros(4)))


@pytest.mark.parametrize("index", [5, -1, 10**9])
@pytest.mark.parametrize(
    ("name", "what"), [("a", "array of 3"), ("v", "vector"), ("m", "matrix"), ("d", "array")]
)
def test_local_indices(module, run, name, what, index):
    with pytest.raises(IndexError, match=f"index {index} of an? {what}"):
        run(module.locals(x=ones(1), **dict.fromkeys("avmd", 0) | {name: index}))


@pytest.mark.parametrize("change", [{"b": 0}, {"c": 0}, {"d": (1, 0)}])
def test_integer_division(module, run, change):
    out, good = zeros(3).int(), {"a": -(2**31), "b": -1, "c": -1, "d": (-1, 2)}
    with pytest.raises(ZeroDivisionError, match="kernel 'divide', thread 0"):
        run(module.divide(out=out, **good | change))
    run(module.divide(out=out, **good))
    assert out.tolist() == [-(2**31), 0, -(2**30)]


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("mode", ["bwd", "fwd"])
def test_a_gradient_that_was_left_out(load, run, checked, mode):
    kernel = getattr(load("gradients", checked).square, mode)
    with pytest.raises(ValueError, match=r"needs the gradient of x.*Pass x=\(value, gradient\)"):
        run(kernel(x=ones(3), y=(zeros(3), ones(3))))


def test_always_checked(load, run):
    memory = zeros(8)  # the overrun stays inside this
    launch = load("gradients", False).square(x=ones(8), y=memory[:4])
    with always_checked(), pytest.raises(IndexError):
        run(launch, 8)
    run(launch, 8)
    assert memory.all()


def test_a_frame_larger_than_the_stack(run):
    module = load_source("""
        [AutoPyBindCUDA] [CUDAKernel] void large(TensorView<float> x, int i) { float a[8000000]; a[i] = 2; x[0] = a[int(x[0])]; }
        [AutoPyBindCUDA] [CUDAKernel] void vast(TensorView<float> x, int i) { float a[400000000]; a[i] = 2; x[0] = a[int(x[0])]; }
    """)  # noqa: E501
    x = zeros(1)
    run(module.large(x=x, i=0))
    assert x.item() == 2
    with pytest.raises(MemoryError, match="'vast' may need .* MiB of stack"):
        run(module.vast(x=x, i=0))


def test_a_huge_loop_bound(load, run):
    dx = zeros(1)
    run(load("loops", BOUND=100_000).inHelper.bwd(x=(tensor([0.1]), dx), y=(zeros(1), ones(1)), n=8))
    assert dx.item() == pytest.approx(1.97105, abs=1e-5)


def test_what_only_a_gpu_can_do(module, run):
    with pytest.raises(NotImplementedError, match=r"kernel 'waving' uses .*WaveActiveSum"):
        run(module.waving(x=ones(1)))


def interrupt_once_written(x):
    def wait():
        while not x.any():
            pass
        _thread.interrupt_main()

    threading.Thread(target=wait, daemon=True).start()


@pytest.mark.parametrize("first", [0, 5_000_000])
def test_an_endless_loop_can_be_interrupted(module, run, four_workers, first):
    x = zeros(2)
    interrupt_once_written(x)
    with pytest.raises(KeyboardInterrupt):
        run(module.endless(x=x, first=first), first + 1000)


def test_a_long_unchecked_launch_can_be_interrupted(load):
    y = zeros(4)
    launch = load("gradients", False).repeatStore(x=torch.ones(4), y=y)
    interrupt_once_written(y)
    with pytest.raises(KeyboardInterrupt):
        launch.launchRaw((1024, 1, 1), (2**31 - 1, 65535, 1))
