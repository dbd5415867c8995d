"""The command, on bags of a few colours and the tiny model, whose anomaly score is the red."""

import json
import shutil
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

from support.datasets import write_image, write_index
from support.frames import scene
from support.mined import frames_done, start, table, wait_for_frames
from support.recordings import MS, START_NS, camera_at_10_hz, lens, opened, picture, record
from support.videos import write_video
from uq_perception.cli.main import main
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.tools.mine import records
from uq_perception.tools.mine.inputs import find_recordings


def red(seed):
    pixels = scene(seed)
    pixels[60:, 100:200] = 250, 120, 40
    return pixels


def drive(path, count=12, first=0, **changed):
    """`changed` gives the pixels of some frames, as in at_3=..."""
    messages = camera_at_10_hz(count, first)
    for name, pixels in changed.items():
        number = int(name[3:])
        messages[1 + number] = "/cam/image", picture(100 * (first + number), pixels=pixels)
    path.parent.mkdir(parents=True, exist_ok=True)
    record(path, messages)
    return path


@pytest.fixture
def mine(cli, tiny_model, tmp_path):
    def run(*arguments, out="out", **options):
        cli("mine", *arguments, "--model", tiny_model, "--out", tmp_path / out, **options)
        return tmp_path / out

    return run


@pytest.fixture
def inferences(monkeypatch):
    calls = []
    infer = LoadedModel.infer
    monkeypatch.setattr(LoadedModel, "infer", lambda *a, **k: calls.append(1) or infer(*a, **k))
    return calls


ONLY_ANOMALY = "--weight", "novelty=0", "epistemic=0", "interval=0", "rarity=0"


def test_the_odd_frame_comes_first_and_is_stored_as_a_set(mine, tmp_path):
    bag = drive(tmp_path / "bag", at_7=red(1))
    out = mine(bag, "--top", 4, "--camera-height", 1.3, *ONLY_ANOMALY)
    rows = table(out)
    assert [row["rank"] for row in rows] == list("1234")
    best = [rows[0][name] for name in ("input", "topic", "frame", "stamp_ns", "reason")]
    assert best == [str(bag), "/cam/image", "7", str(START_NS + 700 * MS), "anomaly"]
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    samples = list(opened(out))
    assert (len(samples), samples[0].camera.height_m, samples[0].drive) == (4, 1.3, "bag")
    assert np.array_equal(samples[0].rgb, red(1))
    assert (out / "gallery.html").read_text().count("<figure>") == 4


def test_picks_keep_their_truth(mine, tmp_path, street):
    out = mine(write_index(tmp_path / "set", street))
    for row, sample in zip(table(out), opened(out), strict=True):
        original = list(opened(tmp_path / "set"))[int(row["frame"])]
        assert row["lidar"]
        assert sample.camera == original.camera
        assert np.array_equal(sample.depth_m, original.depth_m)
        assert np.array_equal(sample.sky, original.sky)


def test_a_black_or_frozen_camera_is_a_fault_and_no_find(mine, tmp_path):
    black = np.random.default_rng(0).integers(6, size=(2, 96, 320, 3), dtype=np.uint8)
    frozen = {f"at_{n}": scene(600) for n in (7, 8, 9)}
    out = mine(drive(tmp_path / "bag", at_2=black[0], at_3=black[1], **frozen))
    faults = [(row["fault"], row["frame"], row["frames"]) for row in table(out, "faults.csv")]
    assert faults == [("blinded", "2", "2"), ("frozen", "7", "3")]
    assert sorted(int(row["frame"]) for row in table(out)) == [0, 1, 4, 5, 6, 10, 11]
    gallery = (out / "gallery.html").read_text()
    assert f"<li>{tmp_path / 'bag'}, /cam/image, frame 7: <b>frozen</b>; the same" in gallery


def test_a_fleets_folder_is_searched_and_what_is_broken_is_reported(mine, tmp_path, caplog):
    fleet = tmp_path / "fleet"
    drive(fleet / "car 1" / "monday", 3)
    drive(fleet / "car 1" / "old.bag", 3, first=10)
    rear = [("/rear/camera_info", lens()), ("/rear/image", picture(9000))]
    cut = "/cam/image", picture(9100, data=np.zeros(5, np.uint8))
    record(fleet / "rig", [*camera_at_10_hz(2, first=20), *rear, cut])
    write_video(fleet / "phone.mp4", [0, 100, 200])
    write_image(fleet / "stills" / "a.png", scene(77))
    (fleet / "broken.mcap").write_bytes(b"not a bag")
    (fleet / "notes.txt").write_text("nothing")
    (fleet / "loop").symlink_to(fleet)
    out = mine(fleet, fleet / "rig", out="fleet/out")
    found = {(row["input"].removeprefix(f"{fleet}/"), row["topic"]) for row in table(out)}
    assert found == {
        *((name, "/cam/image") for name in ("car 1/monday", "car 1/old.bag", "rig")),
        *(("rig", "/rear/image"), ("phone.mp4", ""), ("stills", "")),
    }
    assert len(table(out)) == 13
    faults = [(row["input"], row["fault"]) for row in table(out, "faults.csv")]
    assert faults == [(f"{fleet}/broken.mcap", "unreadable"), (f"{fleet}/rig", "bad frame")]
    assert "4 frames have no intrinsics" in caplog.text
    assert out not in find_recordings([fleet])


def test_a_model_with_no_class_head_is_mined(cli, tiny_model_v1, tmp_path):
    bag = drive(tmp_path / "bag", at_7=red(1))
    cli("mine", bag, "--top", 2, *ONLY_ANOMALY, "--model", tiny_model_v1, "--out", tmp_path / "out")
    assert table(tmp_path / "out")[0]["frame"] == "7"


def test_every_thins_each_input(mine, tmp_path):
    out = mine(drive(tmp_path / "bag"), "--every", 0.5)
    assert sorted(int(row["frame"]) for row in table(out)) == [0, 5, 10]


def test_an_earlier_result_is_passed_over_and_its_work_reused(mine, tmp_path, inferences):
    bag = drive(tmp_path / "bag")
    first = mine(bag, "--top", 5)
    inferences.clear()
    second = mine(bag, "--exclude", first / "frames.csv", "--reuse", first, out="second")
    assert sorted(int(row["frame"]) for row in table(first) + table(second)) == list(range(12))
    assert len(inferences) == 5 + 7  # the excluded frames, and the picks' pictures


@pytest.mark.parametrize("change", ["a flag", "the bag", "the revision"])
def test_stale_records_are_not_reused(mine, tmp_path, inferences, monkeypatch, caplog, change):
    bag = drive(tmp_path / "bag")
    first = mine(bag, "--top", 1)
    flags = ["--fov", 60] if change == "a flag" else []
    if change == "the bag":
        shutil.rmtree(bag)
        drive(bag, first=50)
    if change == "the revision":
        monkeypatch.setattr(records, "REVISION", records.REVISION + 1)
    inferences.clear()
    mine(bag, "--top", 1, "--reuse", first, *flags, out="second")
    assert len(inferences) == 12 + 1
    assert "--reuse has no records of these inputs" in caplog.text


def test_a_killed_run_resumes_with_the_same_result(mine, tiny_model, tmp_path, inferences):
    bags = [drive(tmp_path / f"bag{n}", 40, 40 * n) for n in range(2)]
    out = tmp_path / "out"
    with start(*bags, "--top", 5, "--model", tiny_model, "--out", out) as process:
        wait_for_frames(process, out, 45)
        process.kill()
    done = frames_done(out)
    assert done < 80
    for path in out.glob("*/*.records"):
        if not path.with_suffix(".json").exists():
            path.write_bytes(path.read_bytes() + b"\1" * 99)  # a record that was half written
    mine(*bags, "--top", 5)
    assert len(inferences) == 80 - done + 5
    assert table(out) == table(mine(*bags, "--top", 5, out="whole"))


def test_names_stay_text(mine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '=cmd|"x",<img src=x onerror=y>\né'
    write_image(tmp_path / name / "@SUM(1).png", scene())
    out = mine(name, "--fov", 80)
    (row,) = table(out)
    assert (row["input"], row["name"]) == (f"./{name}", "'@SUM(1)")
    assert next(iter(opened(out))).drive == "'" + name.replace("\n", " ")
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((out / "gallery.html").read_text(encoding="utf-8"))
    assert tags.count("img") == 1
    labels = json.loads((out / "prelabels.json").read_text())
    assert labels["images"][0]["file_name"] == row["image"] == "image/000001.png"


def test_mistakes_are_named(mine, tmp_path, monkeypatch, capsys):
    bag = drive(tmp_path / "bag", 2)
    broken = tmp_path / "broken.db3"
    broken.write_bytes(b"no database")
    (tmp_path / "empty").mkdir()
    mine(bag, tmp_path / "typo", fails="typo does not exist")
    mine(tmp_path / "empty", fails="holds no bag")
    mine(broken, fails="broken.db3")
    mine(bag, "--exclude", broken, fails="--exclude")
    mine(bag, "--reuse", bag, fails="no result of mine")
    mine(bag, out="bag", fails="already exists")
    monkeypatch.setitem(sys.modules, "ray", None)
    mine(bag, "--ray", "auto", fails="[ray] extra")
    with pytest.raises(SystemExit):
        main(["mine", str(bag), "--out", "x", "--weight", "luck=2"])
    assert "'luck' is none of anomaly" in capsys.readouterr().err
