"""The marks that earlier runs put in gradebook.csv, by which ours are told from those given on the platform."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ...files import write_whole
from ..roster.spreadsheet import read_number

FORMAT_VERSION = 1
_FILE = ".course-uploads.json"


class Written(NamedTuple):
    mark: float
    time: datetime


class Uploads:
    """For each cell of a gradebook, our marks since the last one that the platform was seen to hold."""

    def __init__(self, out: Path) -> None:
        self._path = out / _FILE
        self._cells: dict[str, list[Written]] = {}
        try:
            record = json.loads(self._path.read_bytes())
            if record["format_version"] == FORMAT_VERSION:
                self._cells = {
                    cell: [Written(float(mark), datetime.fromisoformat(time)) for mark, time in marks]
                    for cell, marks in record["cells"].items()
                }
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # With no record, no mark on the platform counts as ours, and so each is kept.

    def wrote(self, cell: str, shown: str) -> bool:
        """Whether the mark that the platform shows is one of ours."""
        return any(is_same_mark(shown, each.mark) for each in self._cells.get(cell, ()))

    def add(self, cell: str, shown: str, mark: float) -> list[Written]:
        """Notes a mark. The result is those written since the one that the platform shows, this one last."""
        marks = self._cells.get(cell, [])
        seen = [place for place, each in enumerate(marks) if is_same_mark(shown, each.mark)]
        if seen:
            marks = marks[seen[0] :]
        if not marks or marks[-1].mark != mark:
            marks = [*marks, Written(mark, datetime.now(UTC))]
        self._cells[cell] = marks
        return marks[1:] if seen else marks

    def save(self) -> None:
        if self._cells:
            cells = {
                cell: [(each.mark, each.time.isoformat()) for each in marks]
                for cell, marks in self._cells.items()
            }
            write_whole(self._path, json.dumps({"format_version": FORMAT_VERSION, "cells": cells}).encode())


def is_same_mark(shown: str, mark: float) -> bool:
    try:
        return abs(read_number(shown) - mark) < 0.005
    except ValueError:
        return False
