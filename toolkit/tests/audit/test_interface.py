"""What an audit accepts, what it refuses, and that it leaves everything as it found it."""

import copy
import random
import subprocess
import sys
import traceback

import numpy as np
import pytest
import torch
from torch import nn

from kernelgrad import audit
from kernelgrad.audit.patterns import describe_mismatch


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(6, 4, requires_grad=True)


def network():
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(0.3), nn.Tanh(), nn.Linear(5, 2))


def assert_clean(report):
    assert report.ok and not report.undecided, report


def everything(module, x):
    tensors = [x, *module.parameters(), *module.buffers()]
    tensors += [t.grad for t in tensors if t.grad is not None]
    randomness = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
    return [(id(t), t.tolist()) for t in tensors], randomness


@pytest.mark.parametrize("ending", [None, ValueError, KeyboardInterrupt, "mutation"])
def test_nothing_is_disturbed(x, ending):
    module = network()
    module(x).sum().backward()
    module[0].bias.grad = None

    def misbehave(module, args, output):
        random.random(), np.random.rand()
        if ending:
            args[0].data.zero_(), module[0].weight.data.zero_(), module[0].weight.grad.add_(1)
        if isinstance(ending, type):
            raise ending

    module.register_forward_hook(misbehave)
    before = everything(module, x)
    if ending is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            audit(module, x)
    else:
        assert audit(module, x).ok == (ending is None)
    assert everything(module, x) == before


def test_a_graph_built_before_the_audit_still_works(x):
    module = nn.Linear(4, 2)
    loss = module(x).square().sum()
    audit(module, x)
    loss.backward()


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_stateful_module_is_sound(seed, with_reference):
    torch.manual_seed(seed)
    module, x = network(), torch.randn(6, 4, requires_grad=True)
    assert_clean(audit(module, x, reference=network() if with_reference else None))


class Scale(nn.Module):
    def __init__(self, slip=1.0):
        super().__init__()
        self.weight, self.slip = nn.Parameter(torch.randn(4)), slip

    def forward(self, x):
        return x * (self.weight.detach() + self.slip * (self.weight - self.weight.detach()))


@pytest.mark.parametrize("reference", ["none", "module", "function"])
def test_wrong_parameter_gradient(x, reference):
    module = Scale(slip=1.02)
    trusted = {"none": None, "module": Scale(), "function": lambda x: x * module.weight.detach()}[reference]
    (finding,) = audit(module, x, reference=trusted).findings
    assert "`weight.grad[" in finding.message


def test_reference_module_is_matched_or_refused_and_left_alone(x):
    reference = nn.Sequential(Scale())
    before = copy.deepcopy(reference.state_dict())
    assert_clean(audit(Scale(), x, reference=reference))
    torch.testing.assert_close(reference.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(ValueError, match="shapes"):
        audit(Scale(), x, reference=nn.Linear(4, 4))


def test_a_reference_gets_float64_and_saves_calls():
    calls, dtypes = [], set()
    inputs = [torch.randn(300, requires_grad=True), torch.randn(300, requires_grad=True), torch.arange(300)]

    def reference(a, b, index):
        dtypes.add((a.dtype, b.dtype, index.dtype))
        return a[index] * b

    assert_clean(audit(lambda a, b, index: calls.append(1) or a[index] * b, *inputs, reference=reference))
    assert dtypes == {(torch.float64, torch.float64, torch.int64)}
    assert len(calls) <= 20


@pytest.mark.parametrize(
    ("fn", "words"),
    [(torch.cos, "should be"), (lambda x: x.sin().T, "shape (4, 6)"), (lambda x: (x.sin(), x), "2 tensors")],
)
def test_wrong_value_is_the_only_finding(x, fn, words):
    (finding,) = audit(fn, x, reference=torch.sin).findings
    assert finding.kind == "wrong-value"
    assert words in finding.message


def test_another_subgradient_than_the_references_is_accepted():
    x = torch.tensor([-1.0, 0.0, 2.0], requires_grad=True)
    assert_clean(audit(lambda x: torch.where(x >= 0, x, -x), x, reference=torch.abs))


@pytest.mark.parametrize("with_reference", [False, True])
def test_arguments_of_every_sort(x, with_reference):
    def fn(a, same, pair, label, *, fn, mask):
        assert a is same and label == "text"
        return {"y": (a * same * pair[0] + mask).softmax(1) * fn, "index": pair[1] + 1, "other": None}

    memory = torch.full((100,), torch.nan)
    view = memory[10:34].view(6, 4).normal_().requires_grad_()
    mask = torch.tensor([0, 0, -torch.inf, 0])
    reference = fn if with_reference else None
    assert_clean(audit(fn, x, x, [view, torch.arange(3)], "text", fn=2.0, mask=mask, reference=reference))


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[:1].expand(3, 4), lambda x: x[:0], lambda x: x[0, 0]]
)
def test_views_as_inputs(x, view, with_reference):
    assert_clean(audit(torch.sin, view(x), reference=torch.sin if with_reference else None))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_with_autograd_switched_off(x, mode):
    with mode():
        assert_clean(audit(torch.sin, x))
        assert not torch.is_grad_enabled()


def test_bad_use_is_explained(x):
    with pytest.raises(ValueError, match="no input requires grad"):
        audit(torch.sin, x.detach())
    with pytest.raises(ValueError, match="NaN or infinity"):
        audit(torch.sin, x / 0)
    with pytest.raises(TypeError, match="the function itself"):
        audit(x.sin(), x)
    with pytest.raises(ZeroDivisionError):
        audit(torch.sin, x, reference=lambda x: 1 / 0)
    assert "but returned NoneType" in audit(lambda x: None, x).findings[0].message


def test_an_exception_is_kept_with_its_traceback(x):
    def learners_function(x):
        raise KeyError("oops")

    report = audit(learners_function, x)
    (finding,) = report.findings
    assert finding.kind == "error"
    assert traceback.extract_tb(finding.exception.__traceback__)[-1].name == "learners_function"
    with pytest.raises(AssertionError, match="error: The forward pass raised `KeyError`") as raised:
        report.raise_if_failed()
    assert raised.value.__cause__ is finding.exception


RIGHT = torch.linspace(1, 2, 10, dtype=torch.float64)


@pytest.mark.parametrize(
    ("got", "words"),
    [
        (0 * RIGHT, "`y[9]` is 0 but should be 2. It is zero everywhere."),
        (1.02 * RIGHT, "1.02 times"),
        (-RIGHT, "sign"),
        (RIGHT * (torch.arange(10) < 7), "only the last 3 elements"),
        (RIGHT / (torch.arange(10) != 4), "`y[4]` is inf"),
        (RIGHT[None], "shape (1, 10)"),
        (RIGHT.roll(1), "10 of 10 elements are wrong"),
    ],
)
def test_describe_mismatch(got, words):
    assert words in describe_mismatch("y", got.float(), RIGHT)
    assert describe_mismatch("y", got.float(), got) is None


@pytest.mark.integration
def test_auditing_loads_no_plotting_or_kernel_framework():
    code = "import sys, kernelgrad\n"
    code += "print({'matplotlib', 'warp', 'taichi'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
