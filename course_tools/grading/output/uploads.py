"""The marks that earlier runs put in gradebook.csv, by which ours are told from those given on the platform."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..roster.spreadsheet import read_number

FORMAT_VERSION = 1
_FILE = ".course-uploads.json"


class Written(NamedTuple):
    mark: float
    time: datetime
    was_shown: bool = False
    """Whether an export has shown it, so that it was surely uploaded."""


class Uploads:
    """For each cell of a gradebook, our marks since the last one that the platform was seen to hold."""

    def __init__(self, out: Path) -> None:
        self._cells: dict[str, list[Written]] = {}
        try:
            record = json.loads((out / _FILE).read_bytes())
            if record["format_version"] == FORMAT_VERSION:
                self._cells = {
                    cell: [
                        Written(float(mark), datetime.fromisoformat(time), was_shown)
                        for mark, time, was_shown in marks
                    ]
                    for cell, marks in record["cells"].items()
                }
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # With no record, no mark on the platform counts as ours, and so each is kept.

    def may_replace(self, cell: str, shown: str, mark: float) -> bool:
        """Whether the mark that the platform shows is one of ours. To lower it, that must be beyond doubt."""
        marks = self._cells.get(cell, [])
        # An earlier run's mark may never have been uploaded, and a teacher may have given the same one since.
        ours = [each for each in marks if each.was_shown or each is marks[-1] or each.mark <= mark]
        return any(is_same_mark(shown, each.mark) for each in ours)

    def add(self, cell: str, shown: str, mark: float) -> list[Written]:
        """Notes a mark. The result is those written since the one that the platform shows, this one last."""
        marks = self._cells.get(cell, [])
        seen = [place for place, each in enumerate(marks) if is_same_mark(shown, each.mark)]
        if seen:
            marks = [marks[seen[0]]._replace(was_shown=True), *marks[seen[0] + 1 :]]
        if not marks or marks[-1].mark != mark:
            marks = [*marks, Written(mark, datetime.now(UTC))]
        self._cells[cell] = marks
        return marks[1:] if seen else marks

    def files(self) -> dict[str, bytes]:
        """The record, by its name in the output folder, unless it is empty."""
        cells = {
            cell: [(each.mark, each.time.isoformat(), each.was_shown) for each in marks]
            for cell, marks in self._cells.items()
        }
        record = {"format_version": FORMAT_VERSION, "cells": cells}
        return {_FILE: json.dumps(record).encode()} if cells else {}


def is_same_mark(shown: str, mark: float) -> bool:
    try:
        return abs(read_number(shown) - mark) < 0.005
    except ValueError:
        return False
