"""An error names its line and its cause, and guesses at nothing else."""

import subprocess
import sys

import pytest
from torch import ones, zeros

from kernelgrad.slang import hints
from kernelgrad.slang.inspection import CompileError, load_source

pytestmark = pytest.mark.slow

KERNEL = "[AutoPyBindCUDA] [CUDAKernel]"
GUARD = "if (i >= x.size(0)) return;"
# For each kernel: its lines, the one that fails, and whether the guard is to blame. x has 4 elements, y has 6.
BODIES = {
    "noGuard": (["float a = x[i];", "y[0] = a;"], 0, True),
    "offByOne": (["if (i > x.size(0))", "    return;", "y[i] = x[i];"], 2, True),
    "offByOneBlock": (["if (i <= x.size(0)) {", "y[i] = x.load(i);", "}"], 1, True),
    "neighbour": ([GUARD, "float a = x[i];", "", "float b = x[i + 1];", "y[i] = a + b;"], 3, False),
    "secondOfTwo": ([GUARD, "y[i] = x[0];", "y[i] = x[4];"], 2, False),
    "loop": ([GUARD, "[MaxIters(5)] for (uint k = 0; k <= x.size(0); k++)", "    y[i] = x[k];"], 2, False),
    "loopToThread": (["[MaxIters(8)] for (uint k = 0; k <= i; k++)", "    y[0] = x[k];"], 1, False),
    "otherTensor": (["if (i >= y.size(0)) return;", "y[i] = x[i];"], 1, False),
    "afterHelper": ([GUARD, "float a[2] = { x[0], x[1] };", "y[i] = twice(1.0, 0) * a[i];"], 2, False),
}
HELPER = "[Differentiable] float twice(float v, int k) {\nfloat a[2] = { v, v };\nreturn a[k] + v; }\n"
HEAD = (
    KERNEL + " [Differentiable] void {}(DiffTensorView x, DiffTensorView y) {{\nuint i = cudaThreadIdx().x;\n"
)
SOURCE = HELPER + "".join(
    HEAD.format(name) + "\n".join(body) + "\n}\n" for name, (body, _, _) in BODIES.items()
)


@pytest.fixture(scope="module")
def faulty():
    return load_source(SOURCE)


@pytest.mark.parametrize(
    ("name", "mode"), [(name, "__call__") for name in BODIES] + [("neighbour", "fwd"), ("neighbour", "bwd")]
)
def test_an_index_error_quotes_its_line_and_blames_only_a_wrong_guard(faulty, run, name, mode):
    body, failing, blamed = BODIES[name]
    number = SOURCE[: SOURCE.index(f" {name}(")].count("\n") + 3 + failing
    with pytest.raises(IndexError) as caught:
        run(getattr(getattr(faulty, name), mode)(x=(ones(4), ones(4)), y=(zeros(6), ones(6))), 8)
    cause, line = str(caught.value).splitlines()
    assert line == f"  cell, line {number}: {body[failing].strip()}"
    assert ("Is the guard 'i >= x.size(0)'?" in cause) == ("guard" in cause.partition(",")[2]) == blamed


def test_a_line_in_an_import_is_quoted(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "last.slang").write_text("float last(TensorView<float> x) {\n  return x[x.size(0)];\n}")
    module = load_source(f"import last; {KERNEL} void f(TensorView<float> x) {{ x[0] = last(x); }}")
    with pytest.raises(IndexError, match=r"last.slang, line 2: return x\[x.size\(0\)\];"):
        run(module.f(x=ones(2)))


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("float e = 2.718;\nx[0] = 1 / (1 + e**x[1]);", r"Slang has no \*\* operator \(line 3\)"),
        ("x[0] = (x[1] + 1) ** 2;", r"Slang has no \*\*"),
        ("if (x[0] > 0) return // done\n\nx[0] = 1;", r"semicolon \(;\) missing after `return` on line 2"),
        ("if (x[0] > 0) return\nfloat a = 1;", "missing after `return` on line 2"),
        ("float a = 1\nx[0] = a;", r"semicolon \(;\) missing at the end of line 2"),
        ("x[0] = 1", "missing at the end of line 2"),
        ("#include <cuda_fp16.h>", "cuda_fp16.h was not found.*#include takes Slang source"),
        ("x[0] = typo; /** a ** b */", r"error\[E30015\]"),
    ],
)
def test_a_hint_comes_before_the_compiler_s_words(body, hint):
    with pytest.raises(CompileError, match=rf"^Slang could not compile cell:\n.*{hint}"):
        load_source(f"{KERNEL} void f(TensorView<float> x) {{\n{body}\n}}")


def test_a_crash_on_a_while_loop_names_the_repair():
    body = "int j = 0; [MaxIters(2)] while (j++ < 2) [MaxIters(2)] for (int k = 0; k < 2; k++) y[k] = x[j]; }"
    with pytest.raises(CompileError, match=r"write `for \(; condition;\)`"):
        load_source(HEAD.format("f") + body)


def test_a_chained_comparison_is_pointed_out(capsys):
    load_source("bool inside(float x) {\n    return -1 <= x <= 1;\n}")
    assert "`a <= x && x <= b`.\n  cell, line 2: return -1 <= x <= 1;" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "chained"),
    [(text, True) for text in ["0<x<1", "-1.0 <= x.p <= 1.0 ? a : b", "a < abs(x[i]) < b", "1 >= x > 0"]]
    + [
        (text, False)
        for text in [
            "a < x && x < b",
            "for (int k = 0; k < n; k++) if (k < 2)",
            "Array<vector<float, 2>, 3> a",
            "a < (1 << n)",
            "a <= bit_cast<int>(x)",
            "(a < b) == (c < d)",
            "select(a < b, c, d) < e",
            "a > p->b",
            "// 0 <= x <= 1",
        ]
    ],
)
def test_what_counts_as_a_chained_comparison(text, chained):
    assert bool(list(hints.warnings({"cell": text}))) == chained


def test_a_torch_entry_point_is_refused_and_its_neighbours_run(run):
    module = load_source(f"""
        {KERNEL} void fill(TensorView<float> x) {{ x[0] = 2; }}
        [TorchEntryPoint] TorchTensor<float> blank(TorchTensor<float> x) {{ return TorchTensor<float>.zerosLike(x); }}
    """)
    with pytest.raises(NotImplementedError, match=r"'blank' is a \[TorchEntryPoint\]"):
        module.blank(ones(1))
    run(module.fill(x=(x := zeros(1))))
    assert x.item() == 2


def test_a_header_that_only_cuda_has_is_named(run):
    text = 'float f(float x) { __requirePrelude("#include <cub/cub.cuh>"); __intrinsic_asm "$0"; }'
    with pytest.raises(CompileError, match="includes cub/cub.cuh, which the CPU's"):
        run(load_source(f"{text} {KERNEL} void g(TensorView<float> x) {{ x[0] = f(x[0]); }}").g(x=ones(1)))


STAND_IN = """
import sys, torch
import kernelgrad.slang
sys.modules["slangtorch"] = kernelgrad.slang

import slangtorch
slangtorch.clearShaderCaches()
module = slangtorch.loadModule(sys.argv[1], verbose=True, defines={})
module.fill(x=(x := torch.zeros(1))).launchRaw(blockSize=(1, 1, 1), gridSize=(1, 1, 1))
assert x.item() == 2
assert kernelgrad.slang.cuda._import_slangtorch().loadModule is not slangtorch.loadModule
assert sys.modules["slangtorch"] is kernelgrad.slang
"""


@pytest.mark.integration
def test_the_package_can_stand_in_for_slangtorch(tmp_path):
    (file := tmp_path / "fill.slang").write_text(f"{KERNEL} void fill(TensorView<float> x) {{ x[0] = 2; }}")
    assert subprocess.run([sys.executable, "-c", STAND_IN, file], timeout=300).returncode == 0
