"""Decides which of a lesson's files students need, from what a run read and what its code names."""

import re
from collections import defaultdict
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
    by_search: dict[str, set[str]] = defaultdict(set)
    for name in use.read - named:
        if searched := _searched_folder(name, use.listed):
            by_search[searched].add(name)
    found = {name for names in by_search.values() for name in names}

    picked_up = _taken_by_name(folder, found, use, named)
    for names in by_search.values():
        # Hidden cases that read all that a search finds only repeat the visible cases.
        if not names <= use.read_by_hidden:
            picked_up |= names & use.read_by_hidden
    return picked_up


def _searched_folder(name: str, listed: set[str]) -> str | None:
    """Where the search that could have found this file began. It may have gone down through several folders."""
    searched = None
    for parent in PurePosixPath(name).parents:
        if parent.as_posix() not in listed:
            break
        searched = parent.as_posix()
    return searched


def _taken_by_name(folder: Path, found: set[str], use: FileUse, named: set[str]) -> set[str]:
    """The files that the hidden cases alone take from what the checks have loaded, as in `CASES["large"]`."""
    hidden_cases = parse(folder / "hidden_cases.py")
    visible_keys = {key for module in filter(_is_module, named) for key in keys_in(parse(folder / module))}
    hidden_keys = keys_in(hidden_cases) - visible_keys
    words = {PurePosixPath(text).name for text in strings_in(hidden_cases)} - visible_keys
    for name in use.read_by_hidden - found:  # Such a word means their own file, and not a namesake.
        words -= _spellings(name)
    return {
        name for name in found if _spellings(name) & words or PurePosixPath(name).parent.name in hidden_keys
    }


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
