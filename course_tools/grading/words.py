"""Names as words, so that case, punctuation and separators do not matter when two are compared."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

_MOST_WORDS_IN_A_NAME = 12


def words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return ["".join(run) for is_word, run in groupby(folded, _is_part_of_a_word) if is_word]


def _is_part_of_a_word(letter: str) -> bool:
    return unicodedata.category(letter)[0] in "LMN"


def key(text: str) -> str:
    return "".join(words(text))


def unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def joined(run: Sequence[str]) -> str:
    """Two numbers stay apart, or the date 10-01 would hold the id 1001."""
    text = ""
    for word in run:
        if text[-1:].isdecimal() and word[:1].isdecimal():
            text += " "
        # A spreadsheet drops the zeros in front of an id.
        text += word.lstrip("0") if word.isdecimal() and len(word.lstrip("0")) >= 3 else word
    return text


def runs(name: Sequence[str]) -> Iterator[tuple[range, str]]:
    """Each run of whole words in a name: its places, and its text."""
    for start in range(len(name)):
        for end in range(start + 1, min(start + _MOST_WORDS_IN_A_NAME, len(name)) + 1):
            yield range(start, end), joined(name[start:end])


def held_by(names: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether any of these names holds a text, as whole words."""
    held = {run for name in set(names) for _, run in runs(words(name))}
    return lambda text: joined(words(text)) in held
