"""`replay` and `predict` agree, take the mount from anywhere, and ignore how slow they are."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support import road
from support.frames import CAMERA, LENSES, distorted, scene
from support.replays import messages_of, run
from support.rig import until, values
from uq_perception import Camera, PerceptionError
from uq_perception.geometry.camera import mounted
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.rectify import Lens
from uq_perception.io.bags.reader import TYPES, Bag
from uq_perception.io.bags.writer import new_bag, write_samples
from uq_perception.io.messages.image import image_array
from uq_perception.io.sample import Sample
from uq_perception.tools.replay.params_file import read_params_file

MAPS = ("depth", "uncertainty", "depth_lower", "depth_upper", "epistemic", "anomaly_score")


def test_the_node_and_predict_agree_on_a_raw_distorted_pitched_camera(cli, tiny_model, tmp_path):
    pinhole = Camera(**road.INTRINSICS)
    raw = Camera(400, 398, 330, 95, distortion=LENSES["plumb_bob"])
    rotation = Rotation.from_euler("x", 1, degrees=True).as_matrix()
    lens = Lens(raw, pinhole, tuple(rotation.ravel()))
    mount = Mount(1.3, 5, 2)
    frames = [
        distorted(road.road_frame(mounted(pinhole, mount), 1.25, seed=seed), pinhole, raw)
        for seed in range(3)
    ]
    frames[1][98:] = 128
    write_samples(
        [Sample("", rgb, mounted(raw, mount), lens=lens) for rgb in frames], tmp_path / "in"
    )

    flags = (tmp_path / "in", "--raw", "--base-frame", "base_link", "--model", tiny_model)
    run("replay", *flags, "--out", tmp_path / "node")
    cli("predict", *flags, "--out", tmp_path / "files")
    topics = messages_of(tmp_path / "node")
    listed = json.loads((tmp_path / "files" / "frames.json").read_text())
    statuses = [values(message.status[0]) for message in topics["status"]]
    assert [status["trusted"] for status in statuses] == ["true", "false", "true"]
    assert [frame["trusted"] for frame in listed] == [True, False, True]
    assert float(statuses[0]["depth_scale"]) == pytest.approx(0.88, abs=0.03)
    assert listed[0]["camera"] == road.INTRINSICS
    for number, frame in enumerate(listed):
        with np.load(tmp_path / "files" / frame["file"]) as maps:
            for name in MAPS:
                np.testing.assert_array_equal(image_array(topics[name][number]), maps[name], name)
            np.testing.assert_array_equal(image_array(topics["sky_mask"][number]) > 0, maps["sky"])


@pytest.mark.slow
def test_flags_beat_the_params_file_and_outputs_choose_the_topics(tiny_model, tmp_path):
    low = road.camera(0.8)
    write_samples([Sample("", road.road_frame(low), low)], tmp_path / "in")
    (tmp_path / "front.yaml").write_text(
        f"front:\n  uq_perception:\n    ros__parameters:\n      model: {tiny_model}\n"
        "      output_scale: 0.5\n      camera_height: 2\n      image_transport: compressed\n"
    )
    flags = ("--params-file", tmp_path / "front.yaml", "--camera-height", 0.8)
    run(
        "replay", tmp_path / "in", *flags, "--outputs", "depth", "sky_mask", "--out", tmp_path / "o"
    )
    topics = messages_of(tmp_path / "o")
    assert {name for name in topics if name[0] != "/"} == {"depth", "sky_mask", "status"}
    depth_m = image_array(topics["depth"][0])
    assert depth_m.shape == (98, 322)
    assert depth_m[90, 100] == pytest.approx(road.road_depth_m(low)[180, 200], rel=0.02)
    log = run("replay", tmp_path / "in", "--outputs", "dept", "--out", tmp_path / "p", status=1)
    assert "unknown output 'dept'" in log


def test_the_shipped_params_file_is_read():
    shipped = read_params_file(Path(__file__).parents[2] / "config" / "perception.yaml")
    assert (shipped.mount, shipped.confidence) == (Mount(), 0.9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("camera_height: 1.2", "no ros__parameters"),
        ("/**: {ros__parameters: {camera_heigth: 1.2}}", "no parameter 'camera_heigth'"),
        ("/**: {ros__parameters: {camera_height: '1,2'}}", "camera_height must be a float"),
        ("/**: {ros__parameters: {camera_height: 165}}", "camera_height must be a float from"),
        ("{a/uq_perception: &p {ros__parameters: {}}, b/uq_perception: *p}", "several nodes"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_params_file_is_named(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(PerceptionError, match=cause):
        read_params_file(tmp_path / "p.yaml")


def with_constant_stamps(path, out):
    with Bag(path) as bag, new_bag(out) as result:
        for record in bag.records(["/camera/image", "/camera/camera_info"]):
            message = record.message()
            stamp = replace(message.header.stamp, sec=7, nanosec=0)
            message = replace(message, header=replace(message.header, stamp=stamp))
            result.write(record._replace(cdr=bytes(TYPES.serialize_cdr(message, record.kind))))
    return out


def start_replay(bag, model, out):
    """The process, once it is sending frames, and its node's process id."""
    command = [sys.executable, "-m", "uq_perception", "replay", bag, "--model", model]
    process = subprocess.Popen(
        [*command, "--outputs", "depth", "--out", out], stderr=subprocess.PIPE
    )
    said = b""
    while b"replaying" not in said:
        said += (more := process.stderr.read1())
        assert more, said
    (node,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return process, int(node)


@pytest.mark.slow
def test_a_stalled_replay_gives_what_predict_does(cli, tiny_model, tmp_path):
    """The stamps are constant, so that only lock-step ties an answer to its frame."""
    write_samples([Sample("", scene(n), CAMERA) for n in range(40)], tmp_path / "stamped")
    bag = with_constant_stamps(tmp_path / "stamped", tmp_path / "in")
    process, node = start_replay(bag, tiny_model, tmp_path / "node")
    with process:
        os.kill(node, signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(5.5)
        os.kill(node, signal.SIGCONT)
        log = process.stderr.read()
    assert process.returncode == 0, log

    cli("predict", bag, "--model", tiny_model, "--out", tmp_path / "files")
    listed = json.loads((tmp_path / "files" / "frames.json").read_text())
    topics = messages_of(tmp_path / "node")
    for frame, depth in zip(listed, topics["depth"], strict=True):
        with np.load(tmp_path / "files" / frame["file"]) as maps:
            np.testing.assert_array_equal(image_array(depth), maps["depth"])
    trusted = [values(message.status[0])["trusted"] == "true" for message in topics["status"]]
    assert trusted == [frame["trusted"] for frame in listed]
    faults = [set(frame["faults"]) for frame in listed]
    assert faults[:11] == [{"scale unknown"}] * 11
    assert all(kinds > {"scale unknown"} for kinds in faults[11:])
    assert [m.status[0].message.count(": ") > 1 for m in topics["status"]] == [
        len(kinds) > 1 for kinds in faults
    ]


def test_the_node_ends_when_replay_is_killed(tiny_model, tmp_path):
    write_samples([Sample("", scene(n), CAMERA) for n in range(200)], tmp_path / "in")
    process, node = start_replay(tmp_path / "in", tiny_model, tmp_path / "out")
    with process:
        process.kill()
        status = Path(f"/proc/{node}/stat")
        until(
            lambda: not status.exists() or status.read_text().rpartition(")")[2].split()[0] == "Z"
        )
