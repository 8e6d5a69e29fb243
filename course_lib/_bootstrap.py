"""What `python start.py` does. It runs before anything is installed, so it uses the standard library only."""

import hashlib
import os
import platform
import re
import runpy
import shutil
import signal
import subprocess
import sys
import time
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
TORCH_CUDA_INDEX = "https://download.pytorch.org/whl/cu130"

_USAGE = """\
python start.py [DIR] [FLAGS]   set up if needed, then open the lessons; flags go to JupyterLab
python start.py test [FLAGS]    set up if needed, then run the unit tests and every notebook; flags go to pytest
python start.py test --all      also test the grader, the browser, the installs and each check's diagnoses"""


class Machine(NamedTuple):
    """What decides which wheels fit."""

    system: str  # as in sys.platform
    processor: str
    python: tuple[int, ...]
    release: tuple[int, ...]  # of macOS or of glibc; empty where it is unknown

    @classmethod
    def here(cls) -> "Machine":
        library, version = platform.libc_ver()
        release = version if library == "glibc" else platform.mac_ver()[0]
        numbers = tuple(map(int, re.findall(r"\d+", release)))
        return cls(sys.platform, platform.machine(), sys.version_info[:2], numbers)

    def obstacle(self) -> str | None:
        """Why the install could only fail."""
        if self.system == "darwin" and self.processor != "arm64":
            return "PyTorch has no build for Intel Macs. On Apple silicon, use an arm64 Python."
        if self.system == "darwin" and () < self.release < (14,):
            return "PyTorch needs macOS 14 or later. Update macOS, or use Colab: see docs/platforms.md."
        package, glibc = ("Warp", (2, 34)) if self.processor == "aarch64" else ("PyTorch", (2, 28))
        if self.system == "linux" and () < self.release < glibc:
            return f"{package} needs glibc 2.{glibc[1]} or later. Use a newer Linux, or Colab: see docs/platforms.md."
        return None

    def gaps(self) -> list[str]:
        """What an install will lack, and what to do about it."""
        if self.processor not in ("x86_64", "AMD64", "aarch64", "arm64"):
            return [
                f"Warp, Taichi and Slang have no wheels for {self.processor}. Use Colab: see docs/platforms.md."
            ]
        gaps = []
        if self.processor == "aarch64":
            gaps.append(
                "Taichi has no wheel for Arm Linux. For its lessons, use Colab: see docs/platforms.md."
            )
        elif self.python >= (3, 14):
            gaps.append(
                "Taichi has no wheel for Python 3.14. For its lessons, run start.py with Python 3.13."
            )
        if self.system == "darwin" and () < self.release < (15,):
            gaps.append(
                f"Slang's compiler has no wheel for macOS 14. For its lessons: {_toolchain()['GET_SLANGC']}"
            )
        return gaps


class ProgressLine:
    """One line that a terminal rewrites in place. Anything else is given only the title."""

    def __init__(self, title: str) -> None:
        self._title, self._began = title, time.monotonic()
        self._in_place = sys.stdout.isatty()
        print(title, end="" if self._in_place else "\n", flush=True)

    def show(self, detail: str) -> None:
        if self._in_place:
            minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{f'{self._title} {minutes}:{seconds:02} {detail}':{width}.{width}}", end="", flush=True)

    def finish(self, detail: str) -> None:
        self.show(detail)
        print(end="\n" * self._in_place, flush=True)


def pip_activity(log: str) -> str:
    """What pip is doing, by the end of its output so far."""
    if installing := re.search(r"^Installing collected packages: (.*)", log, re.M):
        return f"unpacking {installing[1].count(',') + 1} packages"
    names = re.findall(r"^Collecting ([\w.-]+)", log, re.M)
    return f"fetching {names[-1]}" if names else "preparing"


class Environment:
    """The .venv of one checkout."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / ".venv"
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._stamp = self.folder / "course-installed.txt"
        self._log = self.folder / "pip.log"

    def ensure(self, extras: set[str]) -> None:
        """Install whatever is not there yet. The stamp is written last, so an interrupted run resumes."""
        recipe = self._recipe()
        stamped = self._stamp.read_text().split() if self._stamp.exists() else []
        if stamped[:1] == [recipe] and extras <= set(stamped[1:]) and self.python.exists():
            return
        extras = extras | set(stamped[1:])
        machine = Machine.here()
        if obstacle := machine.obstacle():
            sys.exit(obstacle)
        for gap in machine.gaps():
            print(gap)
        progress = ProgressLine("Setting up .venv, which takes a few minutes.")
        self._stamp.unlink(missing_ok=True)
        self._create()
        self._forget_half_installed()
        self._log.write_bytes(b"")
        index = torch_index(self._output("-m", "pip", "config", "list") or "")
        # Its dependencies come from the usual index afterwards, at the tested versions.
        if index and not self._pip_install(progress, "--no-deps", "--index-url", index, "torch"):
            progress.finish("")
            size = ", which is several GB" if index == TORCH_CPU_INDEX else ""
            print(f"PyTorch's own index did not work. Taking the usual build{size}.", flush=True)
        target = f".[{','.join(sorted(extras))}]" if extras else "."
        installed = self._pip_install(progress, "--editable", target)
        progress.finish("done" if installed else "failed")
        if not installed:
            sys.stderr.write(self._log.read_text("utf-8", "replace"))
            sys.exit("The install failed; pip's reason is above. Run the same command again to resume it.")
        self._stamp.write_text(" ".join([recipe, *sorted(extras)]))
        if _has_nvidia_driver() and self._output("-c", "import torch; print(torch.version.cuda)") == "None\n":
            print("This PyTorch is a CPU build. To use your NVIDIA GPU, see docs/platforms.md.")

    def _recipe(self) -> str:
        files = b"".join((self.root / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
        return hashlib.sha256(files + os.fsencode(self.root)).hexdigest()

    def _output(self, *arguments: str) -> str | None:
        try:
            child = subprocess.run([self.python, *arguments], capture_output=True, text=True)
        except OSError:
            return None
        return child.stdout if child.returncode == 0 else None

    def _create(self) -> None:
        if (self.folder / "pyvenv.cfg").exists() and self._output("-m", "pip", "install", "--help"):
            return
        try:
            venv.create(self.folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"Could not make {self.folder}: {error}\nOn Debian or Ubuntu, install python3-venv.")

    def _forget_half_installed(self) -> None:
        """pip writes INSTALLER after a package's files, but takes the package as present without it."""
        for pattern in ("lib/*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"):
            for record in list(self.folder.glob(pattern)):
                if not ((record / "INSTALLER").exists() and (record / "RECORD").exists()):
                    shutil.rmtree(record)

    def _pip_install(self, progress: ProgressLine, *arguments: str) -> bool:
        # Unbuffered for the progress line. With its output hidden, pip must not wait at a prompt.
        command = [str(self.python), "-u", "-X", "utf8", "-m", "pip", "install", "--no-input"]
        command += ["--constraint", "constraints.txt", *arguments]
        start = self._log.stat().st_size
        with (
            self._log.open("ab") as log,
            subprocess.Popen(command, cwd=self.root, stdout=log, stderr=log) as pip,
        ):
            while pip.poll() is None:
                progress.show(pip_activity(self._log.read_bytes()[start:].decode(errors="replace")))
                time.sleep(0.2)
        return pip.returncode == 0


def torch_index(pip_settings: str) -> str | None:
    """Where to get PyTorch, if PyPI's build does not suit: that has CUDA on Linux, and none on Windows.

    `pip_settings` is the output of `pip config list`, which includes the PIP_* variables.
    """
    if re.search(r"\.(index.url|extra.index.url|find.links|no.index)=", pip_settings):
        return None
    indexes = {("linux", False): TORCH_CPU_INDEX, ("win32", True): TORCH_CUDA_INDEX}
    return indexes.get((sys.platform, _has_nvidia_driver()))


def _has_nvidia_driver() -> bool:
    signs = ("/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1")
    return shutil.which("nvidia-smi") is not None or any(map(os.path.exists, signs))


def _toolchain() -> dict[str, Any]:
    # Run as a file, since importing its package would import PyTorch.
    return runpy.run_path(str(Path(__file__).parents[1] / "toolkit/kernelgrad/slang/toolchain.py"))


def has_cpp_compiler() -> bool:
    toolchain = _toolchain()
    try:
        return toolchain["system_cxx"]() is not None
    except toolchain["MissingTool"]:
        return True  # CXX is wrong, which `course doctor` will say, and which no download would mend.


def _hand_over(command: list[str]) -> int:
    if os.name != "nt":
        os.execv(command[0], command)
    child = subprocess.Popen(command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for JupyterLab to answer.
    return child.wait()


def pytest_flags(given: Sequence[str]) -> list[str]:
    workers = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup"]
    selection = [] if "--all" in given else ["-m", "not integration"]  # A later -m replaces this one.
    return [*workers, *selection, *(flag for flag in given if flag != "--all")]


def main(root: Path, arguments: Sequence[str]) -> int:
    if list(arguments) in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    testing = list(arguments[:1]) == ["test"]
    environment = Environment(root)
    try:
        environment.ensure(({"test"} if testing else set()) | (set() if has_cpp_compiler() else {"compiler"}))
    except KeyboardInterrupt:
        sys.exit("\nThe set-up was interrupted. Run the same command again to resume it.")
    sys.stdout.flush()
    if testing:
        os.chdir(root)
        return _hand_over([str(environment.python), "-m", "pytest", *pytest_flags(arguments[1:])])
    folder = [] if arguments and not arguments[0].startswith("-") else [str(root / "workspace")]
    return _hand_over([str(environment.python), "-m", "course_lib.cli", "lab", *folder, *arguments])
