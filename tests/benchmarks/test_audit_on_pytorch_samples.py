"""A slice of `benchmarks.audit_operations`: code that we did not write, sound and with faults planted."""

import pytest

from benchmarks.audit_operations import by_audit, cases, operations

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

# By name, so that an operation which PyTorch adds does not change the slice.
NAMES = """
addmm atan2 cross cumprod diagonal_scatter digamma einsum fft.rfft2 gather hypot index_add kthvalue
lerp linalg.cholesky linalg.eigh linalg.qr linalg.solve linalg.svdvals linalg.vector_norm logsumexp
masked.softmax matrix_exp meshgrid.variadic_tensors nanquantile nn.functional.avg_pool2d
nn.functional.batch_norm nn.functional.conv_transpose1d nn.functional.cross_entropy nn.functional.glu
nn.functional.dropout nn.functional.interpolate.bicubic nn.functional.max_pool1d nn.functional.pad.reflect
nn.functional.prelu nn.functional.mish renorm scatter_reduce.amax sort std_mean unbind
""".split()  # noqa: SIM905
OPERATIONS = {op.full_name: op for op in operations()}


@pytest.mark.parametrize("name", NAMES)
def test_sound_samples_pass_and_planted_faults_are_found(name):
    sound = cases(OPERATIONS[name])
    assert {by_audit(case) for case in sound} == {"ok"}
    planted = dict(max(sound, key=lambda case: case.inputs[0].numel()).planted())
    assert planted
    assert {label: by_audit(case) for label, case in planted.items()} == dict.fromkeys(
        planted, "wrong-gradient"
    )
