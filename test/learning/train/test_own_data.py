"""Models with nothing of the default weights in them, and what a manifest says of licences."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from support.datasets import write_index
from support.small_training import SMALL, shrink
from uq_perception import Estimator
from uq_perception.core import classes
from uq_perception.io.sample import IGNORE, Source
from uq_perception.learning.fit import refit
from uq_perception.learning.train import licence
from uq_perception.learning.train.config import StageShares
from uq_perception.learning.train.own_labels import (
    ROAD_ID,
    guess_road,
    guess_sky,
    with_guessed_labels,
)
from uq_perception.model.folder import DEFAULT_MODEL, WEIGHTS, ModelFolder
from uq_perception.nets.encoder import CHANNELS
from uq_perception.nets.network import sky_head
from uq_perception.nets.obstacles import ObstacleHead
from uq_perception.tools.demo.street import Box, Street, open_street


def scanned(sample):
    """With no labels, and depth in every fourth row from a little above the horizon down."""
    depth_m = np.zeros_like(sample.depth_m)
    depth_m[100::4] = sample.depth_m[100::4]
    return replace(sample, depth_m=depth_m, sky=None)


def test_guessed_sky_is_sky_and_not_a_white_lorry():
    lorry = Box(-2.5, 7, (2.5, 4, 0.5), 0, (255, 255, 255))
    sample = Street(traffic=[lorry]).sample(0, 0)
    sample.rgb[np.isclose(sample.depth_m, 7, atol=1e-3)] = 250
    guessed = guess_sky(scanned(sample))
    assert sample.sky[guessed == 1].mean() > 0.99
    assert (guessed[sample.sky == 1] == 1).mean() > 0.6
    assert (guessed[:90, 160:320] == 0).all()


def test_guessed_road_is_on_the_ground_whatever_height_is_given(street):
    sample = street[0]
    label_ids = guess_road(scanned(replace(sample, camera=replace(sample.camera, height_m=3))))
    height_m = 1.65 - sample.depth_m * (np.arange(250)[:, None] - 115) / 480
    assert (height_m[label_ids == ROAD_ID] < 0.15).mean() > 0.99
    assert (height_m[(label_ids != ROAD_ID) & (label_ids != IGNORE)] > 0.15).mean() > 0.97
    assert (label_ids == ROAD_ID).mean() > 0.15


def test_only_what_no_frame_has_labels_of_is_guessed(street):
    sources, guessed = with_guessed_labels(
        [Source("", 2, lambda: iter([scanned(street[0]), street[1]]))]
    )
    assert guessed == ["classes"]
    assert [(s.sky is None, s.label_ids is None) for s in sources[0]] == [
        (True, False),
        (False, False),
    ]


@pytest.mark.parametrize("head", [sky_head, ObstacleHead])
def test_a_silenced_head_finds_nothing(head):
    logits = head().silenced()(9 * torch.randn(1, 2, 3, CHANNELS), torch.randn(1, 3, 28, 42))
    assert logits.max() < -29


def test_a_model_is_called_free_only_if_its_base_is_known_to_be():
    default = ModelFolder().manifest.changed(has_default_weights=None)  # as 0.2.0 shipped it
    unrecorded = default.changed(training={"licence": "ours"})
    fitted_long_ago = default.changed(training={"licence": "ours", "base": default.training})
    for base, expected in (
        (default, True),
        (ModelFolder("fast").manifest, True),
        (fitted_long_ago, True),
        (unrecorded, None),
        (licence.trained(unrecorded, ["sky"]), True),
        (licence.trained(unrecorded, []), False),
    ):
        assert licence.derived(base, base).has_default_weights is expected


@pytest.mark.slow
@pytest.mark.usefixtures("no_graphs")
def test_one_unlabelled_drive_gives_a_model_without_the_default_weights(cli, tmp_path, monkeypatch):
    config = replace(SMALL, base_steps_per_fit_step=20, shares=StageShares(sky=4, classes=3))
    shrink(monkeypatch, tmp_path / "cache", config)
    monkeypatch.setattr(refit, "STRETCHES", 2)
    file = ModelFolder.file

    def not_the_default_weights(model, name):
        assert (model.path, name) != (DEFAULT_MODEL, WEIGHTS)
        return file(model, name)

    monkeypatch.setattr(ModelFolder, "file", not_the_default_weights)
    data = write_index(tmp_path / "set", map(scanned, open_street(20)))
    out = tmp_path / "out"
    flags = ("--own-data-only", "--licence", "ours", "--steps", 2)
    text = cli("fit", "--data", data, *flags, "--out", out)
    assert "Licence of the default weights: none are in it" in text
    assert "no sky labels" in text

    manifest = ModelFolder(out).manifest
    assert manifest.has_default_weights is False
    assert manifest.licences == json.loads((out / "fit.json").read_text())["licences"]
    assert manifest.licences["data"] == "ours"
    assert not (out / "LICENSE.md").exists()
    (unseen,) = open_street(1, seed=1)
    found = Estimator(out, "torch")(unseen.rgb, unseen.camera)
    sky = unseen.sky == 1
    assert (found.sky & sky).sum() / (found.sky | sky).sum() > 0.7
    assert (found.classes[200:, 350:480] == classes.ROAD).mean() > 0.9
    assert (found.classes[:80] == classes.ROAD).mean() < 0.05
