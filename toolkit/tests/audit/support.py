"""What the audit's tests share."""

import torch


def leaf(*shape, seed=0, **options):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), **options).requires_grad_()


def function(forward, backward, jvp=None):
    """An operation from `forward(*inputs)`, `backward(ctx, upstream, *inputs)` and `jvp(*inputs, *tangents)`."""

    class Operation(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, upstream):
            return backward(ctx, upstream, *ctx.saved_tensors)

    if jvp:
        Operation.jvp = staticmethod(lambda ctx, *tangents: jvp(*ctx.saved_tensors, *tangents))
    return Operation.apply


def kinds(report):
    return [finding.kind for finding in report.findings]


def assert_clean(report):
    assert report.ok and not report.undecided, report
