import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from support.datasets import write_index  # noqa: E402
from uq_perception import Estimator, PerceptionError  # noqa: E402
from uq_perception.data.datasets.street import open_street  # noqa: E402
from uq_perception.training import depth_stage, folds, loop, prototypes  # noqa: E402
from uq_perception.training.cache import View  # noqa: E402
from uq_perception.training.calibration import AtPoints, HeldOut, calibrate  # noqa: E402
from uq_perception.training.views import RECIPES, Recipe, make_view  # noqa: E402


@pytest.mark.parametrize("recipe", [recipe for recipe in RECIPES if not recipe.outliers])
def test_a_view_keeps_its_camera_and_truth_together(street, recipe):
    """On the road, depth is height x focal length over the rows below the horizon."""
    sample = street[0]
    road = np.zeros_like(sample.depth_m)
    road[170:, 380:450] = sample.depth_m[170:, 380:450]
    views = [
        make_view(replace(sample, depth_m=road), recipe, np.random.default_rng(n)) for n in range(4)
    ]
    checked = [view for view in views if "points" in view]
    assert checked
    for view in checked:
        _, cy, log_factor = view["camera"]
        below_px = (view["points"][:, 1] + 1) / 2 * len(view["image"]) - 0.5 - cy
        canonical_m = np.exp(view["points"][:, 2] - log_factor)
        np.testing.assert_allclose(canonical_m, 1.65 * 374 / below_px, rtol=0.04)


def test_a_flipped_view_flips_its_labels(street):
    plain, flipped = (
        make_view(street[0], Recipe(plain=True, flip=flip), np.random.default_rng(0))
        for flip in (False, True)
    )
    np.testing.assert_array_equal(flipped["image"], plain["image"][:, ::-1])
    assert (flipped["sky"] == plain["sky"][:, ::-1]).mean() > 0.999
    assert flipped["camera"][0] == pytest.approx(643 - plain["camera"][0])


def view(drive, truth="lidar"):
    return View(Path(), drive, truth, Recipe(), (1,), has_depth=True, has_sky=False)


def test_folds_never_share_a_drive_or_measure_on_weak_truth():
    views = [view(name) for name in "aaaabbcde"] + [view("a", "stereo"), view("unknown_drive_x")]
    dealt = folds.split(views)
    assert sorted(v.drive for fold in dealt for v in fold.held_out) == list("aaaabbcde")
    for fold in dealt:
        assert not {v.drive for v in fold.seen} & {v.drive for v in fold.held_out}
        assert view("unknown_drive_x") in fold.seen
    with pytest.raises(PerceptionError, match="at least 3 drives"):
        folds.split(views[:6])


def test_calibration_recovers_laplace_and_weighs_drives_equally():
    rng = np.random.default_rng(0)

    def held_out(drive, scale):
        errors, ones = rng.laplace(0, scale, 20_000), np.ones(20_000)
        return HeldOut(
            drive, (0.7, 0.2, 0.7, 0.3), False, AtPoints(errors, ones, ones, ones), ones, 0.1, 0.1
        )

    calibration = calibrate([held_out(drive, 2) for drive in "abc"])
    assert calibration.sigma_per_scale == pytest.approx(2 * 2**0.5, rel=0.02)
    assert calibration.bounds(0.9) == pytest.approx(
        np.log(10) / 2**0.5 * np.array([-1, 1]), rel=0.03
    )

    lopsided = calibrate([held_out("long", 1e-3) for _ in range(20)] + [held_out("short", 1)])
    assert lopsided.bounds(0.9)[1] * lopsided.sigma_per_scale == pytest.approx(np.log(5), rel=0.05)


def test_train_resumes_to_the_same_weights_and_the_model_predicts(
    cli, tmp_path, monkeypatch, street
):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 1)
    monkeypatch.setattr(loop, "BATCH", 2)
    monkeypatch.setattr(prototypes, "TOKENS", 600)
    data = write_index(tmp_path, [sample for seed in range(3) for sample in open_street(1, seed)])
    command = ("train", "--data", data, "--steps", 3, "--out")
    cli(*command, tmp_path / "whole")

    (checkpoint,) = (tmp_path / "cache").rglob("depth.safetensors")
    checkpoint.unlink()
    losses, roughness = [], depth_stage._roughness

    def interrupt_the_third_step(log_depth):
        losses.append(None)
        if len(losses) == 3:
            raise OSError("power cut")
        return roughness(log_depth)

    monkeypatch.setattr(depth_stage, "_roughness", interrupt_the_third_step)
    cli(*command, tmp_path / "resumed", fails="power cut")
    cli(*command, tmp_path / "resumed")
    assert len(losses) == 4  # only the lost step was run again

    whole, resumed = (
        json.loads((tmp_path / n / "manifest.json").read_text()) for n in ("whole", "resumed")
    )
    assert whole["checksums"] == resumed["checksums"]
    assert whole["calibration"]["drives"] == 3
    prediction = Estimator(tmp_path / "resumed", "torch")(street[0].rgb, street[0].camera)
    assert 2 < np.median(prediction.depth[200:]) < 30
