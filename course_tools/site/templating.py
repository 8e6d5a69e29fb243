"""Fills the Markdown templates. Every value is escaped, so a title stays text."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from course_lib.display.panel import prose
from course_lib.frameworks import NAMES


def _without_blank_lines(value: Any) -> Any:
    """A blank line would end a block of HTML, and what follows would be read as Markdown."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return re.sub(r"\s+", " ", value)
    return value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=_without_blank_lines,
)
_TEMPLATES.filters.update(
    prose=lambda text: Markup(prose(text).replace("\n", "&#10;")),
    uses=lambda lesson: ", ".join(NAMES[key] for key in NAMES if key in lesson.frameworks) or "PyTorch",
    one_line=lambda text: Markup(" ".join(text.split())),
)


def filled(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.md.jinja").render(values)
