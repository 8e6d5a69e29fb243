"""`lesson`, which a notebook's first cell calls."""

from typing import Any

from IPython import get_ipython

from kernelgrad.slang import magic

from .. import frameworks
from ..catalogue.finding import lesson_for_notebook
from ..catalogue.folders import LessonError, LessonFolder
from ..frameworks import NAMES, SetupError
from ..notebook.matching import Match
from ..notebook.saved import lesson_of
from . import session


class Lesson:
    """What `course_lib.lesson` returns.

    Each name that the lesson's helpers.py lists, such as a picture or a given kernel, is an attribute too.

    Attributes:
        device: "cpu", or "cuda" when the environment variable COURSE_DEVICE is "cuda".

    Example:
        >>> lesson = course_lib.lesson("my_lesson")
        >>> x = torch.ones(4, device=lesson.device)
    """

    def __init__(self, folder: LessonFolder, device: str, missing: dict[str, str]) -> None:
        self.device = device
        self._folder = folder
        self._missing = missing
        for name, helper in folder.helpers().items():
            if hasattr(self, name):
                raise LessonError(f"{folder.path / 'helpers.py'}: `lesson.{name}` is taken. Rename yours.")
            setattr(self, name, helper)

    def has(self, framework: str) -> bool:
        """Say whether this lesson's cells for a framework can run here, and print a note if not.

        Args:
            framework: One that the lesson uses, such as "warp", "taichi" or "slang".

        Returns:
            True if the framework has started.

        Raises:
            ValueError: The lesson does not use this framework.

        Example:
            >>> if lesson.has("warp"):
            ...     import warp as wp
        """
        if framework not in self._folder.frameworks:
            raise ValueError(f"This lesson uses {list(self._folder.frameworks)}, not {framework!r}.")
        if framework in self._missing:
            print(f"Skipped: {NAMES[framework]} is missing. The first cell says what to do.")
        return framework not in self._missing

    def passing_answer(self, exercise_id: str) -> Any:
        """Get your answer to an exercise, so that a picture can draw it.

        Args:
            exercise_id: The exercise's id, as in its check cell.

        Returns:
            The answer if its latest check in this kernel passed, and otherwise None.

        Raises:
            ValueError: The lesson has no such exercise.

        Example:
            >>> kernel = lesson.passing_answer("first-kernel")
        """
        ids = list(self._folder.exercises)
        if exercise_id not in ids:
            raise ValueError(f"This lesson has no exercise {exercise_id!r}. It has {ids}.")
        return session.current.passing_answers.get((self._folder.name, exercise_id))

    def __repr__(self) -> str:
        return f"<Lesson {self._folder.name} on {self.device}>"


def lesson(name: str) -> Lesson:
    """Start the frameworks that a lesson needs, and register the `%%slang` cell magic.

    It is safe to call this again. If a lesson uses several frameworks and one is missing, it prints
    a note and goes on without that one.

    Args:
        name: The name of the lesson's folder, which is also that of its notebook.

    Returns:
        A `Lesson`, with the device and the lesson's pictures and given kernels.

    Raises:
        ValueError: There is no such lesson, or its folder is broken.
        RuntimeError: The lesson's only framework cannot start, or COURSE_DEVICE cannot be used.

    Example:
        >>> lesson = course_lib.lesson("my_lesson")
        >>> lesson.device
        'cpu'
    """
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
    if _has_newer_version(session.current.learners_copy(folder), folder):
        print(
            f"{name}.ipynb has a newer version. In a terminal, `course update` brings it in, with your work."
        )
    return Lesson(folder, device, missing)


def _has_newer_version(saved: Any, folder: LessonFolder) -> bool:
    if lesson_of(saved) != folder.name:
        return False
    try:
        match = Match(saved, folder)
    except LessonError:  # A released lesson has no built notebooks to compare with.
        return False
    return match.is_copy() and match.is_outdated()


def _register_slang_magic(shell: Any, skip: bool) -> None:
    def skipped(line: str, cell: str) -> None:
        if words := line.split():
            shell.user_ns[words[0]] = None  # A check cell may still name the module.
        print("Skipped: Slang is missing. The first cell says what to do.")

    if skip:
        shell.register_magic_function(skipped, "cell", "slang")
    else:
        magic.register(shell)
