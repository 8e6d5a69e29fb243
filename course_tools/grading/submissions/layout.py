"""Splits a download into submissions where no roster says whose they are: an entry for each student.

Folders that only wrap the class are looked into. Where a folder could be one student's or a whole section's,
this raises, since either guess could give somebody another's mark.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache

from ..words import COUNTED, words
from .collecting import File
from .tree import Entry

# What people call their folders and drafts. A name with no other word in it is nobody's.
_WORKING_WORDS = re.compile(
    rf"\b({COUNTED})s?( ?\d{{1,2}})?\b"
    r"|\b(solution|solved|workspace|work|src|release|handout|final|old|new|first|second|answer|submission|"
    r"submitted|download|late|my|mine|of|fixed|revised|updated)s?\b"
)
# A letter or a small number is as likely to count drafts or lessons as students.
_SHORT = re.compile(r"[a-z]|\d{1,2}")
# One student hardly keeps this many notebooks of one lesson under names that could be people's.
_CROWD = 3


class Layout:
    def __init__(self, lessons: Collection[str], lesson_of: Callable[[File], str]) -> None:
        """`lesson_of` is empty for a file that is no evidence, such as a damaged one."""
        self._lesson_of = cache(lesson_of)
        self._lesson_names = re.compile("|".join(map(re.escape, sorted(lessons, key=len, reverse=True))))

    def without_lesson(self, label: str) -> str:
        """A lesson's name is no evidence of a student's, though it may hold the same words."""
        return re.sub(rf"(?<![^\W_])(?:{self._lesson_names.pattern})(?![^\W_])", " ", label)

    def person_in(self, entry: Entry) -> str:
        """The words of its name that could be somebody's."""
        label = re.sub(r"\(\d\)", "", self.without_lesson(entry.label))
        return " ".join(_WORKING_WORDS.sub("", " ".join(words(label))).split())

    def _is_surely_named(self, entry: Entry) -> bool:
        person = self.person_in(entry)
        return bool(person) and (bool(entry.children) or not _SHORT.fullmatch(person))

    def students(self, root: Entry, source: str, known: Collection[str]) -> list[Entry]:
        """`known` has the names of the students in the other downloads."""
        chain = self._lone_folders(root)
        if lone := self._lone_student(chain, source, known):
            return self._entries([root, *chain][chain.index(lone)], lone, source)
        return self._entries([root, *chain][-1], None, source)

    def _lone_folders(self, folder: Entry) -> list[Entry]:
        """Those that each hold all of the work, the outermost first."""
        work = folder.with_work()
        if len(work) == 1 and work[0].children and not work[0].stamp:
            return [work[0], *self._lone_folders(work[0])]
        return []

    def _lone_student(self, chain: list[Entry], source: str, known: Collection[str]) -> Entry | None:
        """The one among these folders that is a student's, unless the innermost holds the class."""
        if not chain:
            return None
        inside = chain[-1].with_work()
        if any(entry.stamp for entry in inside) or self._crowd(chain[-1]) > 1:
            return None
        for entry in chain:
            if entry.label in known:
                return entry
        if any(entry.label in known for entry in inside):
            return None
        # Zipping a folder names the zip after it.
        named = [each for each in chain if self.person_in(each)]
        named.sort(key=lambda each: f"{each.label}.zip" == source)
        people = {self.person_in(entry) for entry in inside if self._is_surely_named(entry)}
        if len(people) > 1 and (not named or all(entry.children for entry in inside)):
            return None
        if len(people) > 1:
            raise ValueError(_doubt(source, chain[-1], inside))
        if named:
            return named[0]
        return None if people else chain[0]

    def _entries(self, level: Entry, lone: Entry | None, source: str) -> list[Entry]:
        # One name in Canvas's form can be chance, unless Canvas has plainly named others.
        is_stamped = any(entry.stamp or self._holds_stamps(entry) for entry in level.with_work())
        found = []
        for entry in level.children.values():
            wraps = is_stamped and any(each.stamp for each in entry.descendants())
            if wraps and not entry.stamp and entry is not lone:
                found += self._entries(entry, None, source)
            elif entry.stamp or entry.children or entry.has_work:
                found.append(self._unwrapped(entry))
        self._refuse_sections([entry for entry in found if entry.has_work], source)
        return found

    def _unwrapped(self, entry: Entry) -> Entry:
        """A folder such as `late` is no student, if it holds just one that is."""
        work = entry.with_work()
        is_nameless = not entry.stamp and not self.person_in(entry)
        return work[0] if is_nameless and len(work) == 1 and self._is_surely_named(work[0]) else entry

    def _refuse_sections(self, entries: list[Entry], source: str) -> None:
        """A few students may keep two notebooks of a lesson. Where half of them seem to, those are sections."""
        folders = [entry for entry in entries if entry.children and not entry.stamp]
        crowds = {folder: self._crowd(folder, sure=True) for folder in folders}
        sections = [folder for folder in folders if crowds[folder] > 1]
        if 2 * len(sections) < len(entries):
            sections = [folder for folder in sections if crowds[folder] >= _CROWD]
        if len(folders) > 1 and all(self._crowd(folder) > 1 for folder in folders):
            sections = folders
        if sections:
            raise ValueError(_doubt(source, sections[0], self._innermost(sections[0]).with_work()))

    def split(self, entry: Entry) -> list[Entry]:
        """Work that a roster does not claim. It gets no row's mark, so a doubtful folder is simply split."""
        if entry.stamp or self.is_one_students(entry):
            return [entry]
        return [each for child in entry.with_work() for each in self.split(child)]

    def is_one_students(self, folder: Entry) -> bool:
        return self._crowd(folder) <= 1 and not self._holds_stamps(folder)

    def _holds_stamps(self, folder: Entry) -> bool:
        """Whether a platform names students in there. One name in Canvas's form can be chance."""
        stamps = [entry.stamp for entry in folder.descendants() if entry.stamp]
        return len({stamp.name for stamp in stamps}) > 1 or any(not stamp.attachment for stamp in stamps)

    def _innermost(self, folder: Entry) -> Entry:
        return [folder, *self._lone_folders(folder)][-1]

    def _crowd(self, folder: Entry, sure: bool = False) -> int:
        """How many possible people in there have the same lesson. One student has each lesson once."""
        inside = self._innermost(folder).with_work()
        if len(inside) < 2:
            return len(inside)
        lessons_of: dict[str, set[str]] = {}
        for entry in inside:
            if (person := self.person_in(entry)) and (not sure or self._is_surely_named(entry)):
                lessons = {self._lesson_of(file) for file in entry.files if file.is_work}
                lessons_of.setdefault(person, set()).update(lessons)
        counts = Counter(lesson for lessons in lessons_of.values() for lesson in lessons)
        unknown = sum(lessons == {""} for lessons in lessons_of.values())
        del counts[""]
        return max(counts.values(), default=0) + unknown


def _doubt(source: str, folder: Entry, inside: list[Entry]) -> str:
    names = ", ".join(entry.path[-1] for entry in inside[:3])
    return (
        f"In {source}, the folder {'/'.join(folder.path)} could be one student's, or a section with several "
        f"students in it ({names}). Nothing was graded. Give --roster, with a class list that names them, or "
        "put each student's folder at the top of the download."
    )
