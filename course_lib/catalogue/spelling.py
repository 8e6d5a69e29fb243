"""The guess behind each "Did you mean"."""

import difflib
from collections.abc import Iterable


def nearest(word: object, choices: Iterable[str]) -> str:
    """The choice that is spelled most like `word`. There must be at least one."""
    return difflib.get_close_matches(str(word), list(choices), n=1, cutoff=0)[0]
