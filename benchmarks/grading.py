"""Time and peak memory of `course grade` by class size, and of `nbgrader autograde` on the first size.

nbgrader grades one notebook at a time, so it is also run as one process for each core, on separate copies.
"""

import contextlib
import csv
import os
import shutil
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import nbformat
import psutil

from course_tools.grading.batch import usable_cores
from course_tools.handouts.nbgrader_export import export
from tests.support.course import LESSONS, released
from tests.support.jupyter import exercise_cells

from .measuring import heading, row

LESSON, SIZES = "04_autograd_functions", (10, 100)
# Nobody attempts, so this is the cost that could grow faster than the class. Set 1 to run every kernel too.
SCALING_LESSON, SCALING_SIZES, ATTEMPTING = "01_forward_and_reverse", (30, 300), 1000
NBGRADER = [sys.executable, "-m", "nbgrader"]


def hand_in(handed_out: Path, folder: Path, students: range) -> None:
    """Every third student leaves one exercise. No two notebooks are alike, so no result is reused."""
    lesson = handed_out.stem
    right = exercise_cells(lesson, True, "answer")
    for student in students:
        notebook = nbformat.read(handed_out, as_version=4)
        answers = [cell for cell in notebook.cells if "answer" in cell.metadata.get("tags", ())]
        for cell in answers[: -1 if student % 3 == 1 else None]:
            cell.source = f"{right[cell.metadata.course.exercise]}\n" + " " * student
        home = folder / "submitted" / f"student_{student:03}" / lesson
        home.mkdir(parents=True)
        nbformat.write(notebook, home / handed_out.name)


def measure(command: list[str], folders: list[Path]) -> tuple[float, float, float]:
    """Seconds, and peak resident MB of the graders alone and with their kernels. One process a folder."""
    start, own_peak, whole_peak = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile() as log:
        graders = [psutil.Popen(command, cwd=folder, stdout=log, stderr=log) for folder in folders]
        while running := [grader for grader in graders if grader.poll() is None]:
            with contextlib.suppress(psutil.Error):
                own = sum(grader.memory_info().rss for grader in running)
                kernels = sum(k.memory_info().rss for g in running for k in g.children(recursive=True))
                own_peak, whole_peak = max(own_peak, own), max(whole_peak, own + kernels)
            time.sleep(0.2)
        if any(grader.returncode for grader in graders):
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
    return time.perf_counter() - start, own_peak / 1e6, whole_peak / 1e6


def points(table: Path) -> float:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return sum(float(row["score"]) for row in csv.DictReader(file))


def ours(folder: Path, lesson: str, size: int, jobs: int) -> tuple[float, ...]:
    hand_in(released(lesson, solved=False), folder, range(size))
    command = [
        sys.executable,
        "-m",
        "course_tools.cli",
        "grade",
        "submitted",
        "--out",
        "out",
        f"--jobs={jobs}",
    ]
    return *measure(command, [folder]), points(folder / "out" / "grades.csv")


def scaling(folder: Path, size: int, jobs: int, attempting: int) -> tuple[float, ...]:
    """CPU seconds too. One in `attempting` answers; the rest add notes, which differ but start no kernel."""
    right, roster = exercise_cells(SCALING_LESSON, True, "answer"), ["Student,ID,Section"]
    folder.mkdir()
    with zipfile.ZipFile(folder / "class.zip", "w") as archive:
        for student in range(1, size + 1):
            notebook = nbformat.read(released(SCALING_LESSON, solved=False), as_version=4)
            for cell in notebook.cells:
                if "answer" in cell.metadata.get("tags", ()) and student % attempting == 0:
                    cell.source = f"{right[cell.metadata.course.exercise]}\n# {student}"
            for place, count in enumerate(divmod(student, 20)):
                notebook.cells[-10 * place : -10 * place] = [
                    nbformat.v4.new_markdown_cell("A note.") for _ in range(count)
                ]
            archive.writestr(
                f"student{student}_{student}_{9000 + student}_a.ipynb", nbformat.writes(notebook)
            )
            roster.append(f"Student {student},{student},Lab")
    (folder / "roster.csv").write_text("\n".join(roster))
    command = [
        sys.executable,
        "-m",
        "course_tools.cli",
        "grade",
        "class.zip",
        "--out=out",
        "--roster=roster.csv",
    ]
    before = os.times()
    figures = measure([*command, f"--jobs={jobs}"], [folder])
    cpu = (
        os.times().children_user + os.times().children_system - before.children_user - before.children_system
    )
    assert len(list((folder / "out" / ".results").iterdir())) == size
    return *figures, cpu


def theirs(folder: Path, course: Path, lesson: str, size: int, jobs: int) -> tuple[float, ...]:
    copies = [folder / str(job) for job in range(min(jobs, size))]
    for job, copy in enumerate(copies):
        shutil.copytree(course, copy)
        hand_in(course / "release" / lesson / f"{lesson}.ipynb", copy, range(job, size, jobs))
    measured = measure([*NBGRADER, "autograde", lesson], copies)
    measure([*NBGRADER, "export"], copies)
    return *measured, sum(points(copy / "grades.csv") for copy in copies)


def show(name: str, size: int, figures: tuple[float, ...]) -> None:
    seconds, own, whole, total = figures
    row(name, size, f"{seconds:.0f}", f"{seconds / size:.2f}", f"{own:,.0f}", f"{whole:,.0f}", f"{total:.0f}")


def run(device: str) -> None:
    os.environ["COURSE_DEVICE"] = "cpu"  # where grading always runs
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    jobs = usable_cores()
    with tempfile.TemporaryDirectory() as scratch:
        root, course = Path(scratch), Path(scratch) / "course"
        with contextlib.redirect_stdout(None):
            export(list(LESSONS.values()), course)
        measure([*NBGRADER, "generate_assignment", LESSON], [course])
        # Untimed, so that both graders find the demonstrations' and the answers' kernels compiled.
        theirs(root / "warm", course, LESSON, 1, 1)
        ours(root / "warm-ours", LESSON, 1, 1)
        heading("Grader", "Submissions", "Seconds", "Seconds each", "Peak MB", "With kernels", "Points")
        for size in SIZES:
            show("`course grade`", size, ours(root / f"ours{size}", LESSON, size, jobs))
        for processes in sorted({1, jobs}):
            figures = theirs(root / f"theirs{processes}", course, LESSON, SIZES[0], processes)
            show(f"`nbgrader autograde`, {processes} at a time", SIZES[0], figures)
        heading("Submissions", "Seconds", "Peak MB", "With kernels", "CPU seconds")
        for size in SCALING_SIZES:
            row(size, *(f"{each:,.0f}" for each in scaling(root / f"scaling{size}", size, jobs, ATTEMPTING)))
