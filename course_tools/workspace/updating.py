"""`course update`: replaces a learner's older copies, and keeps each old file."""

import contextlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import nbformat

from course_lib.catalogue.folders import LessonFolder
from course_lib.catalogue.handout import lessons_of_folder
from course_lib.notebook.saved import Unreadable, lesson_of, read_saved

from ..decoding import decode
from ..files import write_new, write_whole
from .merging import merge
from .news import News, match_with_lesson, news

KEPT_FOLDER = "before-update"


def outdated(lessons: Sequence[LessonFolder], folder: Path) -> dict[Path, News]:
    found = {}
    for path in _notebooks(folder):
        with contextlib.suppress(OSError, Unreadable):  # `course update` says what is wrong with it.
            text, _ = decode(path.read_bytes())
            if why := news(read_saved(text), lessons):
                found[path] = why
    return found


def update(lessons: Sequence[LessonFolder], folder: Path) -> bool:
    """Whether every notebook could be dealt with. One that cannot is left as it is, and costs no other."""
    updated = failed = 0
    # These came with an assignment, which brings no notebook to update a copy from.
    handed_out = lessons_of_folder(folder).lessons.keys() - {lesson.name for lesson in lessons}
    for path in _notebooks(folder):
        try:
            if _update(path, lessons, handed_out):
                updated += 1
        except (OSError, ValueError) as error:
            print(f"Left {path.name} as it is: {error}.", file=sys.stderr)
            failed += 1
    if updated:
        print(f"The old files are in {folder / KEPT_FOLDER}.")
        print(
            "If an updated notebook is open in JupyterLab, choose File > Reload Notebook from Disk, "
            "and restart its kernel."
        )
    elif failed:
        print(f"Nothing in {folder} was changed.")
    else:
        whose = "The course's" if handed_out else "The"
        print(f"{whose} lessons in {folder} are up to date.")
    return not failed


def _notebooks(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.ipynb") if path.is_file() and not path.name.startswith("."))


def _update(path: Path, lessons: Sequence[LessonFolder], handed_out: set[str]) -> bool:
    data = path.read_bytes()
    text, guessed_encoding = decode(data)
    saved = read_saved(text)
    if lesson_of(saved) in handed_out:
        print(f"Skipped {path.name}, which is your instructor's own lesson. Only they can update it.")
        return False
    match = match_with_lesson(saved, lessons)
    if match is None or not (match.is_outdated() or match.lacks_cells()):
        return False
    if not match.is_copy():
        print(f"Skipped {path.name}, which uses a lesson but is not a copy of it.")
        return False
    merged = merge(match)
    if guessed_encoding:
        print(
            f"{path.name} is not UTF-8 and was read as {guessed_encoding}, so accented letters may be wrong."
        )
    updated = f"{nbformat.v4.writes(merged.notebook)}\n".encode()
    kept = _keep(path, data)
    shutil.copymode(path, kept)
    if path.read_bytes() != data:
        raise ValueError("it was saved during the update. Run the command again")
    write_whole(path.resolve(), updated)
    shutil.copymode(kept, path)
    counts = {"answers": merged.answers, "added cells": merged.added, "edited cells": merged.edited}
    carried = ", ".join(f"{kind}: {number}" for kind, number in counts.items() if number)
    print(f"Updated {path.name}. Kept your {carried}." if carried else f"Updated {path.name}.")
    return True


def _keep(path: Path, data: bytes) -> Path:
    """Save the old file, under a name that no earlier update has used."""
    kept, number = path.parent / KEPT_FOLDER / path.name, 1
    while not write_new(kept, data):
        number += 1
        kept = kept.with_name(f"{path.stem}-{number}.ipynb")
    return kept
