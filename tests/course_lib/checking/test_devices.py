"""An answer must follow its inputs' device. PyTorch's `meta` device says which of these really do."""

from dataclasses import replace

import pytest
import torch

from course_lib.checking.judging import judge
from course_lib.record.status import Status
from tests.support.course import LESSONS

LESSON = LESSONS["01_forward_and_reverse"]


def in_a_backward_pass(x):
    class Identity(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, y_grad):
            return y_grad + torch.zeros(y_grad.shape)

    leaf = x.detach().requires_grad_()
    return torch.autograd.grad(Identity.apply(leaf), leaf, x)[0]


def filled_in(x):
    y = torch.empty(len(x))
    y[:] = 0
    return y + x


# Each gives back the values of `x`.
STAYS_ON_THE_CPU = {
    "a factory": lambda x: x + torch.zeros(len(x)),
    "a value computed from one": lambda x: x + (0 * torch.arange(len(x)).float())[None].sum(dim=0),
    "a list": lambda x: x * torch.tensor([1.0] * len(x)),
    "a change of dtype": lambda x: x * torch.ones(len(x), dtype=torch.int32).to(x.dtype),
    "the CPU by name": lambda x: x + torch.zeros_like(x, device="cpu"),
    "a buffer that is filled in": filled_in,
    "a backward pass": in_a_backward_pass,
}
FOLLOWS = {
    "device=": lambda x: x + torch.zeros(len(x), device=x.device),
    "new_zeros": lambda x: x + x.new_zeros(len(x)),
    "moved": lambda x: x + torch.zeros(len(x)).to(x.device),
    "moved beside a tensor": lambda x: x + torch.zeros(len(x)).to(x) + torch.zeros(len(x)).type_as(x),
    "a single number": lambda x: x * torch.tensor(1.0),
    "an index": lambda x: x[torch.arange(len(x))],
    "a number worked out on the CPU": lambda x: x * torch.ones(3).mean().item(),
    "a copy of a tensor": lambda x: torch.as_tensor(x),
}
NEEDS_VALUES = {
    "returned from the CPU": (lambda x: x.cpu(), "`cpu` puts a tensor on the CPU"),
    "NumPy": (lambda x: torch.from_numpy(x.numpy()), "NumPy cannot read"),
    "NumPy, there and back": (lambda x: torch.as_tensor(x.cpu().numpy(), device=x.device), None),
}


def verdict(identity, **options):
    def vjp(x, y_grad):
        return identity(x.cos() * x.roll(1) * y_grad + (x.sin() * y_grad).roll(-1))

    exercise = replace(LESSON.exercises["reverse-by-hand"], by_hand=False, **options)
    return judge(LESSON, exercise, vjp)


@pytest.mark.parametrize("name", STAYS_ON_THE_CPU)
def test_what_fails_on_another_device_fails_the_check(name):
    with pytest.raises(RuntimeError, match="device"):
        STAYS_ON_THE_CPU[name](torch.zeros(3, device="meta"))
    assert "puts a tensor on the CPU" in verdict(STAYS_ON_THE_CPU[name]).text
    assert verdict(STAYS_ON_THE_CPU[name], cpu_only=True).status == Status.PASSED


@pytest.mark.parametrize("name", FOLLOWS)
def test_what_works_on_another_device_passes(name):
    assert FOLLOWS[name](torch.zeros(3, device="meta")).is_meta
    assert verdict(FOLLOWS[name]).status == Status.PASSED


@pytest.mark.parametrize("name", NEEDS_VALUES)
def test_a_trip_to_the_cpu(name):
    identity, says = NEEDS_VALUES[name]
    found = verdict(identity)
    assert says in found.text if says else found.status == Status.PASSED


def test_the_message_names_the_call_and_its_line():
    text = verdict(filled_in).text
    assert "`torch.empty`" in text and "in `filled_in`:\n    y = torch.empty(len(x))" in text
