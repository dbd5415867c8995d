"""Packed images through the live node, and awkward bags through `replay`."""

import cv2
import numpy as np

from support.frames import CAMERA, scene, zstd_payload
from support.recordings import lens, packed, record
from support.replays import messages_of, run
from support.rig import compressed, image, info
from support.videos import packets, shows
from uq_perception import Estimator
from uq_perception.io.messages.image import image_array


def test_zstd_and_video_arrive_as_compressed_images(rig):
    node = rig(["image"], image_transport="compressed").connect()

    def seen(data, form):
        return image_array(node.serve(compressed(data, form), info())["image"])

    np.testing.assert_array_equal(seen(zstd_payload(scene()), "zstd"), scene())
    for encoder, form in (("libx264", "h264"), ("libx265", "h265")):
        sent = [data for _, data in packets(7, encoder)]
        for data in sent[2:4]:
            node.send(compressed(data, form), info())
        assert all(shows(seen(sent[number], form), number) for number in (4, 5, 6))
    node.send(compressed(b"", "h265"), info())
    node.diagnosis("the video packet is empty")


def test_a_right_camera_in_the_left_ones_frame_gets_its_own(rig):
    node = rig().connect()
    right = info()
    right.p[3] = -100
    for named, published in (("left_optical", "left_optical_right"), ("right_optical",) * 2):
        depth = node.serve(image(scene(len(named))), right, frame_id=named)["depth"]
        assert depth.header.frame_id == published


def test_a_small_replay_of_frames_with_one_stamp_and_one_bad(tiny_model, tmp_path):
    pictures = [cv2.imencode(".png", scene(n)[..., ::-1])[1] for n in range(5)]
    pictures[2] = pictures[2][:999]
    images = [("/cam/image", packed(0, data, "png"), 100 * n) for n, data in enumerate(pictures)]
    bag = record(tmp_path / "in", [("/cam/camera_info", lens()), *images])
    flags = ("--compress", "--without-input", "--outputs", "depth", "points", "--start", 0.1)
    log = run("replay", bag, "--model", tiny_model, *flags, "--out", tmp_path / "o#1")
    assert "frame 2 of /cam/image" in log
    topics = messages_of(tmp_path / "o#1")
    assert set(topics) == {"/cam/camera_info", "depth", "points", "status"}
    assert [path.suffix for path in sorted((tmp_path / "o#1").iterdir())] == [".yaml", ".mcap"]
    estimator = Estimator(tiny_model)
    for depth, number in zip(topics["depth"], (1, 3, 4), strict=True):
        np.testing.assert_allclose(image_array(depth), estimator(scene(number), CAMERA).depth, 1e-3)
