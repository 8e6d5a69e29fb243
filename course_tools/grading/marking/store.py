"""Marks kept between runs: one JSON file for each distinct piece of work."""

import hashlib
import json
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import msgspec

from course_lib.catalogue.finding import CODE_FOLDERS

from ...files import write_whole
from ..results import FAULTS, Mark, Outcome
from .kernel import Limits
from .notebook import Notebook, release
from .reads import States

FORMAT_VERSION = 1
_TOOLS = Path(__file__).parents[2]
_FRAMEWORKS = ("torch", "warp-lang", "taichi", "slangtorch", "luisa-python", "triton", "slangpy")


class Store:
    def __init__(self, folder: Path, limits: Limits) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._limits = asdict(limits)
        self._grader = _grader_digest()
        self._states = States()

    def load(self, notebook: Notebook) -> tuple[list[Mark], list[str]] | None:
        try:
            record = json.loads(self._path(notebook).read_bytes())
            if record["format_version"] != FORMAT_VERSION or not self._states.are_as(record["reads"]):
                return None
            marks, notes = msgspec.convert(record["marks"], list[Mark]), record["notes"]
            # Other limits can change only a result that met one.
            met_limit = notes or any(mark.status in FAULTS for mark in marks)
            return None if met_limit and record["limits"] != self._limits else (marks, notes)
        except (OSError, ValueError, KeyError, TypeError):
            return None  # Absent or damaged, and either way grading again replaces it.

    def save(self, notebook: Notebook, marks: list[Mark], notes: list[str], paths_read: set[str]) -> None:
        if all(
            mark.status != Outcome.UNGRADED for mark in marks
        ):  # The machine may be fixed by the next run.
            record = {
                "format_version": FORMAT_VERSION,
                "lesson": notebook.lesson.name,
                "limits": self._limits,
                "reads": self._states.of(paths_read),
                "marks": list(map(asdict, marks)),
                "notes": notes,
            }
            write_whole(self._path(notebook), json.dumps(record, indent=1).encode())

    def _path(self, notebook: Notebook) -> Path:
        work = (
            self._grader,
            notebook.lesson.digest,
            release(notebook.lesson),
            [each.id for each in notebook.exercises],
            notebook.cells,
            notebook.partial_credit,
        )
        return self._folder / f"{hashlib.sha256(ascii(work).encode()).hexdigest()[:32]}.json"


def _grader_digest() -> str:
    """Changes with the library and the frameworks, so that a corrected one grades everyone again."""
    digest = hashlib.sha256()
    for path in sorted(path for folder in (*CODE_FOLDERS, _TOOLS) for path in folder.rglob("*")):
        if path.suffix in (".py", ".json", ".slang", ".h", ".cpp"):
            digest.update(path.read_bytes())
    for name in _FRAMEWORKS:
        digest.update(str([found.version for found in metadata.distributions(name=name)]).encode())
    return digest.hexdigest()
