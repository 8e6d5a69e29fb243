"""Decides which of a lesson's files students need, from what a run read and what its code names."""

import re
from pathlib import Path, PurePosixPath

from course_lib.catalogue.folders import LessonFolder
from course_lib.notebook.cells import read_notebook

from .file_watch import FileUse, is_installed
from .named_files import named_files
from .syntax import keys_in, parse, strings_in
from .users import names_for_hidden_cases, names_for_students


class Choice:
    """Made from the lesson's code. A name is a POSIX path from the lesson's folder."""

    def __init__(self, lesson: LessonFolder) -> None:
        self._folder = lesson.path
        cells = read_notebook(lesson, solved=False).cells
        self._notebook_text = "\n".join(cell.source for cell in cells)
        code = [cell.source for cell in cells if cell.cell_type == "code"]

        for_students = names_for_students(lesson.path, self._notebook_text)
        visible = named_files(lesson.path, code, for_students)
        with_hidden = named_files(lesson.path, code, for_students | names_for_hidden_cases(lesson.path))
        self._named = self._inside(visible)
        self._named_for_hidden = {
            name for name in self._inside(with_hidden - visible) if not _is_module(name)
        }
        outside = [path for path in visible if not path.is_relative_to(lesson.path)]
        self.outside = {str(path) for path in outside if not is_installed(path)}
        """The absolute paths of files that the visible code names, and that only this machine has."""

    def needed(self, use: FileUse) -> set[str]:
        """`use` is from a run with every file there."""
        # As where checks.py loads the hidden cases' data, and hidden_cases.py imports it from there.
        loaded_for_hidden = self._named_for_hidden - use.read_by_hidden
        for_checks = use.read - loaded_for_hidden - _picked_up_by_accident(self._folder, use, self._named)
        # What only a solution reads may be its key, unless students are told of it.
        told = {name for name in use.read_by_answers if _is_told(name, self._notebook_text)}
        for_answers = told | (use.read_by_answers & self._named)
        for_other_times = self._named - use.read_by_hidden
        return for_checks | for_answers | for_other_times

    def _inside(self, paths: set[Path]) -> set[str]:
        inside = [path for path in paths if path.is_relative_to(self._folder)]
        return {path.relative_to(self._folder).as_posix() for path in inside}


def _picked_up_by_accident(folder: Path, use: FileUse, named: set[str]) -> set[str]:
    """The hidden cases' data that a visible check reads only because it takes whatever a folder holds."""
    found = {name for name in use.read - named if PurePosixPath(name).parent.as_posix() in use.listed}
    singled_out = set()
    # Hidden cases that read every one of them only repeat the visible cases.
    if not found <= use.read_by_hidden:
        singled_out = found & use.read_by_hidden

    # They may also take theirs by name from what the checks have loaded, as in `CASES["large"]`.
    words = {PurePosixPath(text).name for text in strings_in(parse(folder / "hidden_cases.py"))}
    for name in use.read_by_hidden - found:  # Such a word means their own file, and not a namesake.
        words -= _spellings(name)
    for module in filter(_is_module, named):  # What the visible code takes by name is not theirs alone.
        words -= keys_in(parse(folder / module))
    return singled_out | {name for name in found if _spellings(name) & words}


def _is_module(name: str) -> bool:
    return name.endswith(".py")


def _spellings(name: str) -> set[str]:
    """For "data/large.npy", these are "large.npy" and "large"."""
    return {PurePosixPath(name).name, PurePosixPath(name).stem}


def _is_told(name: str, notebook_text: str) -> bool:
    """Whether the notebook has the file's name, or has it in quotes without its suffix."""
    path = PurePosixPath(name)
    if re.search(rf"\b{re.escape(path.name)}\b", notebook_text):
        return True
    return f'"{path.stem}"' in notebook_text or f"'{path.stem}'" in notebook_text
