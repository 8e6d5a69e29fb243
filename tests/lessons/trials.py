"""Each lesson's checks, tried on its solutions, starters and wrong_answers.py as `course build` does it."""

from unittest.mock import patch

from course_lib.record.status import Status
from course_tools.building import trials
from tests.support.course import LESSONS

LIBRARY_NAMES = ("course_lib", "course_tools", "kernelgrad", "site-packages")


def trials_get_their_verdicts(kernel, lesson):
    def execute_in_this_kernel(notebook, lesson, allow_errors):
        for cell in notebook.cells:
            cell.outputs = kernel.outputs(cell.source)

    kernel.forget_the_notebook()  # No answer or check may need a demonstration, since the grader runs none.
    folder = LESSONS[lesson]
    with patch.object(trials, "execute", execute_in_this_kernel):
        outcomes = trials.run_trials(folder, list(trials.plan_trials(folder)))
    faults = [fault for trial in outcomes if (fault := fault_of(trial, folder))]
    assert outcomes and not faults, "\n\n".join(faults)


def fault_of(trial, folder):
    if trial.fault:
        return trial.fault
    if any(name in trial.message for name in LIBRARY_NAMES):
        return f"{trial.exercise}, {trial.name}: the message shows a library's insides.\n{trial.message}"
    if trial.name == "the starter":
        answer = folder.exercises[trial.exercise].answer
        is_blank = f"\n{answer} = ..." in f"\n{trial.cell}" or "raise NotImplementedError" in trial.cell
        due = Status.NOT_ATTEMPTED if is_blank else Status.FAILED
        if trial.status != due:
            return f"{trial.exercise}, the starter: expected {due!r}, got {trial.status!r}.\n{trial.message}"
    return None
