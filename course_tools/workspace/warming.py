"""`course doctor --warm`: run each lesson once, so that its given kernels are in the compilers' caches."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil  # type: ignore[import-untyped, unused-ignore]
from tqdm import tqdm

from course_lib import frameworks
from course_lib.catalogue.folders import LessonError, LessonFolder
from course_lib.notebook.cells import read_notebook

from ..execution import execute
from ..waiting import result_of

_BYTES_PER_KERNEL = 2**30


def warm(lessons: Sequence[LessonFolder]) -> bool:
    runnable = []
    for lesson in lessons:
        if lesson.frameworks and all(map(frameworks.problem, lesson.frameworks)):
            print(f"Skipped {lesson.name}, whose framework is missing.")
        else:
            runnable.append(lesson)
    all_ran = True
    stop = threading.Event()
    pool = ThreadPoolExecutor(_kernels_at_once())
    try:
        runs = [pool.submit(_failure_of, lesson, stop) for lesson in runnable]
        for run in tqdm(runs, unit="lesson"):
            if failure := result_of(run):
                tqdm.write(failure)
                all_ran = False
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return all_ran


def _kernels_at_once() -> int:
    cores = os.cpu_count() or 1
    fit_in_memory = psutil.virtual_memory().available // _BYTES_PER_KERNEL
    return max(1, min(cores, fit_in_memory))


def _failure_of(lesson: LessonFolder, stop: threading.Event) -> str | None:
    try:
        execute(read_notebook(lesson, solved=False), lesson, stop=stop)
    except LessonError as error:
        return str(error)
    return None
