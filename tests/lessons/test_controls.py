"""The test that no control compiles anything can itself fail, for each compiler."""

import pytest

from tests.support.jupyter import CellError, code_cells, kernel_in

PICTURE = """
import taichi as ti
import warp as wp
from course_lib.display import Live, Picture, figure, slider

def draw(n):
    if n:
        build(n)
    with figure(1, 1) as drawn:
        return Picture(drawn, str(n))

picture = Live(draw, n=slider("n", 0, 1, 0))
"""
BUILDS = {
    "Warp module": """
def build(n):
    @wp.kernel(module="unique")
    def nothing(x: float):
        pass
    wp.launch(nothing, 1, [0.0])
""",
    "Taichi kernel nothing": """
def build(n):
    @ti.kernel
    def nothing():
        pass
    nothing()
""",
    "library": """
def build(n):
    get_ipython().run_cell_magic("slang", "empty", "[AutoPyBindCUDA] [CUDAKernel] void nothing(int n) {}")
    empty.nothing(n=1).launchRaw((1, 1, 1), (1, 1, 1))
""",
    "fail_on_recompile": """
build = torch.compile(lambda n: torch.ones(2) + n, backend="eager")
""",
}


@pytest.mark.integration
@pytest.mark.parametrize("lesson", ["00_start_here"])
def test_a_control_that_compiles_is_caught(lesson, tmp_path):
    with kernel_in(tmp_path) as kernel:
        for cell in code_cells(lesson, True, "setup"):
            kernel.run(cell.source)
        kernel.run(PICTURE + "def build(n): pass")
        assert kernel.drive_controls()
        for words, source in BUILDS.items():
            kernel.run(source)
            with pytest.raises(CellError, match=f"(built .*the |stance is '){words}"):
                kernel.drive_controls()
