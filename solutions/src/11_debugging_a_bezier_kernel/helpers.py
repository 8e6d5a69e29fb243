"""The Sylvester kernel with and without its fault, and pictures of the field and its gradient."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from IPython.display import Markdown
from matplotlib.axes import Axes
from torch import Tensor
from tqdm.auto import tqdm

from course_lib import slang
from course_lib.display import Live, Picture, Placeholder, choice, figure, slider
from course_lib.display.bezier import TEARDROP, draw_field, query_grid
from course_lib.display.costs import both_passes_ms, cost_bars
from course_lib.display.style import BLUE, GREEN, GREY, INK, ORANGE, SKY, VERMILION
from course_lib.kernels.bezier import SYLVESTER_FILE, curve, implicit_field, power_basis, sylvester_torch
from kernelgrad.slang import inspection
from kernelgrad.slang.inspection import Module

__all__ = [
    "approaching",
    "bezout_torch",
    "both_passes_ms",
    "cost_bars",
    "curve",
    "curve_and_matrix",
    "edited",
    "field_and_gradient",
    "fused_kernel",
    "fused_listing",
    "inherited_kernel",
    "lines_with",
    "mended_kernel",
    "power_basis",
    "query_grid",
    "saved_bytes",
    "show_field",
    "sylvester_torch",
    "teardrop",
]

_FUSED_FILE = Path(__file__).with_name("fused.slang")
_SIDE = 56
_HANDLES = {"0 and 5": [0, 5], "1": [1], "2": [2], "3": [3], "4": [4]}

Matrices = Callable[[Tensor, Tensor], Tensor]


def teardrop() -> Tensor:
    """The six control points of a closed curve."""
    return TEARDROP.clone()


def inherited_kernel() -> Module:
    """Lesson 10's kernel for six control points, with a fault planted in it."""
    source = SYLVESTER_FILE.read_text("utf-8").replace("i >= points.size(0)", "i > points.size(0)")
    with tqdm(total=1, desc="Building", leave=False):
        return inspection.load_source(source, {"N": 6})


def mended_kernel() -> Module:
    """Lesson 10's kernel for six control points, unrolled."""
    with tqdm(total=1, desc="Building", leave=False):
        return slang.loadModule(SYLVESTER_FILE, defines={"N": 6, "UNROLL": 1})


def fused_kernel() -> Module:
    """Unchecked, since the checks would distort its timing."""
    with tqdm(total=1, desc="Building", leave=False):
        return slang.loadModule(_FUSED_FILE, checked=False)


def fused_listing() -> Markdown:
    text = _FUSED_FILE.read_text("utf-8")
    return Markdown(f"```cpp\n{text[text.index('// coefficients') :]}```")


def bezout_torch(control: Tensor, points: Tensor) -> Tensor:
    """For each point, a matrix of side N - 1 with the determinant of its Sylvester matrix."""
    coefficients = power_basis(control)
    (a, b), row, rows = coefficients[1:].T, points.new_zeros(len(points), len(control) - 1), []
    for c in (coefficients[0] - points, *coefficients[1:-1, None]):
        row = torch.nn.functional.pad(row[:, 1:], (0, 1)) + (a * c[:, 1:] - b * c[:, :1])
        rows.append(row)
    return torch.stack(rows, dim=1)


def saved_bytes(f: Callable[[Tensor], Tensor], x: Tensor) -> int:
    """The memory of the tensors that autograd keeps for the backward pass of f(x)."""
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        f(x.detach().requires_grad_())
    return sum(storage.nbytes() for storage in storages.values())


def edited(module: Module, edits: Mapping[str, str]) -> Module:
    """The module, built again with no repair, and with each key in its source replaced by the key's value."""
    source = inspection.source(module)
    for old, new in edits.items():
        if old not in source:
            raise ValueError(f"The module's source does not contain {old!r}.")
        source = source.replace(old, new)
    return inspection.load_source(source, inspection.defines(module), repair=False)


def lines_with(module: Module, text: str) -> Markdown:
    """Each line of the module's source that contains `text`, with the line before and the line after."""
    lines = inspection.source(module).splitlines()
    shown = ["\n".join(lines[max(at - 1, 0) : at + 2]) for at, line in enumerate(lines) if text in line]
    return Markdown("\n".join(f"```cpp\n{each}\n```" for each in shown))


def _name_points(axes: Axes, control: Tensor) -> None:
    last = len(control) - 1
    names = [f"$P_0 = P_{last}$", *(f"$P_{k}$" for k in range(1, last))]
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0}
    for name, (x, y) in zip(names, control[:last].tolist(), strict=True):
        axes.annotate(
            name, (x, y), (0, -17), textcoords="offset points", ha="center", color=INK, bbox=backing
        )


def curve_and_matrix() -> Picture:
    """The curve with its control points, and the pattern of its Sylvester matrix."""
    with figure(height=3.7) as drawn:
        plane, matrix = drawn.subplots(1, 2)
        plane.plot(*curve(TEARDROP, torch.linspace(0, 1, 200)).T, color=INK)
        plane.plot(*TEARDROP.T, "o:", color=INK, linewidth=1, markerfacecolor="white")
        _name_points(plane, TEARDROP)
        plane.set(
            xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal", title="Six control points, in five places"
        )
        for row in range(10):
            letter, colour = ("a", SKY) if row < 5 else ("b", ORANGE)
            for k in range(6):
                column = row % 5 + 5 - k
                matrix.barh(row, 0.94, 0.94, column - 0.47, color=colour + "70")
                matrix.text(column, row, f"${letter}_{k}$", ha="center", va="center", color=INK, size=9.5)
        matrix.set(xlim=(-0.5, 9.5), ylim=(9.5, -0.5), xticks=[], yticks=[], aspect="equal")
        matrix.set_title("$S$, with its zeros left blank")
        matrix.spines[:].set_visible(True)
        alt = "A closed curve whose first and last control points coincide, and a 10 by 10 matrix of shifted rows."
        return Picture(drawn, alt)


def show_field(values: Tensor, control: Tensor) -> Picture:
    with figure(width=5.4, height=4.1) as drawn:
        axes = drawn.subplots()
        draw_field(axes, values, control)
        _name_points(axes, control)
        axes.set_title("The field $f$, from the inherited code")
        return Picture(
            drawn, "A teardrop curve over its implicit field, which changes sign across the curve."
        )


def approaching(distances: Tensor, gradients: Sequence[Tensor], errors: Sequence[float]) -> Picture:
    """One point's gradient, and float32's error in it, as the point nears the curve."""
    with figure(height=3.1) as drawn:
        size, accuracy = drawn.subplots(1, 2, sharex=True)
        size.loglog(distances, [float(each.norm()) for each in gradients], "o-", color=BLUE, markersize=4)
        size.set(title="The true gradient", ylabel="norm, in float64")
        accuracy.loglog(distances, errors, "o-", color=VERMILION, markersize=4)
        accuracy.set(title="What float32 makes of it", ylabel="relative error")
        size.invert_xaxis()
        for axes in (size, accuracy):
            axes.set_xlabel("offset from the curve (nearer to the right)")
        return Picture(drawn, "As a point nears the curve, its gradient and float32's error in it both grow.")


def _mean_gradient(matrices_of: Matrices, control: Tensor, points: Tensor) -> Tensor:
    leaf = control.clone().requires_grad_()
    return torch.autograd.grad(implicit_field(matrices_of(leaf, points)).mean(), leaf)[0].cpu()


def field_and_gradient(matrices_of: Matrices | None, device: str) -> Live | Placeholder:
    """The field from the learner's Function, and its gradient beside float64 PyTorch's."""
    if matrices_of is None:
        return Placeholder("seed-and-launch")
    points = query_grid(_SIDE).to(device)
    across, up = points.cpu().reshape(_SIDE, _SIDE, 2).unbind(dim=2)

    def draw(handle: str, right_by: float, up_by: float) -> Picture:
        control = TEARDROP.clone()
        control[_HANDLES[handle]] += torch.tensor([right_by, up_by])
        values = implicit_field(matrices_of(control.to(device), points))
        kept = values.abs() > values.abs().median() / 2
        got = _mean_gradient(matrices_of, control.to(device), points[kept])
        right = _mean_gradient(sylvester_torch, control.double(), points[kept].cpu().double())
        error = float((got - right).norm() / right.norm())

        with figure(height=4.0) as drawn:
            plane, bars = drawn.subplots(1, 2, width_ratios=[1.3, 1])
            draw_field(plane, values, control)
            size = (values.abs() / values.abs().median()).reshape(_SIDE, _SIDE).cpu()
            hatched = plane.contourf(across, up, size, levels=[0, 0.5], colors="none", hatches=["////"])
            hatched.set(edgecolor=GREY, linewidth=0)
            arrows = 0.55 * got / got.norm(dim=1).max()
            look = {"color": GREEN, "edgecolor": "white", "linewidth": 0.6, "width": 0.014, "zorder": 3}
            plane.quiver(*control.T, *arrows.T, angles="xy", scale_units="xy", scale=1, **look)
            plane.plot(*control[_HANDLES[handle]].T, "o", color=SKY, markeredgecolor="white", markersize=11)
            reach = max(1.2, float((control + arrows).abs().max()) + 0.05, float(control.abs().max()) + 0.1)
            plane.set(xlim=(-reach, reach), ylim=(-reach, reach), title="The field, and its gradient")

            names = [f"${axis}_{k}$" for k in range(len(control)) for axis in "xy"]
            bars.bar(names, got.flatten(), color=GREEN, label="your Function")
            rings = {"markerfacecolor": "none", "markeredgewidth": 1.6, "markersize": 8}
            bars.plot(names, right.flatten(), "o", color=ORANGE, label="float64 PyTorch", **rings)
            bars.axhline(0, color=INK, linewidth=0.8)
            bars.margins(y=0.25)
            bars.set(
                xlabel="control point coordinate", ylabel="gradient", title=f"Relative error {error:.0e}"
            )
            bars.legend(loc="upper center", ncols=2, columnspacing=0.8, handletextpad=0.3)
            alt = (
                f"The implicit field, with a gradient arrow at each control point. Beside it, the twelve "
                f"gradient entries, within a relative error of {error:.0e} of float64 PyTorch's."
            )
            return Picture(drawn, alt)

    return Live(
        draw,
        handle=choice("Control point", list(_HANDLES), "2"),
        right_by=slider("Move across", -0.6, 0.6, 0.0, 0.05),
        up_by=slider("Move up", -0.6, 0.6, 0.0, 0.05),
    )
