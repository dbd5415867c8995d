"""The truth that `fit` takes from a drive with a speed and no depth."""

from dataclasses import replace

import numpy as np
import pytest

from support.drives import FlawedNet, drive, with_speeds
from uq_perception.geometry.camera import mounted
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.sample import Source
from uq_perception.learning.fit.motion_truth import has_only_speed, with_motion_truth
from uq_perception.model.folder import ModelFolder


def truth_of(samples, tiny_model):
    folder = ModelFolder(tiny_model)
    net = FlawedNet(folder.manifest)

    def read():
        for net.sample in samples:
            yield replace(
                net.sample, depth_m=None, camera=mounted(net.sample.camera, UNKNOWN_MOUNT)
            )

    source = Source("drive", len(samples), read)
    assert has_only_speed(source)
    return list(with_motion_truth(source, LoadedModel(folder, net), 10))


def test_frames_get_triangulated_depth_and_the_measured_mount(tiny_model):
    found, true_m = truth_of(drive(), tiny_model), {s.name: s.depth_m for s in drive()}
    assert len(found) == 10
    for sample in found:
        measured = sample.depth_m > 0
        assert measured.sum() >= 100
        assert (
            np.median(np.abs(true_m[sample.name][measured] / sample.depth_m[measured] - 1)) < 0.04
        )
        assert sample.camera.height_m == pytest.approx(1.2, rel=0.03)


def test_a_wrong_speed_gives_no_truth_and_is_named(tiny_model, caplog):
    found = truth_of(with_speeds(drive()[:16], lambda _, speed: 3.6 * speed), tiny_model)
    assert [sample.depth_m for sample in found] == [None] * 10
    assert "send metres a second" in caplog.text
