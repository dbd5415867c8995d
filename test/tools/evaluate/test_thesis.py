"""`evaluate --protocol thesis`, and the warning about drives that a model has seen."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from support.datasets import write_image, write_index
from support.frames import scene
from support.manual import ROOT
from uq_perception import Estimator
from uq_perception.model.folder import ModelFolder
from uq_perception.model.manifest import write_manifest

pytestmark = pytest.mark.evaluate


@pytest.fixture
def inputs(street, tiny_model, tmp_path):
    """Two frames of two drives, and a model that was fitted from one that saw the first."""
    model = ModelFolder(shutil.copytree(tiny_model, tmp_path / "model"))
    training = {"drives": ["elsewhere"], "base": {"drives": ["drive 0"]}}
    write_manifest(model.manifest.changed(training=training), model.path / "manifest.json")
    samples = [replace(one, drive=f"drive {n}") for n, one in enumerate(street)]
    flags = "--model", model.path, "--out", tmp_path / "out"
    return write_index(tmp_path / "set", samples), *flags


def test_the_tables_stand_beside_the_published_figures(cli, inputs, street, tiny_model, tmp_path):
    write_image(tmp_path / "rooms" / "0.png", scene())
    flags = "--protocol", "thesis", "--severity", 5, "--corruption", "dark", "contrast"
    text = cli("evaluate", inputs[0], tmp_path / "rooms", *inputs[1:], *flags)
    assert "| The thesis, 652 frames | 0.955 |" in text
    assert "| Ours, the 1 of unseen drives |" in text
    assert "Warning: 1 of these 2 frames are from drives that the model was trained on" in text
    assert "Not all of this truth is KITTI's annotated depth" in text
    assert (tmp_path / "out" / "tables.md").read_text().strip() in text

    figures = json.loads((tmp_path / "out" / "metrics.json").read_text())
    clean, spoilt = figures["severities"].values()
    assert f"| 5 | {spoilt['AUSE-REL']:.3f} (0.066) |" in text
    assert clean != spoilt
    assert f"| 0 | {figures['sky']['0']['AUROC']:.3f} (0.999) |" in text
    assert f"| 0 | {figures['rooms']['0']['AUROC']:.3f} (0.984) |" in text

    areas = []  # in metres, by the recipe of the thesis's code
    for sample in street:
        camera = replace(sample.camera, height_m=None, pitch_deg=None, roll_deg=None)
        prediction = Estimator(tiny_model)(sample.rgb, camera)
        scored = (sample.depth_m > 0) & (sample.depth_m <= 80) & np.isfinite(prediction.depth)
        squares = (prediction.depth.clip(max=80) - sample.depth_m)[scored] ** 2
        ranked = squares[np.argsort(prediction.uncertainty[scored])], np.sort(squares)
        kept = np.linspace(1, 0.01, 100) * len(squares)
        ours, best = (np.sqrt(np.cumsum(one)[kept.astype(int) - 1] / kept) for one in ranked)
        areas.append(np.mean(ours - best))
    assert clean["AUSE-RMSE"] == pytest.approx(np.mean(areas), rel=0.1)


def test_a_table_with_no_data_says_what_to_add_and_no_depth_is_refused(cli, inputs, tmp_path):
    flags = "--protocol", "thesis", "--severity", 1, "--corruption", "dark", "--step", 2
    write_image(tmp_path / "rooms" / "0.png", scene())
    cli("evaluate", tmp_path / "rooms", *inputs, *flags, fails="must have measured depth")
    assert "Add a folder of pictures of rooms." in cli("evaluate", *inputs, *flags)


def test_the_verdict_comes_with_the_same_warning(cli, inputs):
    assert "trained on, which flatters it: drive 0\n" in cli("evaluate", *inputs)


@pytest.mark.parametrize("model", [None, "fast"])
def test_our_models_know_the_listed_training_drives_and_no_other(model):
    with (ROOT / "docs" / "drives.csv").open() as file:
        rows = list(csv.DictReader(file))
    training = {row["drive"] for row in rows if row["set"].endswith("_train")}
    assert ModelFolder(model).manifest.trained_drives == training
    assert not training & {row["drive"] for row in rows if row["set"].endswith("_test")}
