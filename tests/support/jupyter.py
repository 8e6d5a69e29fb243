"""A real Jupyter kernel to run cells in, and the lessons' cells to run."""

import ast
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nbformat

from course_lib.catalogue.finding import course_path
from course_tools.kernel_processes import kernel_manager
from tests.support.course import released

IN_CONTROLS = f"__import__('runpy').run_path({str(Path(__file__).with_name('controls.py'))!r})"
OUTPUT_TYPES = ("stream", "execute_result", "display_data", "error")


class CellError(AssertionError):
    pass


class Kernel:
    def __init__(self, manager, client):
        self._manager, self._client = manager, client

    def run(self, source, timeout=600):
        """The cell's text output. An error, also in a widget's callback, or a dead kernel raises CellError."""
        text, errors = [], []
        for output in self.outputs(source, timeout):
            if output.output_type == "error":
                errors.append(re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(output.traceback)))
            elif output.output_type == "stream":
                text.append(output.text)
            else:
                text.append(output.data.get("text/plain", ""))
        if errors:
            raise CellError("\n".join([source, *errors]))
        return "".join(text)

    def outputs(self, source, timeout=600, cell_id=None):
        """The cell's outputs as a notebook stores them, errors included."""
        content = {"code": source, "silent": False, "allow_stdin": False, "stop_on_error": False}
        request = self._client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        self._client.shell_channel.send(request)
        messages = self._messages(request["header"]["msg_id"], timeout)
        return [nbformat.v4.output_from_msg(each) for each in messages if each["msg_type"] in OUTPUT_TYPES]

    def forget_the_notebook(self):
        """Drops every name and verdict. What is imported or compiled stays."""
        self.run("from course_lib.checking import session; session.current = session.Session()")
        self.run("%reset -f")
        self.run("__loader__ = None")  # Warp reads it, and %reset takes it away.

    def value(self, expression):
        return ast.literal_eval(
            self.run(f"print('VALUE', repr({expression}))").rpartition("VALUE ")[2].strip()
        )

    def drive_controls(self):
        return self.value(f"{IN_CONTROLS}['drive']()")

    def _messages(self, request, timeout):
        for _ in range(timeout):
            while self._client.iopub_channel.socket.poll(1000):
                message = self._client.get_iopub_msg()
                if message["parent_header"].get("msg_id") == request:
                    if message["content"].get("execution_state") == "idle":
                        return
                    yield message
            if not self._manager.is_alive():
                raise CellError("The Jupyter kernel died.")
        raise CellError(f"The cell was silent for {timeout} s.")


@contextmanager
def kernel_in(folder, **process_options):
    with tempfile.TemporaryDirectory() as sockets:
        manager = kernel_manager(Path(sockets), course_path())
        manager.start_kernel(cwd=str(folder), extra_arguments=["--log-level=ERROR"], **process_options)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=120)
            yield Kernel(manager, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel()  # not a kill: Taichi writes its compile cache as it exits


def code_cells(name, solved, *roles):
    return code_cells_of(released(name, solved), *roles)


def code_cells_of(path, *roles):
    """A notebook's code cells: all of them, or those with one of the given tags."""
    cells = nbformat.read(path, as_version=4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    return [cell for cell in code if not roles or set(roles) & set(cell.metadata.tags)]


def exercise_cells(name, solved, role):
    return {cell.metadata.course.exercise: cell.source for cell in code_cells(name, solved, role)}
