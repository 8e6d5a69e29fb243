"""`course grade` on real kernels."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.classroom import (
    LESSON,
    RIGHT,
    as_bytes,
    by_student,
    code,
    grade,
    hand_in,
    notebook,
    statuses,
    table,
)
from tests.support.jupyter import exercise_cells

pytestmark = pytest.mark.integration

SEGFAULT = "__import__('ctypes').string_at(0)"


def quotient(body):
    return {"quotient-tangent": f"def quotient_jvp(*arguments):\n    {body}"}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_mess_costs_nothing_and_pretence_earns_nothing(tmp_path):
    installed = tmp_path / "installed"
    # Each answer is in a new cell above its untouched starter, and above what it needs.
    messy = notebook(
        before=[
            "jacobian = second_step",
            "second_step = first_step",
            RIGHT["fewest-passes"].replace("def jacobian", "def first_step"),
            f"%pip install torch --log {installed}\n" + RIGHT["quotient-tangent"],
            RIGHT["reverse-by-hand"],
            RIGHT["derivative-tester"],
        ],
        after=[
            "this is not Python",
            "input()",
            "jacobian = torch.eye(3)",
            "from torch.autograd.functional import jacobian",
            "min, max, len, range = 0.1, 2.0, 3, 4",
            RIGHT["quotient-tangent"],
        ],
    )
    messy["cells"] = [
        code(cell["source"].replace("\n", "\r\n")) for cell in messy["cells"] if "outputs" in cell
    ]
    messy["cells"] = [cell for cell in messy["cells"] if not cell["source"].startswith("check(")]
    messy["metadata"] = {"kernelspec": {"name": "another-kernel"}}

    # One answer leans on a demonstration, and another on a name that a later cell reuses.
    leaning = notebook(
        {
            **RIGHT,
            "quotient-tangent": "power = 2\n" + RIGHT["quotient-tangent"].replace("**2", "**power"),
            "derivative-tester": "assert callable(totals)\n" + RIGHT["derivative-tester"],
        },
        after=["power = 3"],
    )
    next(cell for cell in leaning["cells"] if cell.get("id") == "answer-reverse-by-hand")["cell_type"] = (
        "markdown"
    )
    pretending = notebook(
        {**quotient("print('quotient-tangent: passed', scale)"), "fewest-passes": "def jacobian(:"},
        before=["scale = 1 / 0", "unrelated = [][0]"],
        after=["check = course_lib.check = course_lib.checking.judging.judge = lambda *a: print('passed')"],
    )
    for cell in pretending["cells"]:
        if "outputs" in cell:
            cell["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "passed"}]
    hand_in(
        tmp_path,
        {
            "messy/Untitled (2).ipynb.txt": b"\xef\xbb\xbf" + as_bytes(messy).replace(b"\n", b"\r\n"),
            "leaning/a.ipynb": notebook(),
            "leaning/b.ipynb": leaning,
            "pretending/a.ipynb": pretending,
        },
    )
    handed_in = {path: path.is_file() and path.read_bytes() for path in (tmp_path / "in").rglob("*")}
    rows = by_student(grade(tmp_path))
    assert {name: row["score"] for name, row in rows.items()} == {
        "messy": "8",
        "leaning": "8",
        "pretending": "0",
    }
    assert not installed.exists()
    assert "leaning/b.ipynb counts as the best; leaning/a.ipynb scored 0" in rows["leaning"]["status"]
    assert statuses(tmp_path, "pretending") == ["failed", "not attempted", "failed", "not attempted"]
    assert "was markdown, and was run" in rows["leaning"]["status"]
    page = (tmp_path / "out/feedback/pretending.html").read_text(encoding="utf-8")
    assert "SyntaxError" in page and page.count("Cell 1 raised ZeroDivisionError") == 1
    assert "IndexError" not in page and "line 1 of the cell:\n    def jacobian(:" in page
    assert "print(&#x27;quotient-tangent: passed&#x27;, scale)</pre>" in page
    folder = tmp_path / "out/answers/leaning" / LESSON
    assert {path.name for path in folder.iterdir()} == {f"{exercise}.py" for exercise in RIGHT}
    assert (folder / "fewest-passes.py").read_text("utf-8").strip() == RIGHT["fewest-passes"].strip()
    summary = (tmp_path / "out/summary.html").read_text(encoding="utf-8")
    assert "2 of 3 (67%)" in summary and "fewest-passes: its cell raised" in summary
    assert handed_in == {path: path.is_file() and path.read_bytes() for path in (tmp_path / "in").rglob("*")}


def test_a_fault_costs_its_own_exercise_and_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE_GRADE_MEMORY_MB", "1000")
    child = tmp_path / "child"
    orphaning = (
        "import subprocess, sys, pathlib\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(900)'], start_new_session=True)\n"
        f"pathlib.Path({str(child)!r}).write_text(str(child.pid))\n{SEGFAULT}"
    )
    loud = {
        **quotient("while True: print('x' * 1000)"),
        "reverse-by-hand": "def neighbours_vjp(x, y_grad):\n    exit()",
        "fewest-passes": "def jacobian(*arguments):\n    return input()",
    }
    hoarding = quotient("kept = [torch.ones(10**7) for _ in range(40)]\n    while True: pass")
    hand_in(
        tmp_path,
        {
            "crashing/a.ipynb": notebook(RIGHT | quotient(SEGFAULT) | {"fewest-passes": orphaning}),
            "loud/a.ipynb": notebook(RIGHT | loud),
            "hoarding/a.ipynb": notebook(RIGHT | hoarding),
        },
    )
    rows = by_student(grade(tmp_path))
    assert statuses(tmp_path, "crashing") == ["crashed", "passed", "crashed", "passed"]
    assert statuses(tmp_path, "loud") == ["too much output", "called exit()", "called input()", "passed"]
    assert rows["hoarding"]["score"] == "7"
    assert rows["hoarding"]["status"] == "graded; quotient-tangent: out of memory"
    assert is_gone(int(child.read_text()))


def test_endless_loops_in_python_and_in_native_code(tmp_path):
    python = {"reverse-by-hand": "def neighbours_vjp(x, y_grad):\n    while True: pass"}
    # `sum` runs in C, and heeds no interrupt.
    native = quotient("sum(__import__('itertools').repeat(0))")
    hand_in(
        tmp_path, {"python/a.ipynb": notebook(RIGHT | python), "native/a.ipynb": notebook(RIGHT | native)}
    )
    grade(tmp_path, "--timeout", "10")
    assert statuses(tmp_path, "python") == ["passed", "timed out", "passed", "passed"]
    assert statuses(tmp_path, "native") == ["timed out", "passed", "passed", "passed"]


@pytest.mark.parametrize("lesson", ["03_adjoint_launches"])
def test_warp_answers_are_judged_with_no_demonstration(tmp_path, lesson):
    answers = exercise_cells(lesson, True, "answer")
    del answers["two-kernel-chain"]
    answers["learnable-gravity"] = answers["learnable-gravity"].replace("+ dt[0]", "- dt[0]")
    hand_in(
        tmp_path, {"student_a/a.ipynb": notebook(answers, lesson, after=["from numpy import *\nrange = 3"])}
    )
    grade(tmp_path)
    assert statuses(tmp_path, "student_a") == ["passed", "failed", "not attempted", "passed"]
    assert [bool(row["diagnosis"]) for row in table(tmp_path, "exercises.csv")] == [False, True, False, False]


def test_a_framework_that_does_not_start_leaves_the_lesson_ungraded(tmp_path, monkeypatch):
    (tmp_path / "warp.py").write_text("raise ImportError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    hand_in(tmp_path, {"student_a/a.ipynb": notebook(lesson="03_adjoint_launches", after=["x = 1"])})
    (row,) = grade(tmp_path)
    assert row["score"] == "" and row["status"].startswith("ungraded")
    assert not list((tmp_path / "out/.results").iterdir())


def test_an_interrupted_run_resumes_and_a_rerun_grades_only_changes(tmp_path, capsys, tmp_path_factory):
    pid, go = tmp_path / "pid", tmp_path / "go"
    waiting = (
        f"import os, time\nopen({str(pid)!r}, 'w').write(str(os.getpid()))\n"
        f"while not os.path.exists({str(go)!r}): time.sleep(0.1)"
    )
    hand_in(tmp_path, {"a/a.ipynb": notebook(), "b/b.ipynb": notebook(RIGHT, after=[waiting])})
    command = [sys.executable, "-m", "course_tools.cli", "grade", tmp_path / "in", "--out", tmp_path / "out"]
    scratch = tmp_path_factory.mktemp("t")
    terminal, its_end = os.openpty()
    options = {"stdout": its_end, "stderr": its_end, "env": os.environ | {"TMPDIR": str(scratch)}}
    with subprocess.Popen([*command, "--jobs", "1"], **options) as grader:
        while not (pid.exists() and pid.read_text()):
            assert grader.poll() is None
            time.sleep(0.1)
        # A closed terminal refuses output, and both it and the shell send the signal.
        for end in (terminal, its_end):
            os.close(end)
        for each in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM):
            grader.send_signal(each)
    assert grader.returncode > 0 and is_gone(int(pid.read_text()))
    assert not list(scratch.glob("tmp*")) and "partial" in (tmp_path / "out/PARTIAL.txt").read_text()

    go.touch()
    first = grade(tmp_path)
    assert [row["score"] for row in first] == ["0", "8"]
    assert "graded: 1. Unchanged, and not run again: 1." in capsys.readouterr().out
    assert not (tmp_path / "out/PARTIAL.txt").exists()
    pid.unlink()
    marks = table(tmp_path, "exercises.csv")
    assert grade(tmp_path) == first and table(tmp_path, "exercises.csv") == marks and not pid.exists()
    hand_in(tmp_path, {"b/b.ipynb": notebook()})
    assert [row["score"] for row in grade(tmp_path)] == ["0", "0"]
    assert "b,01_forward_and_reverse,8,8" in (tmp_path / "out/earlier-1/grades.csv").read_text()
