"""%%slang in a real Jupyter kernel."""

import pytest
from jupyter_client.manager import start_new_kernel

pytestmark = pytest.mark.integration

SETUP = """
import torch
from kernelgrad.slang.magic import register
register(get_ipython()); register(get_ipython())
def go(module, n=1):
    x = torch.zeros(1)
    module.fill(x=x).launchRaw((n, 1, 1), (1, 1, 1))
    print(x.item(), end="")
"""


def cell(body, head="%%slang m"):
    return f"{head}\n[AutoPyBindCUDA] [CUDAKernel]\nvoid fill(TensorView<float> x) {{\n{body}\n}}"


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "m.slang").write_text("float seven() { return 7; }")
    manager, client = start_new_kernel(cwd=str(folder))

    def execute(code, interrupt=False):
        """What the cell shows."""
        shown = []

        def collect(message):
            content = message["content"]
            shown.append(content.get("text") or "\n".join(content.get("traceback", [])))
            if interrupt and "started" in shown[-1] and "text" in content:
                manager.interrupt_kernel()

        client.execute_interactive(code, output_hook=collect, timeout=120, stop_on_error=False)
        return "".join(shown)

    try:
        assert execute(SETUP) == ""
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_an_edited_cell_binds_new_code(execute):
    assert execute(cell("x[0] = A + B;", "%%slang m -D A=1 -DB=2 --unchecked")) == ""
    assert execute("go(m)") == "3.0"
    assert execute(cell("x[0] = seven();", "%%slang m\nimport m;")) == ""
    assert execute("go(m)") == "7.0"


def test_a_failed_cell_points_at_its_line_and_leaves_no_stale_code(execute):
    assert execute(cell("")) == ""
    shown = execute(cell("x[0] = typo;"))
    assert "cell:4:" in shown and "typo" in shown and "kernelgrad" not in shown
    assert "the cell that defines m did not compile" in execute("go(m)")


def test_a_cell_can_keep_slangc_s_wrong_gradient(execute):
    body = """[AutoPyBindCUDA] [CUDAKernel] [Differentiable] void f(DiffTensorView x, DiffTensorView y) {
        float2 v = 0; float t = 0;
        [MaxIters(3)] for (int j = 0; j < 3; j++) { v += x[j]; t += x[j]; }
        y[0] = (v * t).x; }"""
    slope = "g = torch.zeros(3); m.f.bwd(x=(torch.ones(3), g), y=(torch.zeros(1), torch.ones(1)))"
    slope += ".launchRaw((1, 1, 1), (1, 1, 1)); print(g[0].item(), end='')"
    assert "cell, line 5: y[0] = (v * t).x;" in execute(f"%%slang m\n{body}")
    assert execute(slope) == "6.0"
    assert execute(f"%%slang m --no-repair\n{body}") == ""
    assert execute(slope) == "3.0"


def test_the_first_line(execute):
    assert "%%slang NAME" in execute(cell("", "%%slang"))
    assert "does not understand --fast" in execute(cell("", "%%slang m --fast"))
    assert execute("%%slang nothing\n// Your kernel goes here.") == ""


def test_the_kernel_survives_a_fault_and_an_interrupt(execute):
    execute(cell("uint i = cudaThreadIdx().x; while (i == 1 && x[0] >= 0) x[0] = 1; x[0] = 5;"))
    assert "x has 0 elements" in execute("m.fill(x=torch.zeros(0)).launchRaw((1, 1, 1), (1, 1, 1))")
    endless = "import threading; threading.Timer(0.2, lambda: print('started', flush=True)).start(); go(m, 2)"
    assert "KeyboardInterrupt" in execute(endless, interrupt=True)
    assert execute("go(m)") == "5.0"


def test_the_race_check(execute):
    assert execute(cell("x[0] += 1;", "%%slang m --races")) == ""
    shown = execute("go(m, 64)")
    assert "has a race on x[0]" in shown and "thread 1: cell, line 4: x[0] += 1;" in shown
