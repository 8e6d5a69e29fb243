"""From a figure to a PNG, quickly enough for a slider.

`savefig` measures each label a dozen times, goes through the figure twice, and remembers no text from one figure to
the next. This gives the same picture, and does each of those jobs once.
"""

import io
import math
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

_SUBPIXELS = 64  # as finely as FreeType places a glyph
_MOST_STAMPS = 1000
# Renderers are shared, and JupyterLab may run a control's callback on another thread while a cell draws.
_IN_USE = threading.Lock()


def _pixel_and_fraction(position: float) -> tuple[float, float]:
    return divmod(round(position * _SUBPIXELS) / _SUBPIXELS, 1)


class _Renderer(RendererAgg):
    """Keeps a stamp of each text that it has drawn. Most of a picture's words stay put when a control moves."""

    def __init__(self, width: int, height: int, dpi: float) -> None:
        super().__init__(width, height, dpi)
        self._stamps: dict[Hashable, tuple[int, int, np.ndarray]] = {}

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        column, right = _pixel_and_fraction(x)
        row, down = _pixel_and_fraction(y)
        look = gc.get_rgb(), gc.get_antialiased(), right, down, s, prop.copy(), angle, ismath
        if look not in self._stamps:
            if len(self._stamps) >= _MOST_STAMPS:
                self._stamps.clear()
            self._stamps[look] = self._stamp(look, mtext)
        left, bottom, pixels = self._stamps[look]
        opaque = self.new_gc()  # The stamp has the text's alpha, and some releases would apply it again.
        opaque.copy_properties(gc)
        opaque.set_alpha(1)
        self.draw_image(opaque, column + left, self.height - row - bottom, pixels)

    def _stamp(self, look: tuple, mtext: Any) -> tuple[int, int, np.ndarray]:
        """Where the ink's left and bottom edges are from the text's origin, and its rows from the bottom up."""
        colour, antialiased, right, down, s, prop, angle, ismath = look
        length, height, _ = self.get_text_width_height_descent(s, prop, ismath)
        across = round(length * math.cos(math.radians(angle)))
        up = round(length * math.sin(math.radians(angle)))
        margin = math.ceil(height + self.points_to_pixels(prop.get_size_in_points()))
        sheet = RendererAgg(abs(across) + 2 * margin, abs(up) + 2 * margin, self.dpi)
        sheet.mathtext_parser = self.mathtext_parser
        pen = sheet.new_gc()
        pen.set_foreground(colour)
        pen.set_antialiased(antialiased)
        x, y = margin + max(-across, 0), margin + max(up, 0)
        sheet.draw_text(pen, x + right, y + down, s, prop, angle, ismath, mtext)
        pixels = np.asarray(sheet.buffer_rgba())
        left, top, far_side, bottom = Image.fromarray(pixels).getbbox() or (0, 0, 1, 1)
        return left - x, bottom - y, pixels[top:bottom, left:far_side][::-1].copy()


# matplotlib keeps the sizes of texts, and their parsed formulas, for as long as their renderer lives.
_renderer = lru_cache(maxsize=8)(_Renderer)


class _Canvas(FigureCanvasAgg):
    def get_renderer(self) -> RendererAgg:
        return _renderer(*self.get_width_height(physical=True), self.figure.dpi)


def _remember(undo: ExitStack, artist: Any, name: str, state: Callable[[], Hashable]) -> None:
    """Run this artist's method again only when its state has changed. A method that is gone costs only speed."""
    method = getattr(artist, name, None)
    if method is None or name in vars(artist):
        return
    last_state: Hashable = object()  # equal to no real state
    last_result = None

    def remembered(*arguments: Any, **options: Any) -> Any:
        nonlocal last_state, last_result
        now = state()
        if now != last_state:
            last_result = method(*arguments, **options)
            last_state = now
        return last_result

    setattr(artist, name, remembered)
    undo.callback(delattr, artist, name)


def _view(axes: Axes) -> bytes:
    """Its place and its limits. The layout's second pass often moves it by rounding alone."""
    return axes.bbox.get_points().round(6).tobytes() + axes.viewLim.get_points().tobytes()


def _measure_once(undo: ExitStack, drawn: Figure) -> None:
    texts, legends = [*drawn.texts], [*drawn.legends]
    for axes in drawn.axes:
        if axes.name != "rectilinear":  # Other projections turn and move their labels as they draw.
            continue
        view = partial(_view, axes)
        _remember(undo, axes, "_update_title_position", view)
        if axes.axison:
            for axis in (axes.xaxis, axes.yaxis):
                for name in ("_update_ticks", "_get_ticklabel_bboxes", "_update_label_position"):
                    _remember(undo, axis, name, view)
                texts.append(axis.label)
                texts += [tick.label1 for tick in axis.get_major_ticks()]
        texts += [child for child in axes.get_children() if isinstance(child, Text)]
        if legend := axes.get_legend():
            legends.append(legend)
    for legend in legends:
        texts += legend.get_texts()
    for text in texts:
        # These two are the texts whose shape depends on their place.
        if not text.get_wrap() and not text.get_transform_rotates_text():
            _remember(undo, text, "_get_layout", text.get_text)


def render(drawn: Figure) -> bytes:
    """The figure is left as `savefig` would leave it, so it can be changed and drawn again."""
    with _IN_USE, ExitStack() as undo:
        undo.callback(drawn.set_canvas, drawn.canvas)
        _measure_once(undo, drawn)
        canvas = _Canvas(drawn)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        lowest_alpha, _ = image.getchannel("A").getextrema()
        if lowest_alpha == 255:
            image = image.convert("RGB")
        buffer = io.BytesIO()
        image.save(buffer, "png", dpi=(drawn.dpi, drawn.dpi))
    return buffer.getvalue()
