"""A notebook's one door to the rest of the library."""

from typing import Any

from IPython import get_ipython

from .. import frameworks
from ..frameworks import NAMES, SetupError
from ..slang import magic
from . import session
from .catalogue import lesson_for_notebook
from .folders import LessonError, LessonFolder
from .updating import NEWER, news


class Lesson:
    """The device, what this machine can run, and the lesson's own figures and given kernels."""

    def __init__(self, folder: LessonFolder, device: str, missing: dict[str, str]) -> None:
        self.device = device
        self._folder = folder
        self._missing = missing
        for name, helper in folder.helpers().items():
            if hasattr(self, name):
                raise LessonError(f"{folder.path / 'helpers.py'}: `lesson.{name}` is taken. Rename yours.")
            setattr(self, name, helper)

    def has(self, framework: str) -> bool:
        """Whether this lesson's cells for "warp", "taichi" or "slang" can run here. Says so if not."""
        if framework not in self._folder.frameworks:
            raise ValueError(f"This lesson uses {list(self._folder.frameworks)}, not {framework!r}.")
        if framework in self._missing:
            print(f"Skipped: {NAMES[framework]} is missing. The first cell says what to do.")
        return framework not in self._missing

    def passing_answer(self, exercise_id: str) -> Any:
        """Your answer to an exercise if its latest check passed, else None. Pictures draw from this."""
        ids = list(self._folder.exercises)
        if exercise_id not in ids:
            raise ValueError(f"This lesson has no exercise {exercise_id!r}. It has {ids}.")
        return session.current.passing_answers.get((self._folder.name, exercise_id))

    def __repr__(self) -> str:
        return f"<Lesson {self._folder.name} on {self.device}>"


def lesson(name: str) -> Lesson:
    """Start the frameworks that a lesson needs. Safe to run again."""
    folder = lesson_for_notebook(name)
    folder.require_checks()
    device = frameworks.chosen_device()
    missing = {}
    for framework in folder.frameworks:
        try:
            frameworks.start(framework, device)
        except SetupError as error:
            if len(folder.frameworks) == 1:
                raise
            missing[framework] = str(error)
            print(f"{error}\nThe {NAMES[framework]} cells of this lesson will be skipped.\n")

    shell = get_ipython()
    session.current.enter(folder, missing, shell)
    if shell is not None:
        _register_slang_magic(shell, "slang" in missing)
    record = session.current.record.path  # Where there is one, this is a learner's own folder.
    if record and news(record.with_name(f"{name}.ipynb"), [folder]) == NEWER:
        print(f"{name}.ipynb {NEWER}. In a terminal, `course update` brings it in, with your work.")
    return Lesson(folder, device, missing)


def _register_slang_magic(shell: Any, skip: bool) -> None:
    def skipped(line: str, cell: str) -> None:
        shell.user_ns.update(dict.fromkeys(line.split()[:1]))  # A check cell may still name the module.
        print("Skipped: Slang is missing. The first cell says what to do.")

    if skip:
        shell.register_magic_function(skipped, "cell", "slang")
    else:
        magic.register(shell)
