"""The course's own lessons, whatever COURSE_PATH says."""

from pathlib import Path

import torch

from course_lib.catalogue.finding import own_lessons

LESSONS = own_lessons().lessons
RELEASES = Path(__file__).parents[1] / "releases"


def released(name, solved):
    return LESSONS[name].notebook(solved)


class Bump(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.exp(-x * x)

    @staticmethod
    def backward(ctx, y_grad):
        (x,) = ctx.saved_tensors
        return -2 * x * torch.exp(-x * x) * y_grad


bump = Bump.apply
"""A right answer to "first-backward"."""
