"""slangc's CUDA output, with the source line that each of its lines came from."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Place = tuple[Path, int]  # a file, and a line's number in it


class Line(NamedTuple):
    file: str
    number: int
    text: str
    kernel_so_far: str = ""  # the kernel's source up to and with this line

    @classmethod
    def of(cls, file: str, source: str, number: int) -> "Line":
        return cls(file, number, "".join(source.split("\n")[number - 1 : number]).strip())

    def quoted(self) -> str:
        return f"  {self.file}, line {self.number}: {self.text}".removesuffix(": ")


class Listing:
    def __init__(self, options: str, generated: str, locate: Callable[[str], Path]) -> None:
        self.options = options  # the macros before the prelude
        self.rows: list[tuple[str, Place]] = []
        locate = functools.cache(locate)
        file, number = Path(), 0
        for text in generated.split("\n"):
            if directive := re.fullmatch(r'#line (\d+)(?: "(.*)")?', text):
                number = int(directive[1])
                if directive[2]:
                    file = locate(directive[2])
                continue
            if text.strip():  # slangc also moves to a nearby line by leaving blank ones
                self.rows.append((text, (file, number)))
                if text in ("}", "};"):
                    self.rows.append(("", (file, number)))
            number += 1
        self.text = "".join(f"{text}\n" for text, _ in self.rows)

    def places(self) -> list[Place]:
        return list(dict.fromkeys(place for _, place in self.rows))

    def origins(self, places: list[Place]) -> list[int]:
        """For each line of the text, its place's position in `places` from 1, or else 0."""
        positions = {place: position for position, place in enumerate(places, 1)}
        return [positions.get(place, 0) for _, place in self.rows]
