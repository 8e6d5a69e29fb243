"""Races in Warp and Taichi, whose results on a CPU do not show them."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from course_lib import frameworks
from course_lib.frameworks.races import Use, first_race
from course_lib.frameworks.watching import watch


def needs(framework):
    return pytest.mark.skipif(bool(frameworks.problem(framework)), reason=f"needs {framework}")


def clash(a, b):
    return a[0] == b[0] and a[1] != b[1] and (a[2] != b[2] or a[2] == Use.WRITE)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.sampled_from(Use)), max_size=8))
def test_a_race_is_found_exactly_when_two_accesses_clash(accesses):
    rows = first_race(*np.array(accesses, np.int64).reshape(-1, 3).T)
    assert (rows is not None) == any(clash(a, b) for a, b in combinations(accesses, 2))
    assert rows is None or clash(accesses[rows[0]], accesses[rows[1]])


def race_in(launch):
    with watch() as seen:
        launch()
    return seen.races[0].seen if seen.races else None


@pytest.mark.slow
@needs("warp")
def test_warp():
    frameworks.start("warp", "cpu")
    import warp as wp

    @wp.struct
    class State:
        totals: wp.array[float]

    @wp.func
    def add_plainly(y: wp.array[float], at: int):
        y[at] = y[at] + 1.0

    @wp.kernel(module="unique")
    def scatter(form: int, y: wp.array[float], grid: wp.array2d[wp.vec3], state: State):
        i = wp.tid()
        local = wp.vec3()
        local[i % 3] = 1.0
        if form == 0:
            y[i // 2] += local[0]
            grid[i // 3, 0][i % 3] = 1.0
            wp.atomic_max(state.totals, 0, 1.0)
        elif form == 1:
            add_plainly(y, i // 2)
        elif form == 2:
            y[i] = y[(i + 1) % 6]
        elif form == 3:
            grid[1, i // 3] = local
        elif form == 4:
            state.totals[5] = 1.0
        else:
            wp.atomic_add(y, 3, y[3])

    y, grid, state = wp.zeros(6), wp.zeros((2, 2), dtype=wp.vec3), State()
    state.totals = wp.zeros(6)
    found = [race_in(lambda form=form: wp.launch(scatter, 6, [form, y, grid, state])) for form in range(6)]
    assert found[0] is None and state.totals.numpy()[0] == 1
    elements = ["y[0]", "y[0]", "grid[1, 0]", "state.totals[5]", "y[3]"]
    assert all(f"both use `{element}`" in seen for element, seen in zip(elements, found[1:], strict=True))
    assert "logs_accesses" not in scatter.module.options


@pytest.mark.slow
@needs("taichi")
def test_taichi():
    frameworks.start("taichi", "cpu")
    import taichi as ti

    y, v = ti.field(ti.f32, shape=8), ti.Vector.field(3, ti.f32, shape=4)

    @ti.func
    def add_plainly(at):
        y[at] = y[at] + 1

    @ti.kernel
    def sound(x: ti.types.ndarray()):
        for i in y:
            y[i // 2] += 1
            ti.atomic_max(x[0], 1.0)
        for i, k in ti.ndrange(4, 3):
            v[i][k] = y[7 - i]
        for step in ti.static(range(2)):
            for i in range(4):
                y[i + 4 * step] = y[7 - i - 4 * step]
        ti.loop_config(serialize=True)
        for i in range(7):
            y[i + 1] = y[i]
        if y[0] > -1:
            for i in range(7):
                y[i + 1] = y[i]

    @ti.kernel
    def in_a_helper():
        for i in y:
            add_plainly(i // 2)

    @ti.kernel
    def time_as_the_outer_loop():
        for t in range(7):
            y[t + 1] = 2 * y[t]

    @ti.kernel
    def by_the_data(bins: ti.types.ndarray(), counts: ti.types.ndarray()):
        for i in ti.grouped(bins):
            counts[bins[i]] = counts[bins[i]] + 1

    assert race_in(lambda: sound(torch.zeros(1))) is None
    assert "`y[0]`" in race_in(in_a_helper)
    assert "`y[1]`. One reads it, and the other writes it." in race_in(time_as_the_outer_loop)
    assert race_in(lambda: by_the_data(torch.tensor([2, 0, 1]).int(), torch.zeros(3))) is None
    assert "`counts[2]`" in race_in(lambda: by_the_data(torch.tensor([2, 0, 2]).int(), torch.zeros(3)))
