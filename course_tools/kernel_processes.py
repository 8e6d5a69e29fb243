"""Jupyter kernels for running notebooks with nobody watching."""

import os
from collections.abc import Sequence
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager


def kernel_manager(
    scratch: Path, course_path: Sequence[Path], kind: type[KernelManager] = KernelManager
) -> KernelManager:
    """For a kernel of this very Python, whatever other kernels its user has installed.

    Beside the course's own lessons, it finds those in the folders of `course_path`, and no others.
    """
    # Kernels that start side by side can pick the same TCP port, so use socket files where there are any.
    sockets = {} if os.name == "nt" else {"transport": "ipc", "ip": str(scratch / ".k")}
    specs = KernelSpecManager(kernel_dirs=[])
    manager = kind(kernel_spec_manager=specs, connection_file=str(scratch / ".k.json"), **sockets)
    assert manager.kernel_spec is not None
    manager.kernel_spec.env["COURSE_PROGRESS"] = "off"  # Its results depend on this run alone.
    # Jupyter reads each value as a template, in which $NAME stands for a variable.
    manager.kernel_spec.env["COURSE_PATH"] = os.pathsep.join(map(str, course_path)).replace("$", "$$")
    return manager
