"""Finds the roster's row whose name or identifier a text holds as whole words. The longest match wins."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import permutations

from ..words import joined, key, runs, unaccented, words
from .headings import Kind
from .reading import Roster, Row

Team = tuple[Row, ...]
"""One student, or a group's members."""


class _Strength(Enum):
    FULL = auto()
    PART_OF_A_NAME = auto()
    """A given or a family name alone, which somebody who is not on the roster may have too."""
    SHORT = auto()
    """A letter or a small number. Many names hold one by chance, so it must be the whole name."""


@dataclass(frozen=True)
class _Identifier:
    rows: Team
    value: str
    strength: _Strength


@dataclass(frozen=True)
class Match:
    rows: Team
    """The row that matched, or the members of the group that did."""
    value: str
    """The longest of its values that matched, as the roster spells it."""
    length: int
    is_whole: bool
    """Whether the text holds nothing else."""
    is_part_of_a_name: bool
    is_short: bool


class Directory:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self._telling_columns = [at for at in range(len(roster.header)) if _says_something(roster, at)]
        self._numbered: dict[str, list[Row]] = defaultdict(list)
        for row in roster.rows:
            self._numbered[row.number].append(row)
        self._identifiers: dict[str, list[_Identifier]] = defaultdict(list)
        for identifier in _identifiers(roster):
            for form in {unaccented(form) for form in _spellings(identifier.value)}:
                self._identifiers[form].append(identifier)

    def numbered(self, platform: str, number: str) -> Row | None:
        """A platform's number means something only in that platform's own list."""
        rows = self._numbered.get(number, []) if number and platform == self.roster.platform else []
        return rows[0] if len(rows) == 1 else None

    def look_up(self, text: str, context: Sequence[str] = ()) -> list[Match]:
        """The best match, or several that tie. `context`, such as the folders above, can tell namesakes apart."""
        matches = self._matches(text)
        longest = max((match.length for match in matches), default=0)
        best = [match for match in matches if match.length == longest]
        if len(best) > 1:
            best = _top(best, [_spelling_score(match.value, text) for match in best])
        if len(best) > 1:
            best = _top(best, [self._support(match.rows, [text, *context]) for match in best])
        # Two members of one group are no tie.
        return list({self.roster.team(match.rows[0]): match for match in best}.values())

    def _matches(self, text: str) -> list[Match]:
        name = words(text)
        covered: dict[Team, set[int]] = defaultdict(set)
        found: dict[Team, list[_Identifier]] = defaultdict(list)
        for places, run in runs(name):
            for identifier in self._identifiers.get(unaccented(run), ()):
                if identifier.strength is not _Strength.SHORT or len(places) == len(name):
                    covered[identifier.rows].update(places)
                    found[identifier.rows].append(identifier)
        matches = []
        for rows, identifiers in found.items():
            strengths = {each.strength for each in identifiers}
            match = Match(
                rows,
                value=max((each.value for each in identifiers), key=lambda value: len(key(value))),
                length=sum(len(name[place]) for place in covered[rows]),
                is_whole=len(covered[rows]) == len(name),
                is_part_of_a_name=strengths == {_Strength.PART_OF_A_NAME} and len(set(identifiers)) == 1,
                is_short=strengths == {_Strength.SHORT},
            )
            matches.append(match)
        return matches

    def _support(self, rows: Team, texts: Sequence[str]) -> int:
        """How many of a row's cells, such as its section, these texts hold."""
        held = {run for text in texts for _, run in runs(words(text))}
        # A folder `section2` is for the section `2`.
        held |= {run for text in texts for _, run in runs(re.findall(r"\d+|[^\W\d_]+", text.casefold()))}
        return sum(joined(words(rows[0].cells[at])) in held for at in self._telling_columns)


def _top(matches: list[Match], scores: Sequence[int]) -> list[Match]:
    return [match for match, score in zip(matches, scores, strict=True) if score == max(scores)]


def _spelling_score(value: str, text: str) -> int:
    """Tells apart names that differ only in accents, or in the order of their words."""
    if words(value) == words(text):
        return 2
    return int(value.isascii() == text.isascii() and set(words(value)) <= set(words(text)))


def _identifiers(roster: Roster) -> Iterator[_Identifier]:
    for place, columns in enumerate(roster.naming_columns):
        is_running = _counts_rows(roster, columns[0])
        for row in roster.rows:
            value = row.names[place]
            yield _Identifier((row,), value, _Strength.SHORT if is_running else _strength(value))
    for at, kind in enumerate(roster.kinds):
        if (at,) in roster.naming_columns or not _can_identify(roster, at):
            continue
        for row in roster.rows:
            strength = _strength(row.cells[at])
            if kind in (Kind.GIVEN_NAME, Kind.FAMILY_NAME) and strength is _Strength.FULL:
                strength = _Strength.PART_OF_A_NAME
            if strength is not _Strength.SHORT:
                yield _Identifier((row,), row.cells[at].strip(), strength)
    for members in roster.groups.values():
        name = members[0].group
        yield _Identifier(members, name, _strength(name))
        for word in ("group", "team"):
            yield _Identifier(members, f"{word} {name}", _Strength.FULL)


def _strength(value: str) -> _Strength:
    is_short = re.fullmatch(r"[a-z]|0*\d{1,2}", key(_without_decimals(value)))
    return _Strength.SHORT if is_short else _Strength.FULL


def _can_identify(roster: Roster, at: int) -> bool:
    """Any column whose values all differ, apart from running numbers and marks."""
    if roster.kinds[at] in (Kind.MARK, Kind.GROUP, Kind.SECTION) or _counts_rows(roster, at):
        return False
    values = [_without_decimals(row.cells[at]) for row in roster.rows if key(row.cells[at])]
    could_be_marks = all(re.fullmatch(r"\d{1,3}|\d*[.,]\d+|[\d.,]+ ?%|[A-F][+-]?", each) for each in values)
    is_mostly_filled = 2 * len(values) > len(roster.rows)
    return is_mostly_filled and len(set(map(key, values))) == len(values) and not could_be_marks


def _says_something(roster: Roster, at: int) -> bool:
    """About who a student is, though others may share it."""
    if roster.kinds[at] in (Kind.IDENTIFIER, Kind.SECTION):
        return True
    return roster.kinds[at] is not Kind.MARK and not _counts_rows(roster, at)


def _counts_rows(roster: Roster, at: int) -> bool:
    """Whether a column holds 1, 2, 3 and so on, perhaps sorted or with a few rows deleted."""
    values = [key(_without_decimals(row.cells[at])) for row in roster.rows]
    if not all(re.fullmatch(r"[0-9]{1,6}", value) for value in values) or len(set(values)) < len(values):
        return False
    return min(map(int, values)) <= 1 and max(map(int, values)) <= 2 * len(values)


def _without_decimals(value: str) -> str:
    """A spreadsheet may save the id 1001 as 1001.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", value.strip())


def _spellings(value: str) -> Iterable[str]:
    """A name's parts may come in any order, and an address often starts with the login."""
    value = _without_decimals(value)
    parts = value.partition("@")[0].replace(",", " ").split()
    if len(parts) <= 3:
        orders = list(map(list, permutations(parts)))
    else:
        orders = [parts[start:] + parts[:start] for start in range(len(parts))]
    if any(part.isdecimal() for part in parts[1:]):
        orders = [parts]  # A number keeps its place, as in "Team 2".
    forms = {joined(words(" ".join(order))) for order in orders} | {joined(words(value)), key(value)}
    return forms - {""}
