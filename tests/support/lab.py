"""A real `course lab`, on a free port and with settings of its own."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

CURRENT = "window.jupyterapp?.shell.currentWidget"
IDLE = f"{CURRENT}?.sessionContext?.session?.kernel?.status === 'idle'"


@contextmanager
def course_lab(tmp_path):
    """Serves the folder `work`, and gives the address that it would open. Its output goes to `lab.log`."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    flags = ["--no-browser", "--ip=127.0.0.1", "--port", str(port), "--LabApp.expose_app_in_browser=True"]
    private = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "RUNTIME", "DATA")}
    private["COURSE_PROGRESS"] = ""
    log = tmp_path / "lab.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "course_tools.cli", "lab", str(tmp_path / "work"), *flags]
        server = subprocess.Popen(command, env=os.environ | private, stdout=output, stderr=output)
    try:
        for _ in range(600):
            if found := re.search(r"http://127\.0\.0\.1:\d+/\S*token=\w+", log.read_text()):
                break
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield found[0]
    finally:
        server.terminate()
        server.wait(60)
