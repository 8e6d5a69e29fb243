"""A lesson's Jupyter kernel, into which answers are typed. It survives one that hangs or crashes."""

import queue
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jupyter_client.manager import KernelManager

from course_lib.catalogue.finding import course_path
from course_lib.catalogue.folders import LessonError, LessonFolder
from course_lib.checking import session
from course_lib.checking.judging import judge
from course_lib.record.status import Status

from ...kernel_processes import kernel_manager
from ..notebooks import make_notebook
from ..source import tags
from ..trials import answer_cells

PATIENCE_SECONDS = 600


def require_a_pass(exercise_id: str, answer: object) -> None:
    """Runs in the lesson's kernel. Hidden cases are left out, since a learner's check must stand alone."""
    lesson = session.current.lesson
    assert lesson is not None
    verdict = judge(lesson, lesson.exercises[exercise_id], answer)
    assert verdict.status == Status.PASSED, verdict.text


class Bench:
    def __init__(self, lesson: LessonFolder, manager: KernelManager, folder: str) -> None:
        self._lesson, self._manager = lesson, manager
        notebook = make_notebook(lesson, solved=True)
        self._solutions = answer_cells(notebook)
        self._given = [cell.source for cell in notebook.cells if tags(cell) & {"setup", "answer"}]
        manager.start_kernel(cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._set_up()

    def restart(self) -> None:
        self._client.stop_channels()
        self._manager.restart_kernel(now=True)
        self._set_up()

    def _set_up(self) -> None:
        self._client = self._manager.client()
        self._client.start_channels(iopub=False, stdin=False, hb=False)
        for source in self._given:
            if not self._reply(self._client.execute(source, silent=True), PATIENCE_SECONDS):
                raise LessonError(f"{self._lesson.name}: a setup or answer cell failed. Run `course build`.")

    def passes(self, exercise_id: str, cell: str, seconds: float) -> bool:
        # What an earlier answer defined would stand in for a statement that this one has lost.
        names = re.findall(r"^(?:def |class |(?=\w+ =))(\w+)", self._solutions[exercise_id], re.MULTILINE)
        forget = f"for _name in {names!r}: globals().pop(_name, None)"
        answer = self._lesson.exercises[exercise_id].answer
        check = (
            f"__import__('importlib').import_module({__name__!r}).require_a_pass({exercise_id!r}, {answer})"
        )
        # A check needs the build that looks for races, and this saves making the other one.
        cell = re.sub(r"\A%%slang.*", r"\g<0> --races", cell)
        return all(self._succeeds(source, seconds) for source in (forget, cell, check))

    def _succeeds(self, source: str, seconds: float) -> bool:
        request = self._client.execute(source, silent=True, stop_on_error=False)
        if (succeeded := self._reply(request, seconds)) is not None:
            return succeeded
        if self._manager.is_alive():
            self._manager.interrupt_kernel()
        if self._reply(request, 2) is None:
            self.restart()
        return False

    def _reply(self, request: str, seconds: float) -> bool | None:
        """Whether the cell succeeded, or None if the kernel is dead or still busy."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._manager.is_alive():
            try:
                reply = self._client.get_shell_msg(timeout=0.2)
            except queue.Empty:
                continue
            if reply["parent_header"].get("msg_id") == request:
                return bool(reply["content"]["status"] == "ok")
        return None

    def close(self) -> None:
        self._client.stop_channels()


@contextmanager
def bench(lesson: LessonFolder) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        manager = kernel_manager(Path(folder), [lesson.path, *course_path()])
        try:
            opened = Bench(lesson, manager, folder)
            yield opened
            opened.close()
        finally:
            if manager.has_kernel:
                manager.shutdown_kernel(now=True)
