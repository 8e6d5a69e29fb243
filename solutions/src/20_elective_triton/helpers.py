"""Lanes and tiles, the memory that a program really touches, and what a forward pass keeps."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from torch import Tensor

from course_lib.display import Live, Picture, Placeholder, choice, figure, slider
from course_lib.display.style import BLUE, GREY, INK, ORANGE, PALE, VERMILION
from course_lib.frameworks.triton import traced

from .runner import Run, backward_inputs, race_in, run_attention

__all__ = [
    "attention_plan",
    "backward_loads",
    "forward_loads",
    "numbers_kept",
    "programs_and_lanes",
    "race_in",
    "row_loads",
]

Look = dict[str, Any]
_IDLE: Look = {"facecolor": PALE, "edgecolor": "white"}
_LOADED: Look = {"facecolor": "#95D0F1", "edgecolor": "white"}
_STORED: Look = {"facecolor": ORANGE, "edgecolor": "white"}
_STRAY: Look = {"facecolor": VERMILION + "50", "edgecolor": VERMILION}
_MASKED: Look = {"facecolor": "white", "edgecolor": GREY, "hatch": "////", "linewidth": 0}
_COMPUTED: Look = {"facecolor": "#BFE6DB", "edgecolor": "white"}
_GAP: Look = {"facecolor": "white", "edgecolor": PALE}

_BLOCK = _WIDTH = 16
_SYMBOLS = {"lse": "L", "mean": r"\mu"} | {f"{name}_grad": rf"\bar {name}" for name in "qkvy"}
_ON_THE_KEYS = ("k", "v", "k_grad", "v_grad")


def _cell(axes: Axes, x: float, y: float, label: str, look: Look) -> None:
    axes.add_patch(Rectangle((x - 0.46, y - 0.4), 0.92, 0.8, **look))
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1} if look is _MASKED else None
    axes.text(x, y, label, ha="center", va="center", color=INK, size=9.5, bbox=backing)


def _legend(drawn: Figure, keys: Mapping[str, Look], place: str = "outside lower center") -> None:
    handles = [Patch(label=label, **look) for label, look in keys.items()]
    drawn.legend(handles=handles, loc=place, ncols=len(keys) if "lower" in place else 1)  # type: ignore[call-overload]


def programs_and_lanes() -> Picture:
    n, block = 13, 8
    with figure(height=2.5) as drawn:
        axes = drawn.subplots()
        for offset in range(2 * block):
            look = _LOADED if offset < n else _MASKED
            _cell(axes, offset, 2, str(offset), look)
            _cell(axes, offset, 1, str(offset < n).lower(), look)
            if offset < n:
                _cell(axes, offset, -0.4, f"x[{offset}]", _IDLE)
                axes.annotate("", (offset, 0), (offset, 0.6), arrowprops={"arrowstyle": "->", "color": GREY})
        for program in range(2):
            first = program * block
            axes.plot([first - 0.42, first + block - 0.58], [2.6, 2.6], color=BLUE)
            axes.text(
                first + (block - 1) / 2, 2.7, f"program {program}", ha="center", va="bottom", color=BLUE
            )
        axes.set(xlim=(-0.6, 2 * block - 0.4), ylim=(-0.9, 3.3), xticks=[])
        axes.set_yticks([-0.4, 1, 2], ["memory", "mask", "offsets"])
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        _legend(drawn, {"a lane with an element": _LOADED, "masked: touches no memory": _MASKED})
        return Picture(
            drawn, "Two programs of 8 lanes over 13 elements. The second's last 3 lanes are masked."
        )


def row_loads(softmaxes: Mapping[str, Callable[[Tensor], Tensor]]) -> Live:
    """The elements of a (3, 5) tensor that one program of a softmax loads."""
    layouts = {"contiguous": (5, 1), "transposed": (1, 3), "every other column": (10, 2)}

    def draw(kernel: str, layout: str, program: int) -> Picture:
        strides = layouts[layout]
        offsets = torch.arange(30).as_strided((3, 5), strides)
        with traced() as accesses:
            softmaxes[kernel](torch.zeros(30).as_strided((3, 5), strides))
        mine = [each for each in accesses if each.program[0] == program and each.kind == "load"]
        loaded = [offset for each in mine for offset in each.offsets.tolist()]
        wanted = offsets[program].tolist()

        def look(offset: int) -> Look:
            if offset in loaded:
                return _LOADED if offset in wanted else _STRAY
            return _IDLE if offset in offsets else _GAP

        with figure(height=3.3) as drawn:
            table, memory = drawn.subplots(2, height_ratios=[3, 1])
            for row, places in enumerate(offsets.tolist()):
                for column, offset in enumerate(places):
                    _cell(table, column, row, str(offset), look(offset))
            table.set(xlim=(-0.6, 12), ylim=(2.5, -0.5), title=f"The tensor, with strides {strides}")
            table.text(5, program, f"← row {program} is at {wanted}", va="center", color=INK)
            for offset in range(length := int(offsets.max()) + 1):
                _cell(memory, offset, 0, str(offset), look(offset))
            summary = f"Program {program} loads {loaded}"
            memory.set(xlim=(-0.6, length - 0.4), ylim=(-0.5, 0.5), title=f"Memory. {summary}")
            for axes in (table, memory):
                axes.set_axis_off()
            keys = {"loaded, and in its row": _LOADED, "loaded by mistake": _STRAY, "not loaded": _IDLE}
            _legend(drawn, keys | ({"not in the tensor": _GAP} if length > offsets.numel() else {}))
            return Picture(
                drawn, f"A tensor ({layout}) above its memory. {summary}, and its row is at {wanted}."
            )

    return Live(
        draw,
        kernel=choice("Kernel", list(softmaxes), next(iter(softmaxes))),
        layout=choice("Layout", list(layouts), "transposed"),
        program=slider("Program", 0, 2, 1),
    )


def _table(axes: Axes, n: int, strips: Mapping[str, Mapping[int, Look]], tiles: Mapping[tuple, Look]) -> None:
    """The table of scores, with the queries' tensors on its left and the keys' above. Looks are by block."""
    starts = range(0, n, _BLOCK)

    def box(x: float, y: float, wide: float, high: float, look: Look) -> None:
        axes.add_patch(Rectangle((x, y), wide, high, **look))

    def real(start: int) -> int:
        return min(_BLOCK, n - start)

    for top in starts:
        for left in starts:
            if look := tiles.get((top // _BLOCK, left // _BLOCK)):
                box(left, top, _BLOCK, _BLOCK, _MASKED)
            box(left, top, real(left), real(top), look or _IDLE)
    beside = [name for name in strips if name not in _ON_THE_KEYS]
    above = [name for name in strips if name in _ON_THE_KEYS]
    for names in (beside, above):
        for place, name in enumerate(reversed(names)):
            edge, symbol = -8 - 6 * place, f"${_SYMBOLS.get(name, name)}$"
            for start in starts:
                look = strips[name].get(start // _BLOCK)
                layers = [(_BLOCK, _MASKED), (real(start), look)] if look else [(real(start), _IDLE)]
                for length, shown in layers:
                    if names is beside:
                        box(edge, start, 4.5, length, shown)
                    else:
                        box(start, edge, length, 4.5, shown)
            x, y = (edge + 2.25, -3.0) if names is beside else (66.5, edge + 2.25)
            axes.text(x, y, symbol, ha="center", va="center", size=12)
    axes.set(xlim=(-4 - 6 * len(beside), 70), ylim=(65, -4 - 6 * len(above)), aspect="equal")
    axes.set_axis_off()


def attention_plan() -> Picture:
    strips = {"q": {1: _LOADED}, "y": {1: _STORED}, "k": {2: _LOADED}, "v": {2: _LOADED}}
    with figure(6.2, 3.3) as drawn:
        axes = drawn.subplots()
        _table(axes, 64, strips, {(1, 2): _COMPUTED})
        axes.annotate("", (31, 24), (2, 24), arrowprops={"arrowstyle": "-|>", "color": INK})
        axes.annotate("", (62, 24), (49, 24), arrowprops={"arrowstyle": "-|>", "color": INK})
        axes.text(40, 24, "$s, w$", ha="center", va="center", size=12)
        axes.text(32, 48, "the $n \\times n$ table,\nwhich is never stored", ha="center", va="center")
        keys = {
            "loaded for this tile": _LOADED,
            "the tile of the moment": _COMPUTED,
            "stored at the end": _STORED,
        }
        _legend(drawn, keys, "outside right center")
        return Picture(
            drawn, "A program holds one block of queries, and moves along its band of the table by tiles."
        )


def _recorded(run: Run, program: int) -> dict[str, dict[int, Look]]:
    strips: dict[str, dict[int, Look]] = {name: {} for name in list(run.names.values())[:-3]}
    for access in (each for each in run.accesses if each.program[0] == program):
        name = run.names[access.tensor]
        rows = access.offsets // (1 if name in ("lse", "mean") else _WIDTH)
        strips[name] |= dict.fromkeys(
            (rows // _BLOCK).tolist(), _LOADED if access.kind == "load" else _STORED
        )
    return strips


def _attention_loads(kernels: Mapping[str, tuple[Any, Sequence[str]]]) -> Live:
    """`kernels` has each kernel with the names of its outputs."""

    @cache
    def run(label: str, n: int) -> Run:
        kernel, outputs = kernels[label]
        inputs = backward_inputs(*(torch.zeros(n, _WIDTH) for _ in range(4)))
        return run_attention(
            kernel, {name: inputs[name] for name in "qkv"} if "y" in outputs else inputs, outputs
        )

    def draw(n: int, program: int, label: str = next(iter(kernels))) -> Picture:
        strips = _recorded(run(label, n), program)
        tiles = {(row, column): _COMPUTED for row in strips["q"] for column in strips["k"]}
        summary = f"Program {program} of {label}, on {n} tokens: {len(tiles)} of 16 tiles"
        with figure(7.2, 3.9) as drawn:
            axes = drawn.subplots()
            _table(axes, n, strips, tiles)
            axes.set_title(summary)
            keys = {"loaded": _LOADED, "computed, and forgotten": _COMPUTED, "stored": _STORED}
            _legend(
                drawn, keys | {"masked": _MASKED, "left to other programs": _IDLE}, "outside right center"
            )
            return Picture(
                drawn, f"The table of scores, with the blocks that are loaded and stored. {summary}."
            )

    menu = {"label": choice("Kernel", list(kernels), list(kernels)[-1])} if len(kernels) > 1 else {}
    return Live(draw, **menu, program=slider("Program", 0, 3, 1), n=slider("Tokens", 49, 64, 53))


def forward_loads(kernel: Any) -> Live:
    return _attention_loads({"attention_forward": (kernel, ["y", "lse"])})


def backward_loads(queries: Any, keys: Any) -> Live | Placeholder:
    if queries is None or keys is None:
        return Placeholder("triton-queries" if queries is None else "triton-keys")
    return _attention_loads(
        {"queries_backward": (queries, ["q_grad"]), "keys_backward": (keys, ["k_grad", "v_grad"])}
    )


def numbers_kept(attention: Callable[..., Tensor], n: int) -> int:
    """How many numbers a forward pass on n tokens saves for backward, apart from its inputs and its output."""
    saved: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    inputs = [torch.ones(n, _WIDTH, requires_grad=True) for _ in range(3)]
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        y = attention(*inputs)
    given = {each.untyped_storage().data_ptr() for each in (*inputs, y)}
    return sum(tensor.numel() for address, tensor in saved.items() if address not in given)
