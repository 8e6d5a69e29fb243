"""LaTeX as MathML, for decks and the site. Browsers draw it and read it aloud with no script.

Chromium has only MathML Core, which infers no accents and little spacing, so they are spelled out here.
"""

import html
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

MATHS_STYLES = Path(__file__).with_name("maths.css")

_OPENING = set("([{⌊⌈⟨")
_BARS = set("|‖")
_TIGHT = _BARS | {"/"}
_ENDS_AN_OPERAND = _BARS | set(")]}⌋⌉⟩…⋯∞")
_SIGNS = {"+", "−"}
_ACCENTS = set("¯˙¨^~→―")
_SCRIPTED = {"msub", "msup", "msubsup", "munder", "mover", "munderover"}
_THIN = "0.17em"


def mathml(latex: str, is_block: bool) -> str:
    """Raises ValueError for LaTeX that cannot be read. MATHS_STYLES has the styles that go with it."""
    try:
        return _convert(latex, is_block)
    except Exception as error:  # latex2mathml's errors have no common base.
        raise ValueError(f"Cannot typeset {latex!r}: {error!r}") from error


def _convert(latex: str, is_block: bool) -> str:
    root = convert_to_element(latex, display="block" if is_block else "inline")
    for element in root.iter():
        element.text = html.unescape(element.text or "")
    for element in root.iter():
        if element.tag == "mover" and element[1].text in _ACCENTS:
            _set_accent(element)
        elif element.tag in ("mrow", "mtd", "mstyle"):
            _space(element)
        elif element.tag == "msup" and element[1].text in ("′", "″"):
            element.tag = "mrow"  # The font's prime is raised already.
        elif "minsize" in element.attrib:
            element.attrib = {"stretchy": "false"}  # Chromium drops a \big bracket that has an exponent.
    return tostring(root, encoding="unicode", short_empty_elements=False)


def _set_accent(over: Element) -> None:
    over.set("accent", "true")
    accent = over[1]
    if accent.text == "―":  # \overline
        accent.text = "‾"
        accent.set("stretchy", "true")
    else:
        accent.set("stretchy", "false")


def _space(row: Element) -> None:
    """Space each operator by its neighbours. One that has a subscript or an exponent is its base."""
    cores = [each[0] if each.tag in _SCRIPTED else each for each in row]
    texts = ["", *("".join(core.itertext()) for core in cores), ""]
    follows_operand = False
    for place, core in enumerate(cores):
        before, text, after = texts[place : place + 3]
        if core.tag in ("mi", "mo") and len(text) > 1 and text.isalpha():  # a function's name
            core.tag = "mo"
            core.set("lspace", _THIN if follows_operand else "0")
            core.set("rspace", "0" if after in _OPENING else _THIN)
        elif core.tag == "mo" and (text in _TIGHT or len(row) == 1):
            stretchy = "true" if "fence" in core.attrib else "false"
            core.attrib = {"lspace": "0", "rspace": "0", "stretchy": stretchy}
        elif core.tag == "mo" and text in _SIGNS and after == "=":  # the first half of += or -=
            del core[:]  # \mathrel wraps the sign in further elements.
            core.text = text
            core.attrib = {"lspace": "0.28em", "rspace": "0"}
        elif core.tag == "mo" and text == "=" and before in _SIGNS:  # the second half
            core.set("lspace", "0")
        elif core.tag == "mo" and text in _SIGNS and not follows_operand:  # as in -x
            core.set("form", "prefix")
        follows_operand = core.tag not in ("mo", "mspace") or text in _ENDS_AN_OPERAND
