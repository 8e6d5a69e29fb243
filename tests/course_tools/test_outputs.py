"""A command's output folder loses nothing that somebody else put there."""

import errno
import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from course_tools.outputs import RECORD, copies, unchanged_outputs, write_outputs, writing


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write(folder, files, command="grade", remove_stale=True, **options):
    files = {name: text.encode() for name, text in files.items()}
    return write_outputs(folder, files, command=command, remove_stale=remove_stale, **options)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_its_own_files_are_replaced_and_removed_quietly(out, capsys):
    put(out, {"notes.txt": "mine", "pages/mine.txt": "mine"})
    assert write(out, {"a": "1", "pages/b": "1", "deep/er/c": "1"}) is None
    assert write(out, {"a": "2"}, remove_stale=False) is None
    assert contents(out)["deep/er/c"] == "1"
    assert write(out, {"a": "3"}) is None
    assert contents(out) == {"a": "3", "notes.txt": "mine", "pages/mine.txt": "mine"}
    assert not (out / "deep").exists() and not capsys.readouterr().err


def test_edited_and_foreign_files_are_kept_and_named(out, capsys):
    write(out, {"edited": "1", "pages/stale": "1", "plain": "1"})
    theirs = {"edited": "mine", "pages/stale": "mine too", "foreign": "also mine"}
    put(out, theirs)
    new = {"edited": "2", "foreign": "2", "plain": "2"}
    assert write(out, new) == out / "earlier-1"
    assert contents(out) == new | {f"earlier-1/{name}": text for name, text in theirs.items()}
    said = capsys.readouterr().err
    assert "edited, foreign, pages/stale." in said and str(out / "earlier-1") in said
    assert write(out, new) is None
    put(out, {"edited": "again"})
    assert contents(write(out, new)) == {"edited": "again"}
    assert contents(out / "earlier-1") == theirs


def test_copies_can_go_beside_the_folder(out, monkeypatch):
    put(out, {"a": "mine", "old/key": "secret"})
    monkeypatch.chdir(out)
    place = write(Path(), {"a": "1"}, keep_beside=True, also_remove=["old/key", "absent"])
    assert place == out.resolve().with_name("out-earlier-1")
    assert contents(out) == {"a": "1"} and contents(place) == {"a": "mine", "old/key": "secret"}


def test_keep_all_copies_the_whole_earlier_run(out, capsys):
    write(out, {"a": "1", "same": "1", "stale": "1"})
    put(out, {"notes": "mine"})
    place = write(out, {"a": "2", "same": "1"}, keep_all=True)
    assert contents(place) == {"a": "1", "same": "1", "stale": "1"} and not capsys.readouterr().err


def test_links_are_kept_and_never_written_through(out, tmp_path):
    elsewhere = {"file": "theirs", "folder/page": "theirs", "folder/stale": "1"}
    write(out, {"pages/stale": "1"})
    put(tmp_path / "elsewhere", elsewhere)
    shutil.rmtree(out / "pages")
    (out / "pages").symlink_to("../elsewhere/folder")
    (out / "a").symlink_to("../elsewhere/file")
    (out / "broken").symlink_to("nowhere")
    place = write(out, {"a": "2", "pages/page": "2", "broken": "2"})
    assert contents(tmp_path / "elsewhere") == elsewhere
    assert all((place / name).is_symlink() for name in ("a", "pages", "broken"))
    assert (place / "a").read_text() == (place / "pages/page").read_text() == "theirs"
    assert unchanged_outputs(out, "grade") == {"a", "pages/page", "broken"}


def test_a_folder_and_a_file_can_change_places(out):
    put(out, {"a/inner/mine": "mine", "pages": "mine too"})
    (out / "a/empty").mkdir()
    place = write(out, {"a": "1", "pages/b": "1"})
    assert contents(place) == {"a/inner/mine": "mine", "pages": "mine too"}
    shutil.rmtree(place)
    assert write(out, {"a/b": "2", "pages": "2"}) is None
    assert contents(out) == {"a/b": "2", "pages": "2"}


@pytest.mark.parametrize(
    "text", [None, "", "[]", '{"format_version": 2}', '{"format_version": 1, "commands": {"grade": 3}}']
)
def test_without_a_usable_record_nothing_counts_as_its_own(out, text):
    write(out, {"a": "1", "same": "1", "stale": "1"})
    (out / RECORD).unlink()
    if text is not None:
        (out / RECORD).write_text(text)
    assert contents(write(out, {"a": "2", "same": "1"})) == {"a": "1"}
    assert (out / "stale").exists() and write(out, {"a": "3"}) is None


def test_no_name_leads_out_of_the_folder(out, tmp_path):
    write(out, {"a": "1"})
    put(tmp_path, {"outside": "1"})
    record = json.loads((out / RECORD).read_text())
    files = record["commands"]["grade"]
    for name in ("../outside", str(tmp_path / "outside"), "", "."):
        files[name] = files["a"]
        with pytest.raises(ValueError, match="not the name of a file inside"):
            write(out, {name: "2"})
    (out / RECORD).write_text(json.dumps(record))
    write(out, {}, also_remove=["../outside"])
    assert contents(tmp_path) == {"outside": "1"}


def test_two_commands_share_a_folder(out):
    write(out, {"index": "grades", "both": "1", "marks": "1"})
    assert contents(write(out, {"index": "decks", "both": "1"}, "slides")) == {"index": "grades"}
    assert write(out, {}) is None
    assert contents(out) == {"index": "decks", "both": "1", "earlier-1/index": "grades"}


def test_a_name_can_change_its_case(out):
    write(out, {"Alice.html": "1", "Bob.html": "1"})
    assert write(out, {"alice.html": "2", "bob.html": "1"}) is None
    assert contents(out) == {"alice.html": "2", "bob.html": "1"}


def test_an_interruption_at_any_write_loses_nothing(tmp_path, monkeypatch):
    def interrupting(function):
        def call(*arguments):
            if next(calls) == last:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    new = {"a": "2", "b": "2", "c": "2"}
    for last in count():
        write(out := tmp_path / str(last), {"a": "1", "b": "1", "stale": "1"})
        put(out, {"b": "mine", "stale": "mine too"})
        calls = count()
        with monkeypatch.context() as patch:
            for module, name in [(writing, "write_whole"), (copies, "_copy"), (writing, "_remove")]:
                patch.setattr(module, name, interrupting(getattr(module, name)))
            try:
                write(out, new)
                break
            except KeyboardInterrupt:
                pass
        write(out, dict.fromkeys(new, "3"))
        assert set(contents(out).values()) == {"3", "mine", "mine too"}
    assert last == 8


def test_a_full_disk_names_the_file_and_replaces_nothing(out, monkeypatch):
    def full(source, copy):
        raise OSError(errno.ENOSPC, "No space left on device")

    put(out, {"a": "mine"})
    monkeypatch.setattr(shutil, "copy2", full)
    with pytest.raises(OSError, match=r"Could not write .*earlier-1.a: the folder is full"):
        write(out, {"a": "1"})
    assert [path.name for path in out.iterdir()] == ["a"] and contents(out) == {"a": "mine"}
