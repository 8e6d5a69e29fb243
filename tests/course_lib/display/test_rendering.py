"""The quick way from a figure to a PNG gives the picture that `savefig` gives."""

import gc
import io
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import matplotlib
import numpy as np
import pytest
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from course_lib.display import Live, Picture, slider
from course_lib.display.rendering import render

BLENDING = 12  # of 255: a stamp's edges are rounded to eight bits once more
# Earlier releases put text on whole pixels, and a tie may go either way.
SHIFTS = [0] if matplotlib.__version_info__ >= (3, 11) else [-1, 0, 1]


def curves(drawn, scale=1):
    left, right = drawn.subplots(1, 2, sharex=True)
    left.plot([1, 2, 3], scale * np.array([1e6, 3e6, 2e6]), label=r"$\frac{\bar x}{2}$")
    left.set(title=f"Scale {scale}\nand a second line", xlabel="$x_0$", ylabel="height")
    left.legend()
    right.semilogy([1, 2, 3], [1, 10 * scale, 1000], label="log")
    right.twinx().set_ylabel("twin")
    drawn.legend(loc="outside lower center")


def image(drawn):
    left, right = drawn.subplots(1, 2)
    drawn.colorbar(left.imshow(np.arange(6).reshape(2, 3)), label="level")
    right.plot([0, 1], [0, 5])
    right.set_aspect("equal", adjustable="datalim")
    drawn.suptitle("Fixed aspects")


def words(drawn):
    axes = drawn.subplots()
    for place, angle in enumerate([0, 30, 90, 135, 180, 250]):
        axes.text(0.15 * place, 0.5, "Åjg, $y^2$", rotation=angle, color=f"C{place}")
    for place, look in enumerate([{}, {"alpha": 0.4}, {"color": "#00000040"}, {"weight": "bold"}]):
        axes.text(0.2 * place, 0.1, "same", **look)
    axes.text(0.9, 0.9, "cut at the edge", clip_on=True)
    axes.text(0.6, 0.25, "wrapped at the edge of the figure", wrap=True)
    axes.text(0.1, 0.9, " ")


def see_through(drawn):
    drawn.set_facecolor("none")
    drawn.add_subplot(projection="polar").plot([0, 1, 2])


def made(draw, *arguments):
    drawn = Figure(figsize=(5, 3), dpi=100, layout="constrained")
    draw(drawn, *arguments)
    return drawn


def saved(drawn):
    buffer = io.BytesIO()
    drawn.savefig(buffer, format="png")
    return buffer.getvalue()


def gap(*files):
    ours, theirs = (np.int16(Image.open(io.BytesIO(each)).convert("RGBA").convert("RGBa")) for each in files)
    gaps = [abs(np.roll(ours, shift, (0, 1)) - theirs).max(axis=2) for shift in product(SHIFTS, SHIFTS)]
    return np.min(gaps, axis=0).max()


@pytest.mark.parametrize("draw", [curves, image, words, see_through])
def test_it_is_savefigs_picture_with_new_stamps_and_with_old(draw):
    right = saved(made(draw))
    for _ in range(2):
        assert gap(render(made(draw)), right) <= BLENDING


def test_a_figure_can_be_changed_and_drawn_again():
    ours, theirs = made(words), made(words)
    canvas, first = ours.canvas, render(ours)
    saved(theirs)
    for drawn in (ours, theirs):
        drawn.axes[0].set_xticks([0.5], ["middle"])
        drawn.axes[0].texts[0].set_size(20)
    assert gap(second := render(ours), saved(theirs)) <= BLENDING < gap(first, second)
    assert ours.canvas is canvas


def test_two_threads_get_their_own_pictures():
    scales = [1, 70]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(render, [made(curves, scale) for scale in scales]))
    assert together == [render(made(curves, scale)) for scale in scales]


def test_a_redraw_spells_no_word_again_and_finds_the_ticks_once_in_each_place(monkeypatch):
    render(made(curves))
    drawn, spelt, ticked = made(curves), [], []
    find_ticks = Axis._update_ticks
    monkeypatch.setattr(RendererAgg, "draw_text", lambda *arguments: spelt.append(arguments))
    monkeypatch.setattr(Axis, "_update_ticks", lambda axis: ticked.append(axis) or find_ticks(axis))
    render(drawn)
    assert not spelt
    assert 1 <= ticked.count(drawn.axes[0].yaxis) <= 3  # before the layout, and after each of its two passes


def test_a_redraw_that_fails_says_so_and_leaves_the_collector_running():
    live = Live(lambda n: Picture(Figure((1, 1)), str(1 / n)), n=slider("n", 0, 1, 1))
    with pytest.raises(ZeroDivisionError):
        live.controls["n"].value = 0
    assert "could not be drawn" in live.view.value and gc.isenabled()
