"""A download as a tree of folders, zips and files."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .collecting import File
from .platforms import Stamp, read_stamp


@dataclass(eq=False)
class Entry:
    """A file, or a folder or zip with the files under it."""

    path: tuple[str, ...]
    files: list[File] = field(default_factory=list)
    children: dict[str, "Entry"] = field(default_factory=dict)
    stamp: Stamp | None = None

    @property
    def is_folder(self) -> bool:
        return bool(self.children) and not self.path[-1].lower().endswith(".zip")

    @property
    def label(self) -> str:
        """The name without its extension."""
        name = self.path[-1]
        return name if self.is_folder else re.sub(r"(?i)(?<=.)(\.ipynb.*|\.\w+)$", "", name)

    @property
    def has_work(self) -> bool:
        return any(file.is_work for file in self.files)

    def with_work(self) -> list["Entry"]:
        return [child for child in self.children.values() if child.has_work]

    def descendants(self) -> Iterator["Entry"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


def tree_of(files: list[File]) -> Entry:
    root = Entry((), files)
    for file in files:
        entry = root
        for part in file.parts:
            entry = entry.children.setdefault(part, Entry((*entry.path, part)))
            entry.files.append(file)
    return root


def read_stamps(root: Entry, is_known: Callable[[str], bool], is_canvas_id: Callable[[str], bool]) -> None:
    """Gives each entry that a platform named its `stamp`."""
    for folder in (root, *root.descendants()):
        for name, entry in folder.children.items():
            entry.stamp = read_stamp(name, entry.is_folder, folder.children, is_known, is_canvas_id)
    # `hw_1_2_mine.ipynb` has Canvas's form by chance. Canvas never gives two files one attachment's id.
    attached = {entry: entry.stamp for entry in root.descendants() if entry.stamp and entry.stamp.attachment}
    uses = Counter(attached.values())
    for entry, stamp in attached.items():
        if uses[stamp] > 1 and not is_canvas_id(stamp.number):
            entry.stamp = None
