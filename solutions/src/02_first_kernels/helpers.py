"""Who reads and writes what, additions lost to a race, and a table fitted by the learner's kernels."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import warp as wp
from matplotlib.axes import Axes

from course_lib.display import Live, Picture, Placeholder, choice, figure, slider, steps
from course_lib.display.style import BLUE, GREY, INK, ORANGE, PALE, SKY, VERMILION

__all__ = ["fitted_table", "generated_accesses", "lost_updates", "three_patterns", "wiring"]

_COUNTERS = 4
_DESCENT_STEPS = [0, 1, 2, 5, 10, 30, 100]


def generated_accesses(kernel: Any, array: str) -> str:
    """The lines of a kernel's generated C++ and CUDA that read or write the array with this name."""
    kernel.adj.build(None, kernel.module.options | kernel.options)
    access = re.compile(rf"wp::(load|array_store|atomic_\w+)\(.*\bvar_{array}\b")
    return "\n".join(line.strip() for line in kernel.adj.blocks[0].body_forward if access.search(line))


def _routes(kernel: Any, extra: list[Any], threads: int, sources: int, targets: int) -> list[list[int]]:
    """Each (thread, element read, element written): what one more thread does with a one-hot input."""
    results = np.zeros((threads + 1, sources, targets))
    for source, one_hot in enumerate(np.eye(sources)):
        x = wp.array(one_hot, dtype=float, device="cpu")
        for count in range(1, threads + 1):
            y = wp.zeros(targets, dtype=float, device="cpu")
            wp.launch(kernel, dim=count, inputs=[x, *extra], outputs=[y], device="cpu")
            results[count, source] = y.numpy()
    return np.argwhere(np.diff(results, axis=0)).tolist()


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
    strong = colour != GREY
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 2.4 if strong else 0.9}
    axes.annotate("", end, start, arrowprops=style, zorder=2 + strong)


def three_patterns(index: Sequence[int]) -> Picture:
    """A map, and a gather and a scatter with these indices. Each thread is an arrow from its read to its write."""
    own = list(range(len(index)))
    patterns = {"Map": (own, own), "Gather": (list(index), own), "Scatter": (own, list(index))}
    with figure(height=2.7) as drawn:
        panels = drawn.subplots(1, 3, gridspec_kw={"wspace": 0.12})
        for axes, (title, (reads, writes)) in zip(panels, patterns.items(), strict=True):
            top, bottom = -max(reads) / 2, -max(writes) / 2
            for thread, (read, written) in enumerate(zip(reads, writes, strict=True)):
                start, end = (top + read, 0.88), (bottom + written, 0.12)
                colour = VERMILION if writes.count(written) > 1 else BLUE
                _arrow(axes, start, end, colour)
                # Each label sits near the end that the thread has to itself.
                label = np.average([start, end], axis=0, weights=[1, 2] if reads != own else [4, 1])
                ring = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": colour}
                axes.text(label[0], label[1], str(thread), ha="center", va="center", bbox=ring, zorder=5)
            for height, left, name, used in [(1, top, "x", reads), (0, bottom, "y", writes)]:
                for place in range(max(used) + 1):
                    box = {"boxstyle": "square,pad=0.4", "facecolor": PALE, "edgecolor": GREY}
                    axes.text(left + place, height, f"{name}[{place}]", ha="center", va="center", bbox=box)
            axes.set(title=title, xlim=(-len(own) / 2, len(own) / 2), ylim=(-0.15, 1.15))
            axes.set_axis_off()
        drawn.supxlabel(
            "Each arrow is one thread, from the element that it reads to the one that it writes", size=10
        )
        return Picture(
            drawn,
            "In a map the arrows run straight down. In a gather two leave the same element of x, and in a "
            "scatter two arrive at the same element of y.",
        )


def wiring(map_kernel: Any, gather: Any, scatter: Any, index: Sequence[int]) -> Live:
    """Which element each thread of three linear kernels reads and writes."""
    threads, table = len(index), max(index) + 1
    indices = [wp.array(index, dtype=int, device="cpu")]
    sizes = {"map": (threads, threads), "gather": (table, threads), "scatter": (threads, table)}
    kernels = {"map": (map_kernel, []), "gather": (gather, indices), "scatter": (scatter, indices)}
    routes = {name: _routes(*kernels[name], threads, *sizes[name]) for name in sizes}

    def draw(pattern: str, thread: int) -> Picture:
        sources, targets = sizes[pattern]
        _, read, written = next(route for route in routes[pattern] if route[0] == thread)
        readers = [each for each, source, _ in routes[pattern] if source == read and each != thread]
        writers = [each for each, _, target in routes[pattern] if target == written and each != thread]
        top, bottom = (threads - sources) / 2, (threads - targets) / 2
        with figure(height=3.6) as drawn:
            axes = drawn.subplots()
            for each, source, target in routes[pattern]:
                shared_read = SKY if each in readers else GREY
                shared_write = VERMILION if each in writers else GREY
                _arrow(axes, (top + source, 1.83), (each, 1.17), BLUE if each == thread else shared_read)
                _arrow(axes, (each, 0.83), (bottom + target, 0.17), BLUE if each == thread else shared_write)
            rows = [(2, top, sources, read, "x[{}]"), (0, bottom, targets, written, "y[{}]")]
            for height, left, count, chosen, label in [*rows, (1, 0, threads, thread, "{}")]:
                for place in range(count):
                    fill, ink = (BLUE, "white") if place == chosen else (PALE, INK)
                    shape = "circle,pad=0.45" if height == 1 else "square,pad=0.55"
                    box = {"boxstyle": shape, "facecolor": fill, "edgecolor": GREY}
                    axes.text(
                        left + place, height, label.format(place), ha="center", va="center", c=ink, bbox=box
                    )
            axes.set(xlim=(-0.5, threads - 0.5), ylim=(-0.25, 2.25), xticks=[])
            axes.set_yticks([2, 1, 0], ["read from", "thread", "written to"])
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
            others = ", ".join(map(str, readers or writers))
            sharing = "It shares nothing."
            if others:
                sharing = f"Also writing y[{written}]" if writers else f"Also reading x[{read}]"
                noun = "threads" if len(readers or writers) > 1 else "thread"
                sharing += f": {noun} {others}."
            title = f"{pattern.title()}: thread {thread} reads x[{read}] and writes y[{written}]. {sharing}"
            axes.set_title(title)
            return Picture(
                drawn, f"Arrows run from an input array, through threads, to an output array. {title}"
            )

    return Live(
        draw, pattern=choice("Pattern", list(sizes), "gather"), thread=slider("Thread", 0, threads - 1, 2)
    )


def _count_in_step(index: list[int], size: int, together: int) -> np.ndarray:
    counts = np.zeros(size)
    for first in range(0, len(index), together):
        group = index[first : first + together]
        counts[group] = counts[group] + 1  # They all read, and then they all write.
    return counts


def lost_updates(staged_count: Callable[[list[int], int, int], np.ndarray] = _count_in_step) -> Live:
    """The counts that a racy scatter leaves when so many threads run in step."""
    index = np.random.default_rng(3).integers(_COUNTERS, size=32)
    right = np.bincount(index, minlength=_COUNTERS)
    threads, counters = np.arange(len(index)), np.arange(_COUNTERS)

    def draw(together: int) -> Picture:
        got = staged_count(index.tolist(), _COUNTERS, together)
        last_writers = {(thread // together, index[thread]): thread for thread in threads}
        kept = np.isin(threads, list(last_writers.values()))
        with figure(height=3.2) as drawn:
            order, totals = drawn.subplots(1, 2, width_ratios=[2.3, 1], sharey=True)
            for first in threads[:: 2 * together]:
                order.axvspan(first - 0.5, first + together - 0.5, color=PALE, linewidth=0)
            order.scatter(threads[kept], index[kept], s=55, color=BLUE, label="counted")
            order.scatter(
                threads[~kept], index[~kept], s=55, color=VERMILION, marker="x", label="overwritten"
            )
            order.set(xlabel="thread (each stripe runs in step)", xlim=(-0.5, len(index) - 0.5))
            order.set(ylabel="counter", ylim=(_COUNTERS - 0.5, -0.5), yticks=counters)
            title = f"Staged race, {together} at a time: {len(index) - got.sum():.0f} of {len(index)} additions lost"
            order.set_title(title)
            totals.barh(counters, got, height=0.6, color=BLUE)
            totals.barh(counters, right, height=0.6, fill=False, edgecolor=INK, label="the right total")
            totals.set(xlabel="final value", xticks=range(0, right.max() + 1, 2))
            drawn.legend(loc="outside lower center", ncols=3)
            return Picture(drawn, f"Threads that add to {_COUNTERS} counters, and the totals. {title}.")

    return Live(draw, together=steps("Threads in step", [1, 2, 4, 8, 16, 32], 8))


def fitted_table(lookup: Any, backward: Any) -> Live | Placeholder:
    """A table after some steps of gradient descent on half the squared error of its lookups."""
    if lookup is None or backward is None:
        return Placeholder("table-lookup" if lookup is None else "lookup-adjoint")
    rng = np.random.default_rng(1)
    places = np.concatenate([rng.uniform(0, 0.55, 110), rng.uniform(0.7, 0.999, 60)])
    samples = 1.2 + np.sin(9 * places) * (1 - 0.5 * places) + rng.normal(0, 0.08, len(places))

    @cache
    def descent(entries: int) -> list[tuple[np.ndarray, np.ndarray, float]]:
        p = wp.array(places * (entries - 1), dtype=float)
        # No entry is read by more samples than lie in two neighbouring intervals, so this rate is stable.
        rate = 0.5 / np.bincount(p.numpy().astype(int)).max()
        table, history = np.zeros(entries), []
        for _ in range(_DESCENT_STEPS[-1] + 1):
            x, y = wp.array(table, dtype=float), wp.zeros_like(p)
            wp.launch(lookup, dim=len(p), inputs=[x, p], outputs=[y])
            misses, x_grad = y.numpy() - samples, wp.zeros_like(x)
            inputs = [x, p, wp.array(misses, dtype=float)]
            wp.launch(backward, dim=len(p), inputs=inputs, outputs=[x_grad, wp.zeros_like(p)])
            history.append((table, x_grad.numpy().copy(), float(misses @ misses / 2)))
            table = table - rate * x_grad.numpy()
        return history

    def draw(entries: int, step: int) -> Picture:
        table, gradient, loss = descent(entries)[step]
        with figure(height=4) as drawn:
            fit, slopes = drawn.subplots(2, 1, height_ratios=[2.2, 1], sharex=True)
            fit.scatter(places * (entries - 1), samples, s=10, color=ORANGE, label="samples")
            fit.plot(table, "o-", color=BLUE, markersize=4, label="the table, $x$")
            fit.set(ylabel="value", ylim=(-0.15, 2.4))
            title = f"{entries} entries after {step} steps: loss {loss:.3g}"
            fit.set_title(title)
            fit.legend(loc="upper center", ncols=2)
            slopes.bar(range(entries), gradient, width=0.5, color=BLUE)
            slopes.axhline(0, color=INK, linewidth=0.8)
            slopes.set(xlabel="position in the table", ylabel=r"gradient, $\bar x$")
            slopes.locator_params(axis="x", integer=True)
            return Picture(drawn, f"A lookup table fitted to noisy samples, and its gradient. {title}.")

    return Live(draw, entries=steps("Entries", [4, 8, 12, 20, 40], 8), step=steps("Step", _DESCENT_STEPS, 10))
