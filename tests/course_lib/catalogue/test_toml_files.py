"""What the one reader of TOML says about a faulty file, shown on lesson.toml."""

import pytest

from course_lib.catalogue.folders import LessonError, LessonFolder


def read(folder, data):
    (folder / "lesson.toml").write_bytes(data)
    return LessonFolder.read(folder, folder)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "quiz").mkdir()
    return tmp_path / "quiz"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", r": `title` is missing"),
        (b'title = " "', r", line 1: `title` must be some words"),
        (b'title = "A"\n\n# minuets\nminuets = 3', r", line 4: `minuets` .* Did you mean `minutes`"),
        (b'title = "A"\npath = "elsewhere"', r", line 2: `path` is not a known key"),
        (b'title = "A"\r\nminutes = true', r", line 2: `minutes` must be a whole number, not True"),
        (b'title = "A"\nminutes = 10.0', r", line 2: `minutes` must be a whole number, not 10.0"),
        (b'title = "A"\npart = 2026-01-01', r", line 2: `part` must be text"),
        (
            b'title = """A\nminutes = 1\n"""\nteaches = [\n1,\n]',
            r", line 4: `teaches` must be a list of texts",
        ),
        (b'title = "A"\nframeworks = [\n"warp",\n"slung",\n]', r", line 4: .*'slung'.* Did you mean 'slang'"),
        (b'title = "A"\n[outcome]\nfirst = 1', r", line 2: `outcome` must be text"),
        (b'title = "A"\nteaches = [\n', r", line 2: `teaches = \[`"),
        ('title = "é"'.encode("cp1252"), r" is not UTF-8"),
    ],
)
def test_a_mistake_names_its_file_line_and_key(folder, data, said):
    with pytest.raises(LessonError, match=rf"quiz.lesson\.toml{said}"):
        read(folder, data)


def test_a_file_from_a_windows_editor_is_read_and_gets_its_defaults(folder):
    lesson = read(folder, 'title = "é"\r\nminutes = 0\r\n'.encode("utf-8-sig"))
    assert (lesson.title, lesson.minutes, lesson.part, lesson.frameworks) == ("é", 0, "Further lessons", [])
