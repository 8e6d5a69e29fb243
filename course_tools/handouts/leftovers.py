"""What an earlier handout, or somebody who tried it, may have left in a handout's `lesson-files`."""

from pathlib import Path

from ..outputs import entries_under


def leftovers(folder: Path, lesson_files: str) -> tuple[set[str], set[str]]:
    """Every file under `lesson_files`, and those of them that Python compiled, which need no copy.

    They are POSIX paths from `folder`. Any may be private, since release 0.2.0 handed out whole folders, and a
    compiled module holds all that its source once did.
    """
    files = entries_under(folder, lesson_files)
    compiled = {name for name in files if Path(name).match("__pycache__/*.pyc")}
    return files, compiled
