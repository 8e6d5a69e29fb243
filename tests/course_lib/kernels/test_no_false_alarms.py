"""The library's own Slang has no race, so the race check must find none."""

import pytest
import torch

from course_lib import frameworks, slang
from course_lib.kernels import bezier
from course_lib.verify import Mistake, expect_no_race
from course_tools.workspace.trial_gradients import wave_gradient
from kernelgrad.slang import inspection

pytestmark = pytest.mark.skipif(bool(frameworks.problem("slang")), reason="needs Slang")


@pytest.mark.slow
def test_the_librarys_kernels():
    x, control, matrix = torch.randn(33), (torch.randn(6, 2), torch.zeros(6, 2)), torch.randn(2, 37, 10, 10)
    sylvester = slang.loadModule(bezier.SYLVESTER_FILE, {"N": 6}, checkRaces=True).sylvester
    with inspection.race_check() as seen:
        wave_gradient("slang", x)
        for mode in (sylvester, sylvester.bwd):
            mode(control=control, points=torch.randn(37, 2), matrix=tuple(matrix)).launchRaw(
                (16, 1, 1), (3, 1, 1)
            )
    assert seen.atomics > 33 + 37


FAULTY = """
[AutoPyBindCUDA] [CUDAKernel] void race(TensorView<float> x) { x[0] = x[0] + 1; }
[AutoPyBindCUDA] [CUDAKernel] void barrier(TensorView<float> x) {
    if (cudaThreadIdx().x > 0) GroupMemoryBarrierWithGroupSync();
}
"""


@pytest.mark.slow
def test_a_true_alarm_is_a_mistake_with_advice():
    module, x = inspection.load_source(FAULTY, races=True), torch.zeros(1)
    with pytest.raises(Mistake, match=r"race on x\[0\]") as caught, expect_no_race("Add atomically."):
        module.race(x=x).launchRaw((4, 1, 1), (1, 1, 1))
    assert (caught.value.label, caught.value.repair) == ("Two threads race.", "Add atomically.")
    with pytest.raises(Mistake, match="miss a barrier"), expect_no_race():
        module.barrier(x=x).launchRaw((4, 1, 1), (1, 1, 1))
