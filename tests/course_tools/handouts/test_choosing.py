"""Which of a lesson's files students get, given what a run of it read."""

import pytest

from course_lib.catalogue.folders import LessonFolder
from course_tools.handouts.choosing import Choice
from course_tools.handouts.file_watch import FileUse
from course_tools.handouts.private_files import folder_contents, is_private
from tests.support.outside import add, edit, new_lesson, remake

DATA = '\nfrom pathlib import Path\nDATA = Path(__file__).parent / "data"\n'


@pytest.fixture
def exam(tmp_path):
    folder = new_lesson(tmp_path / "exam")
    add(folder, dict.fromkeys(["checks.py", "helpers.py", "hidden_cases.py"], DATA))
    return folder


def needed(folder, **use):
    add(folder, {name: "" for kind in ("read", "read_by_hidden") for name in use.get(kind, ())})
    remake(folder)
    return Choice(LessonFolder.read(folder, folder)).needed(FileUse(**use)) - {"checks.py", "helpers.py"}


def test_visible_data_stays_when_the_hidden_data_has_the_same_names(exam):
    add(exam, {"hidden_cases.py": "load('hidden/x.npy'), load('hidden')['y']"})
    visible, hidden = {"visible/x.npy", "visible/y.npy"}, {"hidden/x.npy", "hidden/y.npy"}
    assert needed(exam, read=visible, listed={"visible"}, read_by_hidden=hidden) == visible


def test_of_a_folder_that_was_loaded_whole_only_the_hidden_cases_own_part_is_held_back(exam):
    add(
        exam,
        {
            "checks.py": "def size(arrays): return arrays['x']",
            "hidden_cases.py": "ARRAYS['x'] * ARRAYS['large']",
        },
    )
    read = {"data/x.npy", "data/w.npy", "data/large.npy"}
    assert needed(exam, read=read, listed={"data"}) == {"data/x.npy", "data/w.npy"}


def test_hidden_cases_may_repeat_all_that_one_search_finds(exam):
    cases, pictures = {"data/cases/1.npy", "data/cases/2.npy"}, {"data/pictures/1.png"}
    use = {"read": cases | pictures, "listed": {"data/cases", "data/pictures"}, "read_by_hidden": cases}
    assert needed(exam, **use) == cases | pictures


@pytest.mark.parametrize(
    ("hidden_code", "read_by_hidden"), [("", {"data/large/1.npy"}), ("CASES['large']", set())]
)
def test_a_search_through_subfolders_brings_no_folder_of_the_hidden_cases(exam, hidden_code, read_by_hidden):
    add(exam, {"hidden_cases.py": hidden_code})
    read, listed = {"data/small/1.npy", "data/large/1.npy"}, {"data", "data/small", "data/large"}
    assert needed(exam, read=read, listed=listed, read_by_hidden=read_by_hidden) == {"data/small/1.npy"}


def test_data_that_the_checks_load_only_for_the_hidden_cases_is_held_back(exam):
    checks = """
def load(name): return (DATA / name).read_text()
SMALL = load("small.json")
LARGE = load("large.json")
print(SMALL)
"""
    add(exam, {"checks.py": checks, "hidden_cases.py": "from .checks import LARGE, SMALL\nLARGE + SMALL"})
    assert needed(exam, read={"data/small.json", "data/large.json"}) == {"data/small.json"}


def test_a_helper_that_only_the_solved_notebook_calls_brings_no_file(exam):
    names = ["key", "in_prose", "in_a_hint", "unmentioned"]
    for name in names:
        add(exam, {"helpers.py": f"def {name}(): open(DATA / '{name}.txt')\n", f"data/{name}.txt": ""})
    edit(exam / "helpers.py", '["tangent"]', str(["tangent", *names]))
    edit(exam / "checks.py", "hints=[", "hints=['Call `lesson.in_a_hint()`.', ")
    edit(exam / "lesson.py", "If you are stuck", "Try `lesson.in_prose()`. If you are stuck")
    cell = '\n# %% tags=["demo", "solution-only"]\nlesson.key(), lesson.in_prose(), lesson.in_a_hint()\n'
    add(exam, {"lesson.py": cell})
    assert needed(exam) == {"data/in_prose.txt", "data/in_a_hint.txt", "data/unmentioned.txt"}


def test_a_method_that_nothing_calls_brings_no_file(exam):
    checks = """
class Cases:
    def __init__(self): open(DATA / "index.txt")
    def visible(self): open(DATA / "visible.txt")
    def key(self): open(DATA / "key.txt")
Cases().visible()
"""
    add(exam, {"checks.py": checks, "data/index.txt": "", "data/visible.txt": "", "data/key.txt": ""})
    assert needed(exam) == {"data/index.txt", "data/visible.txt"}


def test_a_subpackage_may_have_a_module_named_lesson(exam):
    modules = {"parts/__init__.py": "from .lesson import SIZE", "parts/lesson.py": "SIZE = 3"}
    add(exam, modules | {"checks.py": "from . import parts", "parts/answers.py": ""})
    assert needed(exam) == modules.keys()


def test_the_source_the_hidden_cases_and_backups_are_private():
    private = [
        "lesson.py",
        "lesson (old).py",
        "hidden_cases.py",
        "data/hidden_cases.json",
        "wrong_answers.py",
    ]
    private += [
        "data/a.json~",
        "data/#a.json#",
        "data/a.json.bak",
        "checks.py.orig",
        "data/.a.swp",
        "a.ipynb",
    ]
    ordinary = ["lesson.slang", "data/lesson-3.csv", "data/solutions/wave.npy", "parts/lesson.py"]
    assert [name for name in private + ordinary if is_private(name)] == private


def test_a_link_is_followed_unless_it_leads_back_up(tmp_path):
    add(tmp_path, {"exam/solutions/exam.ipynb": "", "shared/solutions/wave.csv": "1", "other/key.txt": ""})
    for link, target in {
        "exam/data": "../shared",
        "exam/course": "..",
        "shared/again": ".",
        "exam/gone": "x",
    }.items():
        (tmp_path / link).symlink_to(target)
    assert folder_contents(tmp_path / "exam") == {"data/solutions/wave.csv": b"1"}
