"""The hand-over to slangtorch."""

import os
from pathlib import Path

import pytest
import torch
from torch import ones, zeros

from kernelgrad import slang
from kernelgrad.slang import cuda, toolchain

N = 1000
MODES = ["__call__", "bwd", "fwd"]


def bound(module, mode, device):
    """A launch with every kind of argument, and the tensors that it may write."""
    generator = torch.Generator().manual_seed(0)
    weights, first, second, y = (
        tuple(torch.rand(2, n, generator=generator).to(device)) for n in (4, N, N, N)
    )
    launch = getattr(module.everything, mode)(
        layer=(weights, [[1, 2], [3, 4]]),
        pair=[first, second],
        v=(0.5, -2),
        table=[1, 10, 100],
        negate=True,
        order=torch.arange(N, dtype=torch.int32, device=device) % 4,
        y=y,
    )
    return launch, [*weights, *first, *second, *y]


def keywords(launch):
    return cuda.keywords(launch._kernel.parameters, launch._arguments)


def test_arguments_take_the_form_that_the_binding_wants(load):
    x, dx = ones(2), zeros(2)
    given = keywords(load("arguments").layers.bwd(first=((x, dx), [[1, 2], [3, 4]]), rest=[(x, dx)] * 2, y=x))
    assert given["first"] == ((x, dx), ((1, 2), (3, 4)))
    assert given["rest"] == ((x, (dx,)),) * 2
    assert given["y"][1].shape == x.shape


@pytest.fixture
def slangtorch(monkeypatch):
    pytest.importorskip("slangtorch")
    monkeypatch.setenv("PATH", os.environ["PATH"])
    cuda._adapt(module := cuda._import_slangtorch())
    return module


@pytest.mark.slow
def test_slangtorch_compiles_the_same_code_in_a_folder_with_a_space(slangtorch, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELGRAD_CACHE_DIR", str(tmp_path / "Given Family"))
    file = tmp_path / "bare.slang"
    file.write_text("[AutoPyBindCUDA] [CUDAKernel] void f(TensorView<int> y) { y[0] = BARE 1234; }")
    given = cuda.inputs(slang.loadModule(file, {"BARE": None})._source)
    options, output = slangtorch.makeOptionsList(given["defines"]), tmp_path / "bare.cu"
    record = slangtorch._compileSlang(None, given["fileName"], "cuda", options, str(output))
    assert "1234" in output.read_text() and given["fileName"] in dict(record["deps"])


def built(slangtorch, folder, code):
    (source := folder / "tiny.cpp").write_text(code)
    flags = ["cflags", "cuda_cflags", "sycl_cflags", "ldflags", "include_paths"]
    options = {f"extra_{name}": None for name in flags} | {"build_directory": str(folder)}
    options |= dict.fromkeys(
        ["verbose", "with_cuda", "with_sycl", "is_python_module", "is_standalone"], False
    )
    return Path(slangtorch.jit_compile("tiny", [str(source)], **options))


@pytest.mark.slow
def test_a_killed_build_does_not_block_the_next(slangtorch, tmp_path):
    (tmp_path / "lock").touch()
    assert built(slangtorch, tmp_path, "int answer;").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("header", ["cuda_absent.h", "crt/absent.h"])
def test_a_header_that_the_toolkit_lacks_is_named(slangtorch, tmp_path, header):
    with pytest.raises(toolchain.MissingTool, match=f"toolkit's {header}, .* Set CUDA_HOME"):
        built(slangtorch, tmp_path, f"#include <{header}>")


@pytest.mark.slow
def test_another_error_is_not_blamed_on_the_toolkit(slangtorch, tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)Error building extension.*my_cuda\.h"):
        built(slangtorch, tmp_path, "#include <my_cuda.h>")


@pytest.mark.slow
@pytest.mark.skipif(toolchain.WINDOWS, reason="PyTorch brings no NVIDIA packages on Windows")
def test_a_librarys_header_is_taken_from_nvidias_package(slangtorch, tmp_path, monkeypatch):
    (include := tmp_path / "site packages/nvidia/library/include").mkdir(parents=True)
    (include / "culibrary.h").write_text("int answer;")
    (include / "stddef.h").write_text("#error The compiler's own header must come first.")
    monkeypatch.syspath_prepend(tmp_path / "site packages")
    assert built(slangtorch, tmp_path, "#include <stddef.h>\n#include <culibrary.h>").is_file()


@pytest.mark.nvcc
@pytest.mark.parametrize("mode", MODES)
def test_slangtorch_builds_and_accepts_the_arguments(load, monkeypatch, mode):
    """All that can run with no GPU: the binding unpacks every argument before it looks at a tensor's device."""
    if cuda.problem():
        pytest.skip("needs a CUDA build of PyTorch, and the toolkit")
    if not torch.cuda.is_available():
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    launch, _ = bound(load("binding"), mode, "cpu")
    try:
        extension = load("binding")._slangtorch
    except toolchain.MissingTool as error:
        pytest.skip(str(error))
    with pytest.raises(RuntimeError, match="not on CUDA device"):
        getattr(extension.everything, mode)(**keywords(launch)).launchRaw((1, 1, 1), (1, 1, 1))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
def test_cuda_agrees_with_the_cpu(load, run, mode):
    results = []
    for device in ("cpu", "cuda"):
        launch, tensors = bound(load("binding"), mode, device)
        run(launch, N)
        results.append([tensor.cpu() for tensor in tensors])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)


@pytest.mark.gpu
def test_mixed_devices_are_refused(load, run):
    with pytest.raises(ValueError, match="x is on cuda:0 and y is on cpu"):
        run(load("gradients").square(x=ones(1, device="cuda"), y=zeros(1)))
