"""Bags that were not closed, were cut short or lost a message: all that is whole is read."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import yaml

from support.recordings import (
    assert_frames,
    camera_at_10_hz,
    opened,
    picture,
    record,
    record_parts,
    stamps_ms,
)
from uq_perception import PerceptionError

ALL = range(0, 3000, 100)  # so many that an MCAP file has several chunks


def cut(file, share):
    data = file.read_bytes()
    file.write_bytes(data[: int(share * len(data))])


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_recording_with_no_metadata_and_an_empty_last_file(tmp_path, storage, caplog):
    parts = [camera_at_10_hz(1, first) for first in range(12)]
    bag = record_parts(tmp_path / "bag", parts, storage)
    (bag / f"bag_12{next(bag.iterdir()).suffix}").touch()
    assert_frames(opened(bag), range(0, 1200, 100))
    assert "metadata.yaml is missing" in caplog.text


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *(("MCAP", mode) for mode in ("NONE", "STORAGE", "FILE", "MESSAGE")),
        *(("SQLITE3", mode) for mode in ("NONE", "FILE", "MESSAGE")),
    ],
)
def test_a_file_alone_whole_and_cut(tmp_path, storage, compression, caplog, monkeypatch):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    bag = record(tmp_path / "bag", camera_at_10_hz(30), storage, compression)
    (bag / "metadata.yaml").unlink()
    (file,) = bag.iterdir()
    assert_frames(opened(file), ALL)
    assert not caplog.text
    cut(file, 0.7)
    before = file.read_bytes()
    samples = list(opened(file))
    assert len(samples) >= 10
    assert_frames(samples, ALL[: len(samples)])
    assert "whole messages" in caplog.text
    assert (list(bag.iterdir()), file.read_bytes()) == ([file], before)


def test_the_whole_messages_of_a_chunk_that_was_cut_are_read(tmp_path):
    file = record(tmp_path / "bag", camera_at_10_hz(5)) / "bag.mcap"
    cut(file, 0.7)
    assert_frames(opened(file), ALL[:3])


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "BZ2"])
def test_a_ros_1_bag_that_is_still_active(tmp_path, compression):
    file = record(tmp_path / "a.bag", camera_at_10_hz(10), compression=compression)
    assert_frames(opened(file), ALL[:10])
    cut(file, 0.7)
    samples = list(opened(file.rename(tmp_path / "a.bag.active")))
    assert len(samples) >= 6
    assert_frames(samples, ALL[: len(samples)])


def test_messages_that_are_only_in_sqlites_write_ahead_log(tmp_path, monkeypatch):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    live = record(tmp_path / "live", camera_at_10_hz(4), "SQLITE3")
    with closing(sqlite3.connect(live / "live.db3", isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 3").fetchall()
        database.execute("DELETE FROM messages WHERE id > 3")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        shutil.copytree(live, tmp_path / "killed")
    assert_frames(opened(tmp_path / "killed"), ALL[:4])


@pytest.mark.parametrize(
    "change",
    [
        lambda about: about.update(storage_identifier=""),
        lambda about: about.update(relative_file_paths=["bag/bag.mcap"]),
        lambda about: about.update(relative_file_paths=["renamed.mcap"]),
        lambda about: about.clear(),
    ],
)
def test_metadata_that_was_reindexed_or_is_wrong(tmp_path, change):
    metadata = record(tmp_path / "bag", camera_at_10_hz(2)) / "metadata.yaml"
    content = yaml.safe_load(metadata.read_text())
    change(content["rosbag2_bagfile_information"])
    metadata.write_text(yaml.safe_dump(content))
    assert_frames(opened(metadata.parent), ALL[:2])


def test_a_bad_message_costs_one_frame_and_a_warning(tmp_path, caplog):
    messages = camera_at_10_hz(5)
    messages[1] = "/cam/image", picture(0, height=97)
    messages[3] = "/cam/image", picture(200, encoding="rgb9")
    bag = record(tmp_path / "bag", messages, "SQLITE3")
    with closing(sqlite3.connect(bag / "bag.db3")) as database, database:
        database.execute("UPDATE messages SET data = substr(data, 1, 999) WHERE id = 5")
    recording = opened(bag)
    assert_frames(recording, [100, 400])
    assert (recording.skips.skipped, recording.skips.frames) == (3, 5)
    assert [f"frame {n} of /cam/image" in caplog.text for n in (0, 2, 3)] == [True] * 3


def test_messages_that_the_metadata_lists_and_the_file_lacks_count_as_skipped(tmp_path, caplog):
    bag = record(tmp_path / "bag", camera_at_10_hz(4), "SQLITE3")
    with closing(sqlite3.connect(bag / "bag.db3")) as database, database:
        database.execute("DELETE FROM messages WHERE id = 5")
    recording = opened(bag)
    assert stamps_ms(recording) == [0, 100, 200]
    assert (recording.skips.skipped, recording.skips.frames) == (1, 4)
    assert "/cam/image has 3 of its 4 messages" in caplog.text


@pytest.mark.parametrize("name", ["a.bag", "a.db3", "a.mcap", "a.mcap.zstd"])
@pytest.mark.parametrize("content", [b"", b"words", b"SQLite format 3\0", b"\x89MCAP0\r\n\1"])
def test_a_file_with_nothing_whole_is_named(tmp_path, name, content, monkeypatch):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PerceptionError, match=name):
        opened(tmp_path / name)
