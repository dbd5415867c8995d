"""An output appears whole or not at all, and finished work is never deleted."""

import subprocess
import sys

import pytest

from uq_perception import PerceptionError
from uq_perception.system.staging import keep, new_folder, staged


def write(out, then=lambda folder: None):
    with new_folder(out) as folder:
        (folder / "result").write_text("an hour's work")
        then(folder)


def failing(error, *, finished):
    def fail(folder):
        if finished:
            keep(folder)
        raise error

    return fail


@pytest.mark.parametrize("exists", [False, True])
def test_a_result_leaves_no_scratch(tmp_path, exists):
    if exists:
        (tmp_path / "out").mkdir()
    write(tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "result"]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_unfinished_work_is_removed(tmp_path, error):
    with pytest.raises(error):
        write(tmp_path / "out", failing(error, finished=False))
    assert list(tmp_path.iterdir()) == []


def test_finished_work_outlives_a_later_failure_and_the_next_run(tmp_path):
    with pytest.raises(PerceptionError, match="no export") as caught:
        write(tmp_path / "out", failing(OSError("no export"), finished=True))
    write(tmp_path / "out")
    (kept,) = tmp_path.glob(".*/*/result")
    assert str(caught.value).endswith(f"kept in {kept.parent}")
    assert kept.read_text() == "an hour's work"


def test_finished_work_is_named_after_an_interrupt(tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", failing(KeyboardInterrupt, finished=True))
    (kept,) = tmp_path.glob(".*/*/result")
    assert f"kept in {kept.parent}" in caplog.text


def test_two_runs_for_one_folder_both_keep_their_work(tmp_path):
    with pytest.raises(PerceptionError, match=r"already exists.*kept in"):
        write(tmp_path / "out", lambda _: write(tmp_path / "out"))
    assert len(list(tmp_path.rglob("result"))) == 2


def test_what_a_killed_command_left_does_not_block_the_next(tmp_path):
    code = """import os, pathlib, sys
from uq_perception.system.staging import new_folder
with new_folder(pathlib.Path(sys.argv[1])): os._exit(0)"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert list(tmp_path.iterdir())
    write(tmp_path)
    assert (tmp_path / "result").is_file()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def replace(text):
        with staged(tmp_path / "file") as scratch:
            scratch.write_text(text, "ascii")

    replace("old")
    with pytest.raises(UnicodeError):
        replace("née")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
