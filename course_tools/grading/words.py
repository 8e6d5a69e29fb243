"""Names as words, so that case, punctuation and separators do not matter when two are compared."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

_MOST_WORDS_IN_A_NAME = 12
# Unicode does not take these apart into a letter and its accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
COUNTED = "lesson|notebook|untitled|draft|copy|backup|v|version|try|attempt|week|part|hw|homework|assignment|exercise"
"""A pattern for the things that people number in the names of their files."""


def words(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return ["".join(run) for script, run in groupby(folded, _script) if script]


def _script(letter: str) -> str:
    """Empty between words. Chinese, Japanese and Korean put no space between a name and an id."""
    if unicodedata.category(letter)[0] not in "LMN":
        return ""
    return "wide" if unicodedata.east_asian_width(letter) == "W" else "narrow"


def key(text: str) -> str:
    return "".join(words(text))


def without_counters(text: str) -> str:
    """Without "homework 2", "(2)" or a date, whose numbers say nothing of who a student is."""
    text = re.sub(r"\(\d\)|(?<!\d)\d{4}([-_.])\d\d?\1\d\d?(?!\d)", " ", text)
    return re.sub(rf"\b(?:{COUNTED})s? ?\d{{1,2}}\b", " ", " ".join(words(text)))


def unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)).translate(_PLAIN_LETTERS)


def joined(run: Sequence[str]) -> str:
    """Two numbers stay apart, or the date 10-01 would hold the id 1001."""
    text = ""
    for word in run:
        if text[-1:].isdecimal() and word[:1].isdecimal():
            text += " "
        # A spreadsheet drops the zeros in front of an id.
        text += word.lstrip("0") if word.isdecimal() and len(word.lstrip("0")) >= 3 else word
    return text


def phrase(text: str) -> str:
    """Like `key`, but "Team 1.1" is not "Team 11"."""
    return joined(words(text))


def runs(name: Sequence[str]) -> Iterator[tuple[range, str]]:
    """Each run of whole words in a name: its places, and its text."""
    for start in range(len(name)):
        for end in range(start + 1, min(start + _MOST_WORDS_IN_A_NAME, len(name)) + 1):
            yield range(start, end), joined(name[start:end])


def held_by(names: Iterable[str]) -> Callable[[str], bool]:
    """A test of whether any of these names holds a text, as whole words."""
    held = {run for name in set(names) for _, run in runs(words(name))}
    return lambda text: phrase(text) in held
