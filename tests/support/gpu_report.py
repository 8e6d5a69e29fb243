"""Closes a run on a GPU with the machine's description and a line for each framework."""

import shutil
import subprocess
from collections import Counter, defaultdict

import torch


def pytest_itemcollected(item):
    # Properties, unlike markers, reach the main process from xdist's workers.
    if mark := item.get_closest_marker("gpu") or item.get_closest_marker("gpu_lessons"):
        item.user_properties.append(("on_gpu", mark.args[0] if mark.args else item.path.parent.name))


def by_framework(reports_by_outcome):
    outcomes = defaultdict(Counter)
    for outcome in ("passed", "failed", "error", "skipped"):
        for report in reports_by_outcome.get(outcome, ()):
            if framework := dict(getattr(report, "user_properties", ())).get("on_gpu"):
                outcomes[framework][outcome] += 1
    return [
        f"{framework}: " + ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        for framework, counts in sorted(outcomes.items())
    ]


def pytest_terminal_summary(terminalreporter):
    if lines := by_framework(terminalreporter.stats):
        terminalreporter.section("on the GPU")
        terminalreporter.line(f"PyTorch {torch.__version__}; nvcc: {shutil.which('nvcc')}; GPU: {_gpu()}")
        for line in lines:
            terminalreporter.line(line)


def _gpu():
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
