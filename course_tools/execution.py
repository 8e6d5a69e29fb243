"""Executes a solved notebook, and keeps the outputs that read well with no kernel."""

import re
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from course_lib.catalogue.finding import course_path
from course_lib.catalogue.folders import LessonError, LessonFolder

from .kernel_processes import kernel_manager

_WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(
    notebook: Any,
    lesson: LessonFolder,
    allow_errors: bool = False,
    stop: threading.Event | None = None,
    as_student_in: Path | None = None,
) -> None:
    """Ctrl-C ends the kernel. A caller on another thread, which Ctrl-C does not reach, sets `stop`.

    With `as_student_in`, the kernel works in that folder, and has no COURSE_PATH.
    """
    metadata = notebook.metadata.copy()
    with tempfile.TemporaryDirectory() as folder:
        lesson_folders = [] if as_student_in else [lesson.path, *course_path()]
        manager = kernel_manager(Path(folder), lesson_folders, AsyncKernelManager)
        manager.shutdown_wait_time = 120  # Taichi writes its cache as it exits, which is slow on busy cores.
        client = NotebookClient(
            notebook,
            km=manager,
            timeout=900,
            allow_errors=allow_errors,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            extra_arguments=["--log-level=ERROR"],
            resources={"metadata": {"path": str(as_student_in or folder)}},
        )
        try:
            _run_interruptibly(client, manager, stop or threading.Event())
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            detail = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
            raise LessonError(f"{lesson.name} did not execute. {detail}") from None
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _keep_still_form(output)]


def _run_interruptibly(client: NotebookClient, manager: Any, stop: threading.Event) -> None:
    """On the main thread, nbclient would take Ctrl-C for itself, and end only this one notebook."""
    ready = threading.Event()
    client.on_notebook_start = lambda notebook: ready.set()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(client.execute, cleanup_kc=True)
        try:
            while wait([running], timeout=0.1).not_done and not stop.is_set():
                pass
        finally:
            while wait([running], timeout=0.1).not_done:
                # nbclient cannot clean up quietly after a kernel that dies while it starts.
                if ready.is_set() and (process := manager.provisioner.process):
                    process.kill()
    running.result()


def _keep_still_form(output: Any) -> bool:
    """Reduce a picture to its PNG. A widget without one, such as a progress bar, is not worth keeping."""
    if output.get("name") == "stderr" and not output.text.strip():  # a long audit's counter, wiped at its end
        return False
    data = output.get("data", {})
    if "image/png" in data:
        data.pop(_WIDGET, None)
        data.pop("text/html", None)
    return _WIDGET not in data
