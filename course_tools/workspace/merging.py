"""Today's version of a lesson, with a learner's work put into it."""

import re
import uuid
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import nbformat

from course_lib.notebook.cells import has_tag, short_print
from course_lib.notebook.matching import GIVEN_ID, Match, defined_names

_EDITED_NOTE = "*You edited the next cell in an earlier version of this lesson. It is kept as you left it.*"
_WIDGET = "application/vnd.jupyter.widget-view+json"
_ALIKE = 0.5
# A learner's cell goes just before or just after one of the lesson's.
_BEFORE, _AFTER = -0.25, 0.25


@dataclass
class Merged:
    notebook: Any
    answers: int = 0
    added: int = 0
    edited: int = 0


def merge(match: Match) -> Merged:
    metadata = match.latest.metadata | match.saved.metadata | {"course": match.latest.metadata.course}
    merged = Merged(nbformat.from_dict({**match.latest, "metadata": metadata}))
    cells = nbformat.from_dict(match.new)
    for old, place in match.places.items():
        cell, new = match.old[old], cells[place]
        is_untouched = match.is_untouched(old)
        # A cell that has not changed is carried too, for its outputs.
        if not is_untouched or short_print(cell) == short_print(new):
            cells[place] = _carried(cell, new.id, cell.metadata | new.metadata)
        if is_untouched:
            continue
        if has_tag(new, "answer"):
            merged.answers += 1
        else:
            merged.edited += 1

    ordered: list[tuple[float, Any]] = list(enumerate(cells))
    for old, position in _positions(match).items():
        cell = match.old[old]
        if match.was_given(old):
            merged.edited += 1
            ordered.append((position, nbformat.v4.new_markdown_cell(_EDITED_NOTE)))
        else:
            merged.added += 1
        taken_ids = {other.id for _, other in ordered}
        ordered.append((position, _as_learners_own(cell, taken_ids)))
    merged.notebook.cells = [cell for _, cell in sorted(ordered, key=lambda pair: pair[0])]
    return merged


def _as_learners_own(cell: Any, taken_ids: set[str]) -> Any:
    """A copy that no later update or grader can take for one of the lesson's cells."""
    identity = str(cell.get("id"))
    if "id" not in cell or identity in taken_ids or GIVEN_ID.fullmatch(identity):
        identity = uuid.uuid4().hex[:8]
    metadata = {key: value for key, value in cell.metadata.items() if key not in ("nbgrader", "course")}
    return _carried(cell, identity, metadata)


def _carried(cell: Any, identity: str, metadata: dict[str, Any]) -> Any:
    carried = nbformat.from_dict({**deepcopy(cell), "id": identity, "metadata": metadata})
    for output in carried.get("outputs", ()):
        if "image/png" in output.get("data", ()):
            output.data.pop(_WIDGET, None)  # A dead widget would hide the still beside it.
    return carried


def _positions(match: Match) -> dict[int, float]:
    """For each of the learner's cells that has no place in the new lesson, where it goes among the new cells."""
    everything = range(len(match.old))
    loose = [old for old in everything if old not in match.places and not match.is_untouched(old)]
    positions: dict[int, float] = {}
    for old in loose:
        if match.was_given(old) and (successor := _successor(match, old)) is not None:
            # First, so that the cells below get the names that the new version defines.
            positions[old] = successor + _BEFORE
        elif old - 1 in positions:
            positions[old] = positions[old - 1]
        else:
            positions[old] = _place_above(match, old) + _AFTER
    _keep_above_their_users(match, positions)
    return positions


def _place_above(match: Match, old: int) -> int:
    """The new place of the nearest cell above this one that has any, or -1."""
    for above in reversed(range(old)):
        if (place := _successor(match, above)) is not None:
            return place
    return -1


def _keep_above_their_users(match: Match, positions: dict[int, float]) -> None:
    """What leads straight into an answer stays with it, and a definition stays above the work that uses it."""
    work: dict[int, float] = {}  # the position of each cell that the learner wrote or edited
    leads: dict[int, float] = {}  # for an answer, or a cell that leads into one: where the cell above it goes
    for old, place in match.places.items():
        if not match.is_untouched(old):
            work[old] = place
        if has_tag(match.new[place], "answer"):
            leads[old] = place + _BEFORE
    for old in sorted(positions, reverse=True):
        if old + 1 in leads and not match.was_given(old):
            leads[old] = leads[old + 1]
            positions[old] = leads[old]
        names = defined_names(match.old[old])
        for user, position in work.items():
            if user > old and names.intersection(re.findall(r"\w+", match.old[user].source)):
                # Loose cells that share a position keep their order, so only a placed cell needs the gap.
                latest = position + _BEFORE if user in match.places else position
                positions[old] = min(positions[old], latest)
        work[old] = positions[old]


def _successor(match: Match, old: int) -> int | None:
    """The new cell that an old one has become, if any is enough like it."""
    if old in match.places:
        return match.places[old]
    cell, taken = match.old[old], set(match.places.values())
    likeness = {
        place: SequenceMatcher(None, cell.source.split(), new.source.split(), autojunk=False).ratio()
        for place, new in enumerate(match.new)
        if place not in taken and new.cell_type == cell.cell_type
    }
    best = max(likeness, key=lambda place: likeness[place], default=None)
    if best is None or likeness[best] < _ALIKE:
        return None
    return best
