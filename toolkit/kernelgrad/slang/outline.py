"""The top-level definitions of Slang source, and which of them a kernel can reach.

The generated code keeps no trace of `detach` or `no_diff`, so what the author meant is read from the source.
Names are matched as words, which errs towards reaching too much.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from .source import without_comments

_PIECE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*|[{};]", re.M)
_ATTRIBUTE = re.compile(r"\[\s*[A-Za-z_]\w*\s*(?:\([^\]]*\)\s*)?(?:,[^\]]*)?\]")
_WHOLE_NUMBER = r"(?:(?:const|in|out|inout)\s+)*(?:u?int|bool|TensorView)(?:\d\w*)?\b"
_ON_PURPOSE = re.compile(
    rf"\bdetach\b|\bno_diff\b(?!\s+(?:{_WHOLE_NUMBER}|cuda\w+\s*\())|\.\s*primal\b"
    r"|\b(?:(?:Forward|Backward)Derivative|PrimalSubstitute)(?:Of)?\b|\b(?:TreatAsDifferentiable|NoDiffThis)\b"
)


def words(text: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", text))


@dataclass(frozen=True)
class Definition:
    text: str

    @cached_property
    def head(self) -> str:
        """With its attributes."""
        return self.text.partition("{")[0]

    @property
    def body(self) -> str:
        return self.text[len(self.head) :]

    @cached_property
    def macro(self) -> str | None:
        found = re.match(r"\s*#\s*define\s+(\w+)", self.text)
        return found[1] if found else None

    @cached_property
    def is_unnamed(self) -> bool:
        """Code can use these without naming them."""
        return bool(re.search(r"\b(?:extension|namespace|operator|__generic_extension)\b", self.head))

    def names(self, macros: set[str]) -> set[str]:
        """The words by which other code can use it."""
        if self.macro:
            return {self.macro}
        plain = _ATTRIBUTE.sub("", self.head)
        if kind := re.search(r"\b(?:struct|class|interface|enum)\s+(\w+)", plain):
            return {kind[1]}
        calls = set(re.findall(r"(\w+)\s*(?:<[^<>()]*>\s*)?\(", plain))
        if calls & macros or not calls or "=" in plain.partition("(")[0]:
            return words(plain) - macros
        return calls | set(
            re.findall(r"(?:Derivative|Substitute)Of\s*\(\s*(?:\w+(?:\.|::))*(\w+)", self.head)
        )


class Outline:
    def __init__(self, texts: list[str]) -> None:
        self.definitions = [Definition(piece) for text in texts for piece in _split(without_comments(text))]
        macros = {definition.macro for definition in self.definitions if definition.macro}
        self._names = {definition: definition.names(macros) for definition in self.definitions}

    def reached(self, kernel: str) -> list[Definition]:
        """The kernel's own definition, and all that it names, directly or not."""
        found = [each for each in self.definitions if kernel in self._names[each]]
        if not found:  # a macro made its name
            return self.definitions
        found += [each for each in self.definitions if each.is_unnamed and each not in found]
        for user in found:  # the list grows as it is walked
            used = words(user.text)
            found += [each for each in self.definitions if self._names[each] & used and each not in found]
        return found


def is_deliberate(text: str) -> bool:
    """Whether some source asks for a derivative other than the true one."""
    return bool(_ON_PURPOSE.search(text))


def differs_on_purpose(definitions: list[Definition]) -> bool:
    for definition in definitions:
        text = definition.text
        if re.search(r"\bCUDAKernel\b", definition.head, re.I):
            # On a kernel's own parameter, no_diff changes nothing: only a DiffTensorView has a gradient, and keeps it.
            text = re.sub(r"\bno_diff\b", "", definition.head) + definition.body
        if is_deliberate(text):
            return True
    return False


def _split(code: str) -> list[str]:
    pieces = []
    start = depth = 0
    for mark in _PIECE.finditer(code):
        if mark[0] == "{":
            depth += 1
            continue
        if mark[0] == "}":
            depth -= 1
        if depth < 0:
            break
        if depth == 0 and "#" in mark[0]:
            pieces.append(mark[0])
            if not code[start : mark.start()].strip():
                start = mark.end()
        elif depth == 0:
            pieces.append(code[start : mark.end()])
            start = mark.end()
    if depth:  # the preprocessor hides a brace, so nothing can be told apart
        return [f"namespace {{{code}"]
    return [piece for piece in (*pieces, code[start:]) if words(piece)]
