"""Runs an exercise's verification on an answer, for `check` and for the grader."""

from dataclasses import dataclass
from pathlib import Path

import torch

from .. import frameworks
from ..catalogue.finding import CODE_FOLDERS
from ..catalogue.folders import LessonFolder
from ..frameworks.watching import LoggedLaunch, watch
from ..record.status import Status
from ..verify import Exercise, Mistake, Overrun, WrongKind
from ..verify.steps import run_verification
from . import session
from .tracebacks import explain


@dataclass(frozen=True)
class Verdict:
    status: Status
    remark: str = ""
    """What there is to say when there is no mistake."""
    mistake: Mistake | None = None
    raised: type[BaseException] | None = None
    in_hidden_case: bool = False
    """Whether the answer passed the visible check, and a hidden case is what failed."""

    @property
    def text(self) -> str:
        findings = self.mistake.findings if self.mistake else ()
        parts = [f"[{finding.kind}] {finding.message}" for finding in findings]
        if words := str(self.mistake or self.remark):
            parts.append(words)
        return "\n\n".join(parts)


_NOT_ATTEMPTED = Verdict(
    Status.NOT_ATTEMPTED, "Not attempted yet. Edit the exercise's cell and run it, then this one."
)


def judge(lesson: LessonFolder, exercise: Exercise, answer: object, hidden: bool = False) -> Verdict:
    """With `hidden`, the exercise's hidden cases are tried too."""
    if exercise.framework and (problem := frameworks.problem(exercise.framework)):
        return Verdict(Status.UNAVAILABLE, problem)
    hidden_case = lesson.hidden_cases().get(exercise.id) if hidden else None
    log: list[LoggedLaunch] = []
    in_hidden_case = False
    try:
        is_blank = answer is None or answer is ...
        if is_blank or session.current.is_untouched((lesson.name, exercise.id), answer):
            return _NOT_ATTEMPTED
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), torch.device("cpu"), watch() as log:
            torch.default_generator.manual_seed(0)
            run_verification(exercise.verify, answer)
            if missing := _missing_kernel(lesson, exercise, log):
                return Verdict(Status.FAILED, mistake=missing)
            if hidden_case:
                in_hidden_case = True
                run_verification(hidden_case, answer)
    except Overrun as error:
        mistake = Mistake(error.seen, repair=error.repair, label="an index out of range")
        return Verdict(Status.FAILED, mistake=mistake, in_hidden_case=in_hidden_case)
    except WrongKind as error:
        return Verdict(Status.FAILED, mistake=error, in_hidden_case=in_hidden_case)
    except Mistake as error:
        mistake = _missing_kernel(lesson, exercise, log) or error
        return Verdict(Status.FAILED, mistake=mistake, in_hidden_case=in_hidden_case)
    except (Exception, SystemExit) as error:
        if isinstance(error, NotImplementedError) and not str(error) and not in_hidden_case:
            return _NOT_ATTEMPTED
        mistake = explain(error, lesson.path)
        return Verdict(Status.FAILED, mistake=mistake, raised=type(error), in_hidden_case=in_hidden_case)
    return Verdict(Status.PASSED, "Your answer was right on every input tried.")


def _missing_kernel(lesson: LessonFolder, exercise: Exercise, log: list[LoggedLaunch]) -> Mistake | None:
    if exercise.framework is None:
        return None
    name = frameworks.NAMES[exercise.framework]
    origins = {launch.origin for launch in log if launch.framework == exercise.framework}
    if not origins:
        return Mistake(
            f"Your answer ran no {name} kernel.", repair="This exercise asks for the work to be done by one."
        )
    if exercise.own_kernel and all(_is_given(origin, [*CODE_FOLDERS, lesson.path]) for origin in origins):
        return Mistake(
            f"Your answer ran only the library's own {name} kernel.", repair="Write yours in the notebook."
        )
    return None


def _is_given(origin: Path | str, folders: list[Path]) -> bool:
    if isinstance(origin, Path):
        return any(map(origin.is_relative_to, folders))
    files = (file for folder in folders for file in folder.rglob("*.slang"))
    return any(file.read_text("utf-8-sig", "replace").strip() == origin.strip() for file in files)
