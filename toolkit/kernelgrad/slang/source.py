"""What is to be compiled, and where a build keeps its copies of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Source:
    text: str
    file_name: str
    label: str  # how diagnostics name it
    search: tuple[Path, ...]  # where imports are looked for, its own folder first
    defines: dict[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    first_line: int = 1
    repair: bool = True

    @property
    def padded(self) -> str:
        """The text, with each line at the number that errors give it."""
        return "\n" * (self.first_line - 1) + self.text

    @property
    def macros(self) -> list[str]:
        """Those from `defines` and from -D flags, as source."""
        flags = [flag[2:].replace("=", " ", 1) for flag in self.flags if flag.startswith("-D")]
        return [
            f"#define {macro}"
            for macro in (*(f"{key} {value}" for key, value in self.defines.items()), *flags)
        ]

    def slangc_options(self, build: Path) -> list[str]:
        defines = [f"-D{key}" if value is None else f"-D{key}={value}" for key, value in self.defines.items()]
        # These change no value, and would hide the lines and faults that we look for.
        flags = [
            flag
            for before, flag in zip(("", *self.flags), self.flags, strict=False)
            if "-line-directive-mode" not in (before, flag) and flag != "-minimum-slang-optimization"
        ]
        return [
            "-ignore-capabilities",
            *defines,
            *flags,
            *(f"-I{folder}" for folder in self.search_from(build)),
        ]

    def search_from(self, build: Path) -> list[Path]:
        """A build that repaired an import has copies of them all, which come first."""
        copies = (mirrored(folder, build) for folder in self.search)
        return [*filter(Path.is_dir, copies), *self.search]


def mirrored(path: Path, build: Path) -> Path:
    """The place of an import's copy. The whole path is kept, so that relative imports still meet."""
    return build.joinpath("imports", *path.parts[1:])


def original(path: Path, imported: set[Path], build: Path) -> Path:
    """The file that slangc means by a path, which may be a copy's."""
    path = (build / path).resolve()
    return next((file for file in imported if mirrored(file, build) == path), path)


def without_comments(text: str) -> str:
    """Comments and strings become spaces, so that everything else keeps its line and column."""
    pattern = r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'
    return re.sub(pattern, lambda found: re.sub(r"[^\n]", " ", found[0]), text, flags=re.S)
