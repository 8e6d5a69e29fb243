"""What students get of an assignment."""

import nbformat

from course_lib.cli import main
from tests.grading.classroom import LESSON, private_lesson

START = f'title = "HW"\nlessons = ["{LESSON}"]\n'


def written(folder, text):
    (folder / "hw.toml").write_text(text, "utf-8")
    return folder / "hw.toml"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_release_holds_only_what_the_visible_checks_use(tmp_path, capsys):
    folder = private_lesson(tmp_path / "exam")
    used = {"shapes.py": 'NAME = f"data/case_{1}.txt"', "data/case_1.txt": "1"}
    unused = ["answer.py", "notes.md", "secret.txt", "lesson.py~", "data/hidden_cases.pyc", "data/key.py"]
    for name, text in (used | dict.fromkeys(unused, "")).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for name, line in [("checks.py", "from . import shapes"), ("hidden_cases.py", "NAME = 'secret.txt'")]:
        (folder / name).write_text(f"{(folder / name).read_text()}\n{line}\n")
    file = str(written(tmp_path, f'title = "HW"\nlessons = ["{LESSON}", "exam"]'))
    release = ["release", file, "--out", str(tmp_path / "out")]
    assert main(release) == 0 and main(release) == 0
    support = {f"lesson-files/exam/{name}" for name in ("lesson.toml", "checks.py", "helpers.py", *used)}
    assert files_in(tmp_path / "out") == {"README.md", f"{LESSON}.ipynb", "exam.ipynb", *support}
    assert not any(
        "sigmoid" in (tmp_path / "out" / name).read_text("utf-8") for name in [*support, "exam.ipynb"]
    )
    assert "notes.md" in capsys.readouterr().err

    assert main([*release, "--solutions"]) == 1 and "nothing was written" in capsys.readouterr().err
    assert main(["release", file, "--out", str(tmp_path / "key"), "--solutions"]) == 0
    assert "sigmoid" in (tmp_path / "key/exam.ipynb").read_text("utf-8")
    assert (
        main(["release", file, "--out", str(tmp_path)]) == 1 and "holds solutions" in capsys.readouterr().err
    )
    (folder / "helpers.py").write_text("def later():\n    from .hidden_cases import HIDDEN")
    assert main(release) == 1 and "helpers.py, line 2" in capsys.readouterr().err


def test_slides_and_the_export_take_the_same_file(tmp_path):
    private_lesson(tmp_path / "exam")
    text = 'title = "HW"\nlessons = ["exam"]\n[points]\nsoftplus-backward = 7'
    assert main(["export-nbgrader", str(tmp_path / "nb"), "--assignment", str(written(tmp_path, text))]) == 0
    support = {f"exam/lesson-files/exam/{name}" for name in ("lesson.toml", "checks.py", "helpers.py")}
    assert files_in(tmp_path / "nb/source") == {"exam/exam.ipynb", *support}
    cells = nbformat.read(tmp_path / "nb/source/exam/exam.ipynb", 4).cells
    assert sum(cell.metadata.get("nbgrader", {}).get("points", 0) for cell in cells) == 7
    assert main(["slides", str(tmp_path / "decks"), "--assignment", str(written(tmp_path, START))]) == 0
    assert {path.stem for path in (tmp_path / "decks").glob("*.html")} == {"index", LESSON}
