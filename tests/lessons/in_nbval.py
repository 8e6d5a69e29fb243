"""Further tests of a lesson, in the two kernels that nbval has just run its notebooks in.

A new kernel would import and compile everything again, which often takes longer than the test itself.
"""

import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
import torch
from nbval.plugin import IPyNbFile

from course_tools.workspace.updating import update
from tests.lessons.trials import trials_get_their_verdicts
from tests.support.course import LESSONS
from tests.support.jupyter import Kernel, code_cells, code_cells_of
from tests.support.stored import releases_to_run


def _mean_sends_back_a_broadcast():
    x = torch.zeros(2, requires_grad=True)
    (gradient,) = torch.autograd.grad(x.mean(), x)
    return gradient.stride() == (0,)


# Up to 0.2.0 these showed a wrong Slang gradient with no --no-repair, so their upgrade step is `course update`.
NEED_AN_UPDATE = {(release, lesson) for release in ("0.1.0", "0.2.0") for lesson in ("09", "11")}
if torch.__version__ < "2.13":  # 0.1.0 required 2.13, and asserts a fault that an older `opcheck` misses.
    NEED_AN_UPDATE.add(("0.1.0", "15"))
if _mean_sends_back_a_broadcast():  # Up to 0.2.0, lesson 04 took that gradient to be contiguous.
    NEED_AN_UPDATE.update({("0.1.0", "04"), ("0.2.0", "04")})
SESSION = "__import__('importlib').import_module('course_lib.checking.session')"


def run_cells(kernel, cells, verdict):
    for cell in cells:
        output = kernel.run(cell.source)
        if "check" in cell.metadata.tags:
            assert f"{cell.metadata.course.exercise}: {verdict}" in output, output


def run_unless_nbval_has(kernel, lesson, solved):
    if not kernel.value("'lesson' in globals()"):  # The cells themselves were not selected.
        for cell in code_cells(lesson, solved):
            kernel.run(cell.source)


def unsolved_checks_say_not_attempted(kernel, lesson):
    run_unless_nbval_has(kernel, lesson, solved=False)
    run_cells(kernel, code_cells(lesson, False, "check"), "not attempted yet")


def controls_move_and_any_cell_runs_again(kernel, lesson):
    run_unless_nbval_has(kernel, lesson, solved=True)
    assert kernel.drive_controls(), "the lesson has no live picture"
    # Last cell first, so that each meets whatever the later ones left behind.
    groups = []
    for cell in code_cells(lesson, True):
        if "solution-only" in cell.metadata.tags:  # A hidden assertion is about the cell before it.
            groups[-1].append(cell)
        else:
            groups.append([cell])
    for group in reversed(groups):
        run_cells(kernel, group, "passed")
    run_cells(kernel, code_cells(lesson, True, "check"), "passed")


# A module has a logging build if a check has launched one of its kernels.
FOR_CUDA = """
def _compile_for_cuda():
    import tempfile
    import warp as wp
    from warp._src.context import user_modules

    checked = [module for module in user_modules.values() if hasattr(module, "logging_execs")]
    for module in checked:
        with tempfile.TemporaryDirectory() as folder:
            (ptx,) = wp.compile_aot_module(module, arch=90, module_dir=folder, use_ptx=True)
            assert "_cuda_kernel_forward" in open(ptx).read()
    return len(checked)
"""


def warp_solutions_compile_for_cuda(kernel, lesson):
    if sys.platform == "darwin":
        pytest.skip("Warp's wheel for macOS has no NVRTC")
    run_unless_nbval_has(kernel, lesson, solved=True)
    kernel.run(FOR_CUDA)
    assert kernel.value("_compile_for_cuda()") > 0


def a_released_notebook_runs_and_passes(kernel, path):
    kernel.forget_the_notebook()
    # `progress()` reads which exercises a copy has from its file.
    kernel.run(f"{SESSION}.current.folder = __import__('pathlib').Path({str(path.parent)!r})")
    needs_an_update = (path.parent.name, path.name[:2]) in NEED_AN_UPDATE
    run_cells(kernel, updated_cells(path) if needs_an_update else code_cells_of(path), "passed")


def updated_cells(path):
    """The code of a learner's solved copy, after `course update`, without the checks of newer exercises."""
    notebook = nbformat.read(path, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if "solution-only" not in cell.metadata.get("tags", ())]
    with tempfile.TemporaryDirectory() as folder:
        nbformat.write(notebook, Path(folder, path.name))
        assert update(list(LESSONS.values()), Path(folder))
        cells = code_cells_of(Path(folder, path.name))
    answered = notebook.metadata.course.exercises
    return [
        cell
        for cell in cells
        if "check" not in cell.metadata.tags or cell.metadata.course.exercise in answered
    ]


class LessonNotebook(IPyNbFile):
    def collect(self):
        for cell in super().collect():
            cell.add_marker("notebook")
            yield cell
        lesson = self.path.stem
        if self.path.parent.name == "solutions":
            marks = ["notebook", "integration"]
            yield self._test(controls_move_and_any_cell_runs_again, lesson, marks)
            if any(exercise.framework == "warp" for exercise in LESSONS[lesson].exercises.values()):
                yield self._test(warp_solutions_compile_for_cuda, lesson, marks)
            for path in releases_to_run(lesson):
                yield self._test(a_released_notebook_runs_and_passes, path, marks, f"[{path.parent.name}]")
        else:
            yield self._test(unsolved_checks_say_not_attempted, lesson, ["notebook"])
            yield self._test(trials_get_their_verdicts, lesson, ["integration"])

    def _test(self, function, argument, marks, suffix=""):
        def call():
            function(Kernel(self.kernel.km, self.kernel.kc), argument)

        item = pytest.Function.from_parent(self, name=function.__name__ + suffix, callobj=call)
        for mark in marks:
            item.add_marker(mark)
        return item

    def teardown(self):
        # nbval would kill the kernel, and Taichi writes its compile cache only as it exits.
        if self.kernel is not None:
            self.kernel.km.shutdown_kernel()
            self.kernel.kc.stop_channels()
