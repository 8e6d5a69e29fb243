"""`course update`, from each release's notebooks and on a lesson that its author rewrites."""

import hashlib
import json
import shutil
from copy import deepcopy

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from course_lib.catalogue.finding import CHECKOUT, all_lessons
from course_lib.notebook.cells import fingerprint, has_tag, read_notebook, short_print, skim_notebook
from course_lib.notebook.digests import RELEASED_CELLS, carried_digests
from course_lib.notebook.saved import read_saved
from course_tools.building.build import drift
from course_tools.building.notebooks import make_notebook
from course_tools.cli import main
from course_tools.slides.command import write_slides
from course_tools.workspace.news import News
from course_tools.workspace.updating import KEPT_FOLDER, outdated, update
from tests.support.course import LESSONS, RELEASES
from tests.support.jupyter import kernel_in
from tests.support.outside import EXERCISE, edit, new_lesson


def without_ids(notebook):
    for number, cell in enumerate(notebook.cells):
        cell.id = str(number)
    return json.dumps(notebook).encode()


def bare(notebook):
    cells = [{"cell_type": cell.cell_type, "source": cell.source} for cell in notebook.cells]
    return json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 0}).encode()


def only_notebook_metadata(notebook):
    return json.dumps(json.loads(bare(notebook)) | {"metadata": notebook.metadata}).encode()


def on_windows(notebook):
    for cell in notebook.cells:
        cell.source = cell.source.replace("\n", "\r\n")
    return json.dumps(notebook, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig")


def mangled(notebook):
    notebook.metadata = {"course": None}
    for cell in notebook.cells:
        cell.metadata = {"tags": 3, "nbgrader": "text"}
    return json.dumps(notebook).encode()


def plainly(notebook):
    return nbformat.writes(notebook).encode()


def sources(notebook):
    return [cell.source.replace("\r\n", "\n") for cell in notebook.cells]


def updated(path, data, lessons):
    """Also sees that the old file is kept, the new one is valid, and a second run changes nothing."""
    path.write_bytes(data)
    assert update(lessons, path.parent)
    if path.read_bytes() != data:
        assert data in [kept.read_bytes() for kept in (path.parent / KEPT_FOLDER).iterdir()]
        nbformat.validate(json.loads(path.read_bytes()))
    files = {each: each.read_bytes() for each in path.parent.rglob("*.ipynb")}
    assert update(lessons, path.parent) and not outdated(lessons, path.parent)
    assert files == {each: each.read_bytes() for each in path.parent.rglob("*.ipynb")}
    return nbformat.v4.to_notebook_json(read_saved(path.read_text("utf-8-sig")))


def test_the_table_of_released_cells_is_frozen():
    text = json.dumps(json.loads(RELEASED_CELLS.read_bytes()), sort_keys=True)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "19ab3b6103045184", (
        "Notebooks carry their own digests."
    )


@pytest.mark.parametrize("save", [plainly, bare])
@pytest.mark.parametrize(
    "path", sorted(RELEASES.glob("*/*.ipynb")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_notebook_becomes_todays(path, save, tmp_path):
    lesson, notebook = LESSONS[path.stem], nbformat.read(path, 4)
    if save is bare and "digests" in notebook.metadata.course:  # No table lists this release's cells.
        save = only_notebook_metadata
    solved = updated(tmp_path / path.name, save(notebook), [lesson])
    assert sources(solved) == sources(read_notebook(lesson, solved=True))

    # Without its explanations it is the copy of a learner who has answered everything.
    notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, "solution-only")]
    del notebook.cells[-1]  # Or, where the release is today's, an update that did nothing would pass.
    answers = {cell.id: cell.source for cell in notebook.cells if has_tag(cell, "answer")}
    result = updated(tmp_path / path.name, save(notebook), [lesson])
    assert sources(result) == [
        answers.get(cell.id, cell.source) for cell in read_notebook(lesson, False).cells
    ]


def source_of(*cells):
    return "\n\n".join(f"# %% {head}\n{body}" for head, body in cells)


def answer(starter):
    body = f"def backward(x):\n    # BEGIN SOLUTION\n    return x\n    # STARTER\n    #| {starter}\n    # END SOLUTION"
    return f'tags=["answer"] exercise="{EXERCISE}"', body


PROSE, DEMO = "[markdown]", 'tags=["demo"]'
SETUP = ('tags=["setup"]', 'lesson = course_lib.lesson("quiz")')


@pytest.fixture
def rewritten(tmp_path, monkeypatch):
    """An outside lesson's first notebook, and its folder once the author has rewritten it."""
    folder = new_lesson(tmp_path / "quiz")
    monkeypatch.setenv("COURSE_PATH", str(folder))
    checked = all_lessons().find("quiz").exercises[EXERCISE].answer
    check = (f'tags=["check"] exercise="{EXERCISE}"', f'check("{EXERCISE}", {checked})')

    def build(*cells):
        (folder / "lesson.py").write_text(source_of(*cells).replace("def backward", f"def {checked}"))
        lesson = all_lessons().find("quiz")
        for solved in (True, False):
            lesson.notebook(solved).parent.mkdir(exist_ok=True)
            nbformat.write(make_notebook(lesson, solved), lesson.notebook(solved))
        return lesson

    first = build(
        (PROSE, "# Old opening"), SETUP, (DEMO, "moved = 1"), (DEMO, "size = 2 * 3 + 4 * 5"), (DEMO, "same = 3"),
        (PROSE, "# Old task"), answer("..."), check,
    )  # fmt: skip
    old = read_notebook(first, solved=False)
    lesson = build(
        (PROSE, "# New opening"), SETUP, (DEMO, "same = 3"), (DEMO, "size = 2 * 3 + 4 * 6"),
        (PROSE, "# New task"), answer("pass"), check, (DEMO, "moved = 1"),
    )  # fmt: skip
    (tmp_path / "work").mkdir()
    return old, lesson, tmp_path / "work" / "my copy é.ipynb"


@pytest.mark.parametrize("save", [plainly, without_ids, on_windows, only_notebook_metadata])
def test_an_untouched_copy_becomes_the_new_lesson(rewritten, save):
    old, lesson, path = rewritten
    path.write_bytes(data := save(old))
    assert outdated([lesson], path.parent) == {path: News.NEWER}
    result = updated(path, data, [lesson])
    assert sources(result) == sources(read_notebook(lesson, solved=False))
    assert result.metadata.course == read_notebook(lesson, solved=False).metadata.course


@pytest.mark.parametrize("save", [plainly, without_ids, on_windows, mangled])
def test_a_copy_with_no_digests_is_known_by_its_ids_and_earlier_starters(rewritten, save):
    old, lesson, path = rewritten
    del old.metadata.course["digests"]
    earlier = f'earlier_starters = ["{EXERCISE}:{fingerprint(old.cells[6].source)}"]\ntitle ='
    edit(lesson.path / "lesson.toml", "title =", earlier)
    lesson = all_lessons().find("quiz")
    assert sources(updated(path, save(old), [lesson])) == sources(read_notebook(lesson, solved=False))


def test_a_folder_that_was_built_with_no_digests_has_not_drifted(rewritten):
    _, lesson, _ = rewritten
    notebook = read_notebook(lesson, solved=False)
    notebook.metadata.course.digests.given = "00000000"
    nbformat.write(notebook, lesson.notebook(solved=False))
    assert drift(lesson) == [lesson.notebook(solved=False)]
    del notebook.metadata.course["digests"]
    nbformat.write(notebook, lesson.notebook(solved=False))
    assert drift(lesson) == []


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_of_the_courses_notebooks_carries_its_digests(lesson):
    for solved in (False, True):
        notebook = skim_notebook(LESSONS[lesson], solved)
        digests = carried_digests(notebook, lesson)
        listed = f"{digests.given} {digests.explanations} {digests.solutions}".split()
        listed += [digest[:8] for digest in digests.starters]
        assert set(listed) == set(map(short_print, notebook.cells))


def test_digests_alone_tell_an_edit_from_a_given_cell(rewritten):
    old, lesson, path = rewritten
    old.cells[5].source += ", with my remark"
    old.cells[6].source = old.cells[6].source.replace("...", "return 1")
    found = sources(updated(path, only_notebook_metadata(old), [lesson]))
    todays = sources(read_notebook(lesson, solved=False))
    assert set(found) - set(todays) == {old.cells[5].source, old.cells[6].source}
    assert set(todays) - set(found) == {todays[5]}  # the starter


@pytest.mark.parametrize(
    "spoil",
    [
        lambda course: course.update(digests=3),
        lambda course: course.update(lesson="exam"),
        lambda course: course.digests.update(format_version=2),
        lambda course: course.digests.update(given=None),
        lambda course: course.digests.update(starters=["text"]),
    ],
)
def test_digests_that_cannot_be_used_cost_no_cell(rewritten, spoil):
    old, lesson, path = rewritten
    spoil(old.metadata.course)
    found = sources(updated(path, only_notebook_metadata(old), [lesson]))
    assert set(sources(old)) <= set(found) and "New task" in found


@pytest.mark.integration
def test_check_knows_a_copys_own_starter_but_not_while_grading(rewritten):
    old, _, path = rewritten
    path.with_name("quiz.ipynb").write_bytes(plainly(old))
    setup, starter, check = (old.cells[place].source for place in (1, 6, 7))
    with kernel_in(path.parent) as kernel:
        kernel.run(
            "import os, course_lib; from course_lib import check; from course_lib.checking import session"
        )
        # Grading's kernels have the record off.
        for progress, status in [("off", "not right yet"), ("on", "not attempted yet")]:
            kernel.run(f"os.environ['COURSE_PROGRESS'] = {progress!r}; session.current = session.Session()")
            kernel.run(setup)
            kernel.run(starter)
            assert status in kernel.run(check)


@pytest.mark.parametrize("save", [plainly, without_ids, on_windows])
def test_work_is_carried_to_where_it_belongs(rewritten, save):
    old, lesson, path = rewritten
    opening, setup, moved, size, same, task, mine, check = old.cells
    size.source += " + 1"
    same.source = "same = 33"
    mine.source = mine.source.replace("...", "return helper(x)")
    check.outputs = [nbformat.v4.new_output("stream", text="as it was")]
    second_try = deepcopy(mine) | {"id": "pasted", "source": mine.source + " + 0"}
    old.cells = [
        new_markdown_cell("My title"), opening, setup, moved, new_code_cell("def helper(x): return x"), size, same,
        task, new_code_cell("import math"), mine, nbformat.from_dict(second_try), check, new_markdown_cell("My note"),
    ]  # fmt: skip
    result = updated(path, save(old), [lesson])
    found = sources(result)
    assert found.pop(found.index("size = 2 * 3 + 4 * 5 + 1") - 1).startswith("*You edited the next cell")
    theirs = mine.source.replace("\r\n", "\n")
    assert found == [
        "My title", "New opening", SETUP[1], "same = 33", "size = 2 * 3 + 4 * 5 + 1", "size = 2 * 3 + 4 * 6",
        "New task", "def helper(x): return x", "import math", theirs, f"{theirs} + 0", check.source, "My note",
        "moved = 1",
    ]  # fmt: skip
    assert result.cells[-3].outputs == check.outputs


def test_nothing_of_an_outside_lesson_is_dropped_when_no_id_says_whose_it_is(rewritten):
    old, lesson, path = rewritten
    old.metadata = {}
    old.cells[6].source = old.cells[6].source.replace("...", "return 1")
    found = sources(updated(path, bare(old), [lesson]))
    assert set(sources(old)) <= set(found) and "New task" in found


def test_what_cannot_be_updated_is_left_alone_and_costs_no_other(rewritten, capsys):
    old, lesson, path = rewritten
    data = plainly(old)
    scratch = nbformat.v4.new_notebook(cells=[new_code_cell(SETUP[1]), new_code_cell(old.cells[-1].source)])
    others = {
        "cut short": (data[:300], "damaged"),
        "empty": (b"", "is empty"),
        "list": (b"[1]", "not a Jupyter notebook"),
        "odd cells": (b'{"cells": [3]}', None),
        "newer": (data.replace(b'"format_version": 1', b'"format_version": 2'), "newer release"),
        "stranger": (data.replace(b"quiz", b"exam"), "exam, is not in the course"),
        "scratch": (plainly(scratch), None),
    }
    for name, (text, _) in others.items():
        path.with_name(f"{name}.ipynb").write_bytes(text)
    path.write_bytes(data)
    assert main(["update", str(path.parent)]) == 1
    errors = capsys.readouterr().err.splitlines()
    for name, (text, says) in others.items():
        assert path.with_name(f"{name}.ipynb").read_bytes() == text
        assert [says in line for line in errors if f"Left {name}.ipynb" in line] == ([True] if says else [])
    assert b"New task" in path.read_bytes()


def test_no_kept_file_is_overwritten_and_none_is_replaced_unkept(rewritten):
    old, lesson, path = rewritten
    kept = path.parent / KEPT_FOLDER
    kept.write_text("in the way")
    path.write_bytes(data := plainly(old))
    assert not update([lesson], path.parent) and path.read_bytes() == data
    kept.unlink()
    versions = [data, data + b"\n"]
    for version in versions:
        updated(path, version, [lesson])
    assert sorted(each.read_bytes() for each in kept.iterdir()) == versions


@pytest.mark.slow
def test_todays_copies_and_decks_are_not_called_outdated(tmp_path):
    lesson = LESSONS["00_start_here"]
    write_slides([lesson], tmp_path)
    shutil.copy(lesson.notebook(solved=True), tmp_path / "solved.ipynb")
    mine = read_notebook(lesson, solved=False)
    mine.cells[0].source += " My remark."
    other = next(
        cell for cell in read_notebook(LESSONS["03_adjoint_launches"], False).cells if has_tag(cell, "demo")
    )
    mine.cells.append(nbformat.from_dict(other | {"id": "pasted"}))
    updated(tmp_path / "mine.ipynb", plainly(mine), [lesson])
    assert not (tmp_path / KEPT_FOLDER).exists()
    del mine.cells[3]
    (tmp_path / "mine.ipynb").write_bytes(plainly(mine))
    assert outdated([lesson], tmp_path) == {tmp_path / "mine.ipynb": News.LACKING}


def test_the_generated_notebooks_are_refused(capsys):
    assert main(["update", str(CHECKOUT / "lessons")]) == 1
    assert "Work in another folder" in capsys.readouterr().err
