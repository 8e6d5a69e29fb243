"""A fault that only one arrangement in memory shows."""

import pytest
import torch

from kernelgrad import audit

from .support import assert_clean, function, kinds, leaf


def dense_in(tensor, *order):
    return not tensor.is_contiguous() and tensor.permute(order).is_contiguous()


LAYOUTS = {
    "narrowed": lambda t: t.stride(-1) == 1 and t.stride(-2) > t.shape[-1] and t.stride(1) > t.stride(2),
    "middle axes swapped": lambda t: dense_in(t, 0, 2, 1, 3),
    "leading axes swapped": lambda t: dense_in(t, 1, 0, 2, 3),
    "last two axes swapped": lambda t: dense_in(t, 0, 1, 3, 2),
    "channels-last": lambda t: dense_in(t, 0, 2, 3, 1),
    "expanded": lambda t: t.stride(0) == 0 and t.stride(-1) == 1,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_of_an_input_and_of_the_upstream_gradient(name):
    slip, x = LAYOUTS[name], leaf(2, 3, 4, 5)
    for fn, who in [
        (function(lambda x: x.sin() + slip(x), lambda ctx, g, x: g * x.cos()), "`input0` is"),
        (function(torch.sin, lambda ctx, g, x: g * x.cos() + slip(g)), "upstream gradient is"),
    ]:
        (finding,) = audit(fn, x, reference=torch.sin).findings
        assert finding.kind == "layout" and who in finding.seen and name in finding.seen


@pytest.mark.parametrize(
    "view", [lambda x: x.permute(2, 0, 3, 1), lambda x: x[:, ::2, 1:], lambda x: x[:, :1].expand(2, 3, 4, 5)]
)
@pytest.mark.parametrize("where", ["input", "upstream"])
def test_the_callers_own_strides(view, where):
    x = view(leaf(2, 3, 4, 5))
    own = x.stride()
    fn = function(torch.sin, lambda ctx, g, x: g * x.cos() + ((x if where == "input" else g).stride() == own))
    assert "the strides that you passed" in audit(fn, x, reference=torch.sin).findings[0].seen
    assert_clean(audit(torch.sin, x, reference=torch.sin))


def test_one_inputs_strides_taken_for_anothers():
    fn = function(lambda a, b: a * b + (a.stride() != b.stride()), lambda ctx, g, a, b: (g * b, g * a))
    assert kinds(audit(fn, leaf(3, 4), leaf(3, 4, seed=1), reference=torch.mul)) == ["layout"]


def test_a_fast_path_for_matching_layouts():
    channels_last = LAYOUTS["channels-last"]
    fn = function(torch.sin, lambda ctx, g, x: g * x.cos() + (channels_last(g) and channels_last(x)))
    assert kinds(audit(fn, leaf(2, 3, 4, 5), reference=torch.sin)) == ["layout"]


def test_a_lazy_conjugate():
    fn = function(lambda z: 2 * (z.conj() if z.is_conj() else z), lambda ctx, g, z: 2 * g)
    (finding,) = audit(fn, leaf(4, dtype=torch.complex64)).findings
    assert "`.conj()` view" in finding.seen and "resolve_conj" in finding.repair


@pytest.mark.slow
def test_a_compiled_function_does_not_run_out_of_recompilations():
    compiled = torch.compile(lambda a, b: (a * b).sin(), backend="eager", fullgraph=True)
    assert_clean(audit(compiled, leaf(2, 3, 4, 5), leaf(2, 3, 4, 5, seed=1)))


def test_a_packed_sequence_keeps_its_bookkeeping():
    torch.manual_seed(0)
    assert_clean(audit(torch.nn.RNN(3, 2), torch.nn.utils.rnn.pack_sequence([leaf(3, 3), leaf(2, 3)])))
