"""The renderers that lesson 19 times, on the scenes that its learner's kernels must pass."""

from functools import partial

import pytest
import torch

from course_lib import frameworks
from course_lib.verify import reference_vjp
from kernelgrad.slang import inspection
from tests.support.course import LESSONS

pytestmark = [pytest.mark.skipif(bool(frameworks.problem("slang")), reason="needs Slang"), pytest.mark.slow]

checks, reference, rivals, tuned = map(
    LESSONS["19_capstone_gaussian_splatting"]._module, ("checks", "reference", "rivals", "tuned")
)


@pytest.fixture(scope="module")
def scenes():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return list(checks._scenes())


@pytest.mark.parametrize("render", [tuned.render_tuned, rivals.binned_torch, rivals.all_pairs_torch])
def test_it_matches_float64_with_every_check_on(render, scenes):
    for scene in scenes:
        splats, size = scene.splats.clone().requires_grad_(), {"rows": scene.rows, "columns": scene.columns}
        seed = torch.randn(*size.values(), 3, generator=torch.Generator().manual_seed(0))
        seed *= checks._clear_of_rims(scene.splats, **size).all(dim=0)
        right, (right_gradient,) = reference_vjp(partial(reference.render, **size), [splats], seed)
        with inspection.always_checked(), inspection.race_check():
            image = render(splats, **size)
            image.backward(seed)
        assert (image - right).norm() < 1e-4 * right.norm()
        assert (splats.grad - right_gradient).norm() < 1e-3 * right_gradient.norm()


def test_the_rivals_have_the_learners_bins(scenes):
    scene = scenes[-1]
    spans, members = scene.bins.values()
    counts, sorted_members = rivals.sorted_bins(scene.splats, scene.rows, scene.columns, tuned.TILE)
    dealt = tuned.tuned_bins(scene.splats, scene.rows, scene.columns)
    assert counts.tolist() == spans.diff().flatten().tolist() and torch.equal(dealt["ends"], spans[..., 1])
    assert sorted_members.tolist() == dealt["members"].tolist() == members.tolist()


@pytest.mark.parametrize("count", [0, 3])
def test_with_no_splat_in_view_the_picture_is_black(count, scenes):
    splats = scenes[0].splats[:count].clone()
    splats[:, :2] -= 1000
    with inspection.always_checked(), inspection.race_check():
        image = tuned.render_tuned(splats.requires_grad_(), 9, 5)
        image.sum().backward()
    assert not image.any() and not splats.grad.any()
