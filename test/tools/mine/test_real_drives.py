"""The default model on real frames."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.mined import table
from support.recordings import opened
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.bags.writer import write_samples
from uq_perception.model.folder import ModelFolder
from uq_perception.tools.mine.measure import MAP_PIXELS, estimate
from uq_perception.tools.mine.signals import NEEDS, against_motion


def with_animal(sample, photo, height_px):
    """Stands the photo's largest anomaly on the road ahead, 1.3 m tall."""
    _, parts, boxes, _ = cv2.connectedComponentsWithStats(np.uint8(photo.anomaly == 1))
    part = 1 + boxes[1:, 4].argmax()
    x, y, w, h = boxes[part, :4]
    cutout = np.dstack([photo.rgb, np.uint8(parts == part)])[y : y + h, x : x + w]
    cutout = cv2.resize(cutout, (min(2 * height_px, height_px * w // h), height_px))
    rgb = sample.rgb.copy()
    bottom = round(sample.camera.cy + height_px * 1.65 / 1.3)
    window = rgb[bottom - height_px : bottom, 560 : 560 + cutout.shape[1]]
    np.copyto(window, cutout[..., :3], where=cutout[..., 3:] > 0)
    return replace(sample, rgb=rgb)


@pytest.mark.slow
def test_planted_frames_come_out_on_top_and_an_event_once(cli, data, real_model, tmp_path):
    frames = list(opened(data / "drives" / "kitti_0013_test").thinned(40))
    photos = list(opened(data / "road_anomaly_val").thinned(5))
    obstacle = next(iter(opened(data / "road_obstacle_val")))
    size = frames[0].rgb.shape[1::-1]
    planted = {3, 9, 15, 36}
    event = range(20, 32)
    frames[3] = with_animal(frames[3], photos[0], 80)
    frames[9] = with_animal(frames[9], photos[1], 60)
    frames[15] = replace(frames[15], rgb=cv2.resize(photos[2].rgb, size))
    frames[36] = replace(frames[36], rgb=cv2.resize(obstacle.rgb, size))
    for step, number in enumerate(event):
        frames[number] = with_animal(frames[number], photos[3], 50 + 6 * step)
    frames = [replace(frame, depth_m=None, speed_m_s=None) for frame in frames]
    write_samples(frames, tmp_path / "bag")
    cli("mine", tmp_path / "bag", "--top", 8, "--model", real_model, "--out", tmp_path / "out")

    picks = [int(row["frame"]) for row in table(tmp_path / "out")]
    assert len(planted & {*picks}) >= 3
    assert len({*event} & {*picks}) in (1, 2)
    labels = json.loads((tmp_path / "out" / "prelabels.json").read_text())
    names = {category["id"]: category["name"] for category in labels["categories"]}
    assert all(one["attributes"]["source"] == "model-labelled" for one in labels["annotations"])
    rank = 1 + next(n for n, frame in enumerate(picks) if frame in event)
    (left, _, width, _), *_ = (
        one["bbox"]
        for one in labels["annotations"]
        if one["image_id"] == rank and names[one["category_id"]] == "unknown"
    )
    assert 540 < left < left + width < 820


@pytest.fixture
def result(kitti, real_model):
    return estimate(LoadedModel(ModelFolder(real_model), "cpu"), kitti[5], NEEDS, MAP_PIXELS)


def test_motion_shows_a_depth_that_is_wrong(kitti, result):
    log_depth = result.depth.log_depth.copy()
    log_depth[:, : log_depth.shape[1] // 3] += np.log(1.7)
    wrong = replace(result, depth=replace(result.depth, log_depth=log_depth))
    assert against_motion(*kitti[4:6], result) + 0.1 < against_motion(*kitti[4:6], wrong)


def test_motion_says_nothing_at_rest(kitti, result):
    assert np.isnan(against_motion(kitti[4], replace(kitti[5], speed_m_s=0.0), result))
