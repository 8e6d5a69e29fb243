"""What students get of an assignment."""

import shutil

import nbformat
import pytest

from course_tools.cli import main
from course_tools.handouts.named_files import named_files
from course_tools.outputs import RECORD
from tests.support.classroom import LESSON, SECOND, private_lesson
from tests.support.outside import add, edit, remake

ALWAYS = {"lesson.toml", "checks.py", "helpers.py", "starters.json"}
HERE = '\nfrom pathlib import Path\nHERE = Path(__file__).parent\nDATA = HERE / "data"\n'
KERNEL = "[AutoPyBindCUDA] [CUDAKernel] void one(TensorView<float> y) { y[0] = 1; }"
START = f'title = "HW"\nlessons = ["{LESSON}"]\n'


def written(folder, text):
    (folder / "hw.toml").write_text(text, "utf-8")
    return folder / "hw.toml"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {RECORD}


def in_check(folder, *lines):
    start = "def verify_backward(answer):\n"
    edit(folder / "checks.py", start, start + "".join(f"    {line}\n" for line in lines))


def release(home, *flags, lessons=("exam",)):
    file = written(home, f'title = "HW"\nlessons = {list(lessons)}')
    return main(["release", str(file), "--out", str(home / "out"), *flags])


def shipped(home):
    return files_in(home / "out/lesson-files/exam") - ALWAYS


@pytest.fixture
def exam(tmp_path):
    folder = private_lesson(tmp_path / "exam")
    add(folder, dict.fromkeys(["checks.py", "helpers.py", "hidden_cases.py"], HERE))
    return folder


@pytest.mark.integration
def test_a_release_holds_only_what_the_visible_checks_use(tmp_path, exam, capsys):
    used = ["case_1.txt", "why.txt", "never_run.txt", "small.txt", "large.txt", "told.txt"]
    unused = ["case_hidden.txt", "key.txt", "by_flag.txt", "hidden_cases.pyc", "key.py"]
    add(exam / "data", dict.fromkeys([*used, *unused], "1"))
    add(exam, dict.fromkeys(["answer.py", "notes.md", "lesson.py~", "shapes.py", "secret.py"], ""))
    in_check(
        exam,
        '"""Not data/key.txt."""',
        "from . import shapes",
        "cases(len('1'))",
        "try:",
        "    expect_backward(answer, uniform(3))",
        "except NotImplementedError:",
        "    (DATA / 'WHY.TXT'.lower()).read_text()",
        "except MemoryError:",
        "    print((DATA / 'never_run.txt').read_text(), 'key.txt')",
    )
    edit(exam / "checks.py", "hints=[", "hints=['data/key.txt', ")
    loader = """
def cases(number, hidden=False):
    if hidden:
        (DATA / "by_flag.txt").read_text()
    return (DATA / f"case_{number}.txt").read_text()
"""
    hidden = "from . import secret\nfrom .checks import cases\ncases('hidden', hidden=True)"
    add(exam, {"checks.py": loader, "hidden_cases.py": hidden})
    edit(exam / "helpers.py", '["tangent"]', '["tangent", "DATA"]')
    edit(exam / "helpers.py", "figure, slider", "choice, figure, slider")
    edit(exam / "helpers.py", "draw(at):", "draw(at, size):\n        (DATA / f'{size}.txt').read_text()")
    edit(exam / "helpers.py", "Live(draw,", "Live(draw, size=choice('size', ['small', 'large'], 'small'),")
    edit(exam / "lesson.py", "If you are stuck", "Use told.txt. If you are stuck")
    edit(
        exam / "lesson.py",
        "torch.sigmoid(x)",
        "torch.sigmoid(x) * int((lesson.DATA / 'told.txt').read_text())",
    )
    remake(exam)

    assert release(tmp_path, lessons=[LESSON, "exam"]) == 0
    assert shipped(tmp_path) == {"shapes.py", *(f"data/{name}" for name in used)}
    said, out = capsys.readouterr(), tmp_path / "out"
    assert files_in(out) == {line.strip() for line in said.out.splitlines() if line.startswith("  ")}
    assert "notes.md" in said.err
    for name in files_in(out) - {f"{LESSON}.ipynb"}:
        assert "sigmoid" not in (out / name).read_text("utf-8")


@pytest.mark.integration
def test_a_pattern_brings_no_hidden_data_and_old_files_leave(tmp_path, exam, capsys):
    add(exam / "data", dict.fromkeys(["a.json", "b.json", "hidden.json", "secret_1.json", "key.txt"], "1"))
    in_check(exam, "assert [path.read_text() for path in DATA.glob('*.json')]")
    hidden = "(DATA / 'hidden.json').read_text(), [path.read_text() for path in DATA.glob('secret_*')]"
    add(exam, {"hidden_cases.py": hidden})
    # As release 0.2.0 wrote it, with no record.
    shutil.copytree(exam / "data", tmp_path / "out/lesson-files/exam/data")
    assert release(tmp_path) == 0
    assert shipped(tmp_path) == {"data/a.json", "data/b.json"}
    assert "lesson-files/exam/data/key.txt" in files_in(tmp_path / "out-earlier-1")

    (exam / "data/b.json").unlink()
    add(tmp_path / "out/lesson-files/exam", {"__pycache__/checks.cpython-311.pyc": "", "data/key.txt": "1"})
    assert release(tmp_path) == 0
    assert shipped(tmp_path) == {"data/a.json"} and "data/b.json" in capsys.readouterr().out
    assert files_in(tmp_path / "out-earlier-2") == {"lesson-files/exam/data/key.txt"}


@pytest.mark.integration
def test_slangs_imports_and_a_native_readers_file_are_handed_out(tmp_path, exam):
    slang = {
        "given.slang": "import part;\n// import key;\n",
        "part.slang": "float twice(float x) { return 2 * x; }",
        "key.slang": "",
    }
    add(exam, slang | {"data/native.bin": "1234", "data/other.bin": "1234"})
    in_check(
        exam,
        "from course_lib import slang",
        "slang.loadModule(HERE / 'GIVEN.SLANG'.lower())",
        "torch.from_file(str(DATA / 'native.bin'), size=1)",
    )
    # To tell whose kernel an answer runs, `check` reads every Slang file of the lesson.
    edit(exam / "lesson.toml", "frameworks = []", 'frameworks = ["slang"]')
    edit(exam / "checks.py", "points=2,", 'points=2, framework="slang", from_kernels=(),')
    cell = f'# %% magic_args="mine" language="slang" tags=["setup"]\n# {KERNEL}\n\n# %% tags=["answer"]'
    edit(exam / "lesson.py", '# %% tags=["answer"]', cell)
    launch = "mine.one(y=x.new_zeros(1)).launchRaw(blockSize=(1, 1, 1), gridSize=(1, 1, 1))"
    edit(exam / "lesson.py", "    return y_grad", f"    {launch}\n    return y_grad")
    remake(exam)
    assert release(tmp_path) == 0
    assert shipped(tmp_path) == {"given.slang", "part.slang", "data/native.bin"}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("(HERE.parent / 'shared.txt').read_text()", "shared.txt, which students will not have"),
        ("(HERE / '../SHARED.TXT'.lower()).read_text()", "No such file"),
        (
            "__import__('numpy').loadtxt('{home}/' + 'SHARED.TXT'.lower())",
            "shared.txt, which students will not",
        ),
        ("__import__('sys').path.append('{home}'); import mine", "mine.py, which students will not have"),
        ("open('{home}/exam/' + 'LESSON.TOML'.lower())", "which students will not have"),
        ("(HERE / 'hidden_cases.py').read_text()", "It reads hidden_cases.py, which is not handed out"),
        ("from .hidden_cases import HIDDEN", "needs a file that is never handed out"),
        ("raise ValueError('a broken check')", "a broken check"),
    ],
)
def test_a_handout_that_would_not_work_is_refused(tmp_path, exam, capsys, line, said):
    add(tmp_path, {"shared.txt": "1", "mine.py": ""})
    in_check(exam, line.format(home=tmp_path.as_posix()))
    assert release(tmp_path) == 1
    assert said in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.integration
def test_a_file_that_only_the_solution_reads_is_never_handed_out(tmp_path, exam, capsys):
    add(exam, {"data/key.txt": "1"})
    edit(exam / "helpers.py", '["tangent"]', '["tangent", "DATA"]')
    edit(
        exam / "lesson.py",
        "torch.sigmoid(x)",
        "torch.sigmoid(x) * int((lesson.DATA / 'key.txt').read_text())",
    )
    remake(exam)
    assert release(tmp_path) == 1 and "It reads data/key.txt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "is_named"),
    [
        ("(DATA / 'a.txt').read_text()", True),
        ("open(os.path.join(os.path.dirname(__file__), 'data', 'a.txt'))", True),
        ("load('a')", True),
        ("[load(name=each) for each in ('a', 'b')]", True),
        ("np.load(Path(__file__).resolve().with_name('data') / FILE)", True),
        ("print('data/a.txt', DATA / 'a.txt')", False),
        ("Mistake(f'See {DATA / FILE}')", False),
        ("[path for path in DATA.iterdir() if path != DATA / 'a.txt']", False),
        ("load(answer.name)", False),
        ("open(HERE / 'other' / 'a.txt')", False),
    ],
)
def test_a_file_is_named_only_by_a_path_that_is_used(tmp_path, code, is_named):
    checks = f"""{HERE}
FILE = "a.txt"
def load(name): return (DATA / f"{{name}}.txt").read_text()
def for_hidden_cases(): return load("key")
def verify(answer): {code}
EXERCISES = [verify]
"""
    add(tmp_path, {"checks.py": checks, "data/a.txt": "", "data/key.txt": ""})
    names = {path.name for path in named_files(tmp_path, [])}
    assert names == ({"checks.py", "a.txt"} if is_named else {"checks.py"})


@pytest.mark.integration
def test_an_update_passes_over_the_instructors_own_lesson(tmp_path, exam, capsys):
    assert release(tmp_path) == 0
    notebook = tmp_path / "out/exam.ipynb"
    before = notebook.read_bytes()
    assert main(["update", str(tmp_path / "out")]) == 0
    assert "Skipped exam.ipynb, which is your instructor's own lesson" in capsys.readouterr().out
    assert notebook.read_bytes() == before

    shutil.rmtree(tmp_path / "out/lesson-files")
    assert main(["update", str(tmp_path / "out")]) == 1
    assert "exam, is not in the course" in capsys.readouterr().err


def test_a_lesson_that_was_edited_and_not_built_is_refused(tmp_path, exam, capsys):
    edit(exam / "lesson.py", "ReLU", "ramp")
    assert release(tmp_path) == 1 and "course build" in capsys.readouterr().err
    assert main(["export-nbgrader", str(tmp_path / "out"), "--assignment", str(tmp_path / "hw.toml")]) == 1
    assert "course build" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_second_release_keeps_edits_outside_the_handout(tmp_path, capsys):
    out = tmp_path / "out"
    assert release(tmp_path, lessons=[LESSON, SECOND]) == 0
    edits = {
        "README.md": "Mine",
        f"{LESSON}.ipynb": "\n",
        f".ipynb_checkpoints/{LESSON}-checkpoint.ipynb": "{}",
    }
    add(out, edits | {"syllabus.txt": "Mine"})
    assert release(tmp_path, lessons=[LESSON]) == 0
    assert files_in(out) == {"README.md", f"{LESSON}.ipynb", "syllabus.txt"}
    assert files_in(tmp_path / "out-earlier-1") == edits.keys()
    said = capsys.readouterr()
    assert "out-earlier-1" in said.err and "not from this release: syllabus.txt" in said.out


def test_solutions_never_share_a_folder_with_a_handout(tmp_path, capsys):
    def run(*flags):
        return release(tmp_path, *flags, lessons=[LESSON])

    assert run("--solutions") == 0 and run("--solutions") == 0
    assert run() == 1 and "holds solutions" in capsys.readouterr().err
    solved = shutil.move(tmp_path / "out", tmp_path / "key") / f"{LESSON}.ipynb"
    assert run() == 0 and (tmp_path / "out" / solved.name).read_bytes() != solved.read_bytes()
    assert run("--solutions") == 1 and "holds a handout" in capsys.readouterr().err
    (tmp_path / "out" / RECORD).unlink()
    assert run("--solutions") == 1 and "nothing was written" in capsys.readouterr().err
    shutil.copy(solved, tmp_path / "out/solved.ipynb")
    assert run() == 1 and "solved.ipynb" in capsys.readouterr().err


def test_a_handout_cannot_hold_its_lessons_folder(tmp_path, capsys):
    private_lesson(tmp_path / "out/exam")
    assert release(tmp_path, lessons=["out/exam"]) == 1 and "holds solutions" in capsys.readouterr().err


def test_the_export_renews_only_a_notebook_that_nobody_edited(tmp_path, capsys):
    def export(points):
        file = written(tmp_path, f"{START}[points]\nfewest-passes = {points}")
        assert main(["export-nbgrader", str(tmp_path / "nb"), "--assignment", str(file)]) == 0
        return (tmp_path / f"nb/source/{LESSON}/{LESSON}.ipynb").read_text("utf-8")

    assert '"points": 71' in export(71) and '"points": 72' in export(72)
    add(tmp_path / "nb/source" / LESSON, {f"{LESSON}.ipynb": "\n"})
    assert '"points": 72' in export(73) and "which differs from the lesson's" in capsys.readouterr().out


@pytest.mark.integration
def test_slides_and_the_export_take_the_same_file(tmp_path):
    private_lesson(tmp_path / "exam")
    add(tmp_path / "nb/source/exam/lesson-files/exam", {"data/hidden.json": "from an earlier export"})
    text = 'title = "HW"\nlessons = ["exam"]\n[points]\nsoftplus-backward = 7'
    assert main(["export-nbgrader", str(tmp_path / "nb"), "--assignment", str(written(tmp_path, text))]) == 0
    support = {f"exam/lesson-files/exam/{name}" for name in ALWAYS}
    assert files_in(tmp_path / "nb/source") == {"exam/exam.ipynb", *support}
    cells = nbformat.read(tmp_path / "nb/source/exam/exam.ipynb", 4).cells
    assert sum(cell.metadata.get("nbgrader", {}).get("points", 0) for cell in cells) == 7
    assert main(["slides", str(tmp_path / "decks"), "--assignment", str(written(tmp_path, START))]) == 0
    assert {path.stem for path in (tmp_path / "decks").glob("*.html")} == {"index", LESSON}
