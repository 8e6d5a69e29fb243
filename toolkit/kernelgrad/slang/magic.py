"""The %%slang cell magic."""

import keyword
import re
import shlex
from typing import Any

from .compile import CompileError
from .load import load_source

_USAGE = "The first line must be: %%slang NAME [-D KEY=VALUE] [--unchecked] [--races] [--no-repair] [--no-spot-check]"
_FLAGS = ("--unchecked", "--races", "--no-repair", "--no-spot-check")


class NotCompiled:
    """What NAME is bound to while its cell has an error, so that older code cannot run in its place."""

    def __init__(self, name: str) -> None:
        self._message = f"the cell that defines {name} did not compile. Fix that cell and run it again."

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # IPython and pickle probe for these
            raise AttributeError(name)
        raise CompileError(self._message)

    def __repr__(self) -> str:
        return f"<{self._message}>"


def register(ipython: Any) -> None:
    """Add `%%slang` to an IPython shell. It is safe to call this again.

    Args:
        ipython: The shell, as `get_ipython()` gives it.
    """

    def slang(line: str, cell: str) -> None:
        """Compile the cell, and bind its module to NAME.

        %%slang NAME [-D KEY=VALUE] [--unchecked] [--races] [--no-repair] [--no-spot-check]
        """
        names, defines, flags = _parse(line)
        if not names or not names[0].isidentifier() or keyword.iskeyword(names[0]):
            raise CompileError(_USAGE)
        ipython.user_ns[names[0]] = NotCompiled(names[0])
        if unknown := names[1:] + [flag for flag in flags if flag not in _FLAGS]:
            raise CompileError(f"%%slang does not understand {' '.join(unknown)}. {_USAGE}")
        ipython.user_ns[names[0]] = load_source(
            cell,
            defines,
            checked="--unchecked" not in flags,
            first_line=2,
            races="--races" in flags,
            repair="--no-repair" not in flags,
            spot_check="--no-spot-check" not in flags,
        )

    ipython.register_magic_function(slang, magic_kind="cell", magic_name="slang")


def _parse(line: str) -> tuple[list[str], dict[str, str | None], list[str]]:
    try:
        words = shlex.split(re.sub(r"(?<!\S)-D\s+(?=\w)", "-D", line))
    except ValueError:  # an open quotation mark
        words = [*line.split()[:1], '"']
    definitions = [re.fullmatch(r"-D(\w+)(?:=(.*))?", word) for word in words]
    rest = [word for word, match in zip(words, definitions, strict=True) if not match]
    defines = {match[1]: match[2] for match in definitions if match}
    names = [word for word in rest if not word.startswith("-")]
    flags = [word for word in rest if word.startswith("-")]
    return names, defines, flags
