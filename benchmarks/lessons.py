"""Each solved lesson in a new Jupyter kernel: first with empty compiler caches, and then again."""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.jupyter import Kernel, code_cells

from .cells import empty_caches, new_kernel, runnable
from .measuring import heading, row


def resident(process: psutil.Process) -> int:
    """With its compilers. A child that has forked but not yet started its program is the same memory."""
    total = process.memory_info().rss
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += child.memory_info().rss if child.cmdline() != process.cmdline() else 0
    return total


def run_from_top(kernel: Kernel, lesson: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MB."""
    process = psutil.Process(kernel.value("__import__('os').getpid()"))
    start, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: [kernel.run(cell.source) for cell in code_cells(lesson, True)])
        while not running.done():
            peak = max(peak, resident(process))
            time.sleep(0.05)
        running.result()
    # The first four: user and system time, its own and its finished children's.
    busy = sum(sum(each.cpu_times()[:4]) for each in [process, *process.children(recursive=True)])
    return time.perf_counter() - start, busy, peak / 1e6


def check_delays(kernel: Kernel, lesson: str) -> list[float]:
    cells = code_cells(lesson, True, "check")
    return [kernel.value(f"__import__('timeit').timeit(lambda: {cell.source}, number=1)") for cell in cells]


def run(device: str) -> None:
    heading(
        "Lesson",
        "Cold (s)",
        "Cold CPU (s)",
        "Cold peak (MB)",
        "Warm (s)",
        "Warm peak (MB)",
        "Check (s)",
        "Redraw (s)",
    )
    all_checks, all_redraws = [], []
    for lesson in runnable():
        with empty_caches():
            with new_kernel() as kernel:
                cold = run_from_top(kernel, lesson)
            with new_kernel() as kernel:
                warm, _, warm_peak = run_from_top(kernel, lesson)
                checks = check_delays(kernel, lesson)
                redraws = [statistics.median(seconds) for _, seconds in kernel.drive_controls()]
        figures = (f"{figure:,.0f}" for figure in (*cold, warm, warm_peak))
        row(lesson[:2], *figures, f"{max(checks):.2f}", f"{max(redraws):.2f}")
        all_checks += checks
        all_redraws += redraws
    print(f"\nThe median of all {len(all_checks)} checks is {statistics.median(all_checks):.2f} s,")
    print(f"and that of all {len(all_redraws)} live pictures is {statistics.median(all_redraws):.2f} s.")
