import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from support.datasets import write_index
from support.small_training import SMALL, shrink
from uq_perception import Estimator
from uq_perception.core import classes
from uq_perception.geometry.box import Box
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.geometry.mount import Mount
from uq_perception.io.sample import BoxLabel
from uq_perception.learning.train import loop, range_calibration
from uq_perception.learning.train.cache import View
from uq_perception.learning.train.calibration import AtPoints, HeldOut, calibrate
from uq_perception.learning.train.config import StageShares
from uq_perception.learning.train.held_out_scores import covered
from uq_perception.learning.train.vehicles import with_other_vehicles
from uq_perception.learning.train.views import Recipe
from uq_perception.model.folder import DEFAULT_MODEL, WEIGHTS, ModelFolder
from uq_perception.nets.depth import DepthNet
from uq_perception.objects.detection import find_objects
from uq_perception.pipeline.prediction import for_ranging
from uq_perception.tools.demo.street import open_street


def held_out(errors, drive="a", without_pitch=None, **fields):
    ones = np.ones(len(errors))
    view = View(Path(), drive, recipe=Recipe(plain=True), view_rad=(0.7, 0.2, 0.7, 0.3), **fields)
    other = None if without_pitch is None else AtPoints(without_pitch, ones, ones, ones)
    return HeldOut(view, AtPoints(errors, ones, ones, ones), ones, 0.1, 0.1, other)


def laplace(drive, scale):
    return held_out(np.random.default_rng(0).laplace(0, scale, 100_000), drive)


def test_calibration_recovers_a_laplace_distribution():
    calibration = calibrate([laplace(drive, 2) for drive in "abc"])
    assert calibration.sigma_per_scale == pytest.approx(2 * 2**0.5, rel=0.02)
    assert calibration.bounds(0.9) == pytest.approx(
        np.log(10) / 2**0.5 * np.array([-1, 1]), rel=0.03
    )


def test_calibration_weighs_a_short_drive_as_much_as_a_long_one():
    lopsided = calibrate([laplace("long", 1e-3) for _ in range(20)] + [laplace("short", 1)])
    assert lopsided.bounds(0.9)[1] * lopsided.sigma_per_scale == pytest.approx(np.log(5), rel=0.05)


def test_the_width_for_an_unfamiliar_vehicle_is_measured_on_vehicles():
    rng = np.random.default_rng(0)
    home = calibrate([held_out(rng.normal(0, 0.1, 20_000))])
    others = [
        held_out(
            rng.normal(0, np.hypot(0.1, 0.15), 20_000),
            without_pitch=rng.normal(0, np.hypot(0.1, 0.25), 20_000),
            vehicle=name,
            mount=Mount(1.65 * np.exp(log_height)),
        )
        for name, log_height in (("van", 0.3), ("kart", -0.3))
    ]
    found = with_other_vehicles(home, others)
    assert found.other_camera_sigma == pytest.approx(0.15, abs=0.01)
    assert found.unknown_pitch_sigma == pytest.approx(0.2, abs=0.01)
    assert found.unknown_height_sigma == pytest.approx(0.3, abs=1e-3)
    assert with_other_vehicles(home, others[:1]) == home


def test_a_small_vehicle_is_drawn_more_often_than_its_share_of_views():
    views = [View(Path(), "a", vehicle="big")] * 160 + [View(Path(), "b", vehicle="small")] * 10
    weights = loop.sampling_weights(views)
    assert weights[:160].sum() / weights[160:].sum() == pytest.approx(8)


@pytest.mark.slow
def test_train_learns_depth_and_classes_that_it_was_not_born_with(cli, tmp_path, monkeypatch):
    """The streets are three times as deep as they look, and their road is called pavement."""
    shrink(monkeypatch, tmp_path / "cache")
    samples = [
        replace(one, depth_m=3 * one.depth_m, label_ids=np.where(ground(one), 8, 11).astype("u1"))
        for seed in range(7)
        for one in open_street(1, seed)
    ]
    data = write_index(tmp_path, samples[1:])
    unseen = samples[0]
    near = (unseen.depth_m > 0) & (unseen.depth_m < 80)

    def after(steps):
        cli("train", "--data", data, "--steps", steps, "--out", tmp_path / str(steps))
        found = Estimator(tmp_path / str(steps), "torch")(unseen.rgb, unseen.camera)
        error = np.median(np.abs(np.log(found.depth[near] / unseen.depth_m[near])))
        return error, np.mean((found.classes == classes.ROADSIDE) == ground(unseen))

    error_before, _ = after(1)
    error, right = after(120)
    assert error_before > 0.5
    assert error < 0.3
    assert right > 0.85


def ground(sample):
    below = (np.arange(len(sample.rgb))[:, None] - sample.camera.cy) / sample.camera.fy
    depth_m = sample.depth_m / (3 if sample.label_ids is not None else 1)
    return np.abs(depth_m * below - 1.65) < 0.05


@pytest.mark.slow
def test_train_resumes_to_the_same_weights_and_the_model_predicts(
    cli, tmp_path, monkeypatch, street
):
    shrink(monkeypatch, tmp_path / "cache", replace(SMALL, checkpoint_steps=1))
    data = write_index(tmp_path, [sample for seed in range(3) for sample in open_street(1, seed)])
    command = ("train", "--data", data, "--steps", 3, "--out")
    assert "non-commercial use only" in cli(*command, tmp_path / "whole")

    (checkpoint,) = (tmp_path / "cache").rglob("depth.safetensors")
    checkpoint.unlink()
    losses = []
    loss = DepthNet.loss

    def interrupt_the_third_step(*arguments):
        losses.append(None)
        if len(losses) == 3:
            raise OSError("power cut")
        return loss(*arguments)

    monkeypatch.setattr(DepthNet, "loss", interrupt_the_third_step)
    cli(*command, tmp_path / "resumed", fails="power cut")
    cli(*command, tmp_path / "resumed")
    assert len(losses) == 4  # only the lost step was run again

    whole, resumed = (
        json.loads((tmp_path / n / "manifest.json").read_text()) for n in ("whole", "resumed")
    )
    assert whole["checksums"] == resumed["checksums"]
    assert whole["calibration"]["drives"] == 3
    assert whole["has_default_weights"]
    assert "classes" in whole["licences"]["default weights"]
    assert "LICENSE.md" in whole["checksums"]
    prediction = Estimator(tmp_path / "resumed", "torch")(street[0].rgb, street[0].camera)
    assert 2 < np.median(prediction.depth[200:]) < 30


@pytest.mark.slow
def test_train_goes_on_from_a_model_and_learns_objects_from_boxes(cli, tmp_path, monkeypatch):
    shares = StageShares(objects=50, all_objects=1)
    shrink(monkeypatch, tmp_path / "cache", replace(SMALL, shares=shares))
    monkeypatch.setattr(range_calibration, "MIN_OBJECTS", 1)
    samples = [with_a_white_van(one) for seed in range(4) for one in open_street(2, seed)]
    data = write_index(tmp_path, samples)
    out = tmp_path / "out"
    cli("train", "--data", data, "--model", DEFAULT_MODEL, "--steps", 4, "--out", out)

    ours, base = (load_file(folder / WEIGHTS) for folder in (out, DEFAULT_MODEL))
    kept = {
        name.split(".")[0] for name in ours if "weight" in name and ours[name].equal(base[name])
    }
    assert kept == {"sky", "scene"}
    manifest = ModelFolder(out).manifest
    assert manifest.has_default_weights
    assert manifest.range_weights != ModelFolder().manifest.range_weights
    prediction = Estimator(out, "torch")(samples[0].rgb, samples[0].camera)
    found = find_objects(*for_ranging(prediction), samples[0].camera)
    assert max(one.box.overlap(samples[0].boxes[0].box) for one in found if one.size_m) > 0.5

    refused = ("train", "--data", data, "--out", tmp_path / "no", "--model")
    cli(*refused, "fast", fails="must be one that `train` made")
    cli(*refused, out, "--own-data-only", fails="by its licence")


def with_a_white_van(sample):
    rgb = sample.rgb.copy()
    rgb[95:195, 365:461] = 255
    van = Cuboid((0, 0.65, 12), (4, 2, 2), -np.pi / 2)
    return replace(sample, rgb=rgb, boxes=(BoxLabel(classes.VEHICLE, Box(365, 95, 460, 194), van),))


def test_the_intervals_hold_within_each_group():
    rng = np.random.default_rng(0)

    def view(drive):
        groups = rng.choice(3, 4000, p=(0.7, 0.2, 0.1))
        errors = rng.normal(0, 0.1, 4000) * np.take((1, 2, 1.5), groups)
        one = held_out(errors, drive)
        return replace(one, points=one.points._replace(groups=groups))

    table = calibrate([view(drive) for drive in "abcd"])
    unseen = view("e").points
    held = covered(unseen, 0, table)
    assert [held[unseen.groups == n].mean() for n in range(3)] == pytest.approx([0.9] * 3, abs=0.03)
    assert calibrate([view("a")]).group_factors == (1, 1, 1)
