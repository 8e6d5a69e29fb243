"""Whether a run would drop marks from an earlier run's tables, which are then kept."""

import csv
from pathlib import Path

from ..results import Result
from .tables import as_text


def would_drop_marks(results: list[Result], table: Path) -> bool:
    if not table.exists():
        return False
    now = {(as_text(each.student), each.lesson): each.score for each in results if each.is_marked}
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                earlier, score = float(row["score"] or 0), now.get((row["student"], row["lesson"]))
                was_marked = earlier or row["status"].startswith(("graded", "not attempted"))
                if was_marked and (score is None or score < earlier):
                    return True
    except (OSError, ValueError, KeyError, AttributeError, csv.Error):
        return True  # It is not as we wrote it, so the marks in it cannot be compared.
    return False
