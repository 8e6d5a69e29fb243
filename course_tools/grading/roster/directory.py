"""Finds the roster's row whose name or identifier a text holds as whole words. The longest match wins."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import permutations

from ..words import joined, key, phrase, runs, unaccented, without_counters, words
from .headings import Kind
from .reading import Roster, Row, is_placeholder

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
    places: frozenset[int]
    """Of the text's words that matched."""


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
        # Beside a name, a number this short is more likely a year, a time or the course's than an id.
        named = [match for match in matches if not re.fullmatch(r"\d{1,4}", key(match.value))]
        if not all(match.is_part_of_a_name for match in named):
            matches = named
        longest = max((match.length for match in matches), default=0)
        best = [match for match in matches if match.length == longest]
        if len(best) > 1:
            best = _top(best, [_spelling_score(match.value, text) for match in best])
        if len(best) > 1:
            best = _top(best, [self._support(match.rows, [text, *context]) for match in best])
        # Two members of one group are no tie.
        return list({self.roster.team(match.rows[0]): match for match in best}.values())

    def named_beside(self, match: Match, text: str) -> Team:
        """The other students whom a text names in full, as in "A with B", though `match` is longer."""
        return tuple(
            other.rows[0]
            for other in self._matches(text)
            if not other.places & match.places and len(other.rows) == 1 and len(other.places) > 1
        )

    def _matches(self, text: str) -> list[Match]:
        name = words(text)
        covered: dict[Team, set[int]] = defaultdict(set)
        found: dict[Team, list[_Identifier]] = defaultdict(list)
        for places, run in runs(name):
            for identifier in self._identifiers.get(unaccented(run), ()):
                if self._ends_in_a_counter(name[places.start : places.stop], identifier):
                    continue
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
                places=frozenset(covered[rows]),
            )
            matches.append(match)
        return matches

    def _ends_in_a_counter(self, run: list[str], identifier: _Identifier) -> bool:
        """Where there is a `jo`, the file `jo (2)` is theirs, and not that of `jo2`."""
        *start, last = run
        if not re.fullmatch(r"[a-z]|\d+", last) or last in words(identifier.value):
            return False
        shorter = self._identifiers.get(unaccented(joined(start)), ())
        return any(each.strength is _Strength.FULL and each.rows != identifier.rows for each in shorter)

    def _support(self, rows: Team, texts: Sequence[str]) -> int:
        """How many of a row's cells, such as its section, these texts hold."""
        held = {run for text in texts for _, run in runs(_words_and_numbers(without_counters(text)))}
        return sum(joined(_words_and_numbers(rows[0].cells[at])) in held for at in self._telling_columns)


def _words_and_numbers(text: str) -> list[str]:
    """The folder `section02` is for the section `2`."""
    return [part for word in words(text) for part in re.split(r"0*(\d+)", word) if part]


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
    # A column such as `Partner` holds other rows' names.
    names = {phrase(name) for row in roster.rows for name in row.names}
    for at, kind in enumerate(roster.kinds):
        if (at,) in roster.naming_columns or not _can_identify(roster, at):
            continue
        for row in roster.rows:
            is_a_name = not names.isdisjoint(_spellings(row.cells[at]))
            if kind is Kind.OTHER and (is_a_name or is_placeholder(row.cells[at])):
                continue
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
    values = [_without_decimals(row.cells[at]) for row in roster.rows if not is_placeholder(row.cells[at])]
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
    value = re.sub(r"\.(ipynb|zip)$", "", _without_decimals(value))  # An alias may be a file's whole name.
    parts = value.partition("@")[0].replace(",", " ").split()
    if len(parts) <= 3:
        orders = list(map(list, permutations(parts)))
    else:
        orders = [parts[start:] + parts[:start] for start in range(len(parts))]
    if any(part.isdecimal() for part in parts[1:]):
        orders = [parts]  # A number keeps its place, as in "Team 2".
    forms = {phrase(" ".join(order)) for order in orders} | {phrase(value), key(value)}
    return forms - {""}
