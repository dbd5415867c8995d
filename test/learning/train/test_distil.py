"""`distil`, on small views of rendered streets, with the real encoder and the real heads."""

import shutil

import numpy as np
import pytest
import torch

from support.datasets import write_index
from support.small_training import SIZE, SMALL, configure
from uq_perception.geometry.images import resize_image
from uq_perception.learning.train import distil
from uq_perception.model.folder import SHORTCUT, ModelFolder
from uq_perception.model.manifest import write_manifest
from uq_perception.nets.encoder import Encoder, normalise
from uq_perception.nets.network import load_encoder
from uq_perception.tools.demo.street import open_street


@pytest.mark.slow
def test_the_student_learns_and_can_be_fitted(cli, tmp_path, monkeypatch):
    configure(monkeypatch, tmp_path / "cache", SMALL)
    base = ModelFolder(shutil.copytree(ModelFolder().path, tmp_path / "base"))
    write_manifest(base.manifest.changed(input_sizes=[SIZE]), base.path / "manifest.json")
    data = write_index(tmp_path, [one for seed in range(4) for one in open_street(3, seed)])
    (unseen,) = open_street(1, 9)
    colour = normalise(torch.tensor(resize_image(unseen.rgb, SIZE))[None])
    teacher = Encoder()(colour)

    def gap_after(steps):
        out = tmp_path / str(steps)
        cli("distil", "--data", data, "--model", base.path, "--steps", steps, "--out", out)
        return float((load_encoder(ModelFolder(out))(colour) - teacher).square().mean())

    assert gap_after(40) < 0.9 * gap_after(1)
    student = ModelFolder(tmp_path / "40")
    cli("fit", "--data", data, "--model", student.path, "--steps", 2, "--out", tmp_path / "fitted")
    fitted = ModelFolder(tmp_path / "fitted")
    assert fitted.manifest.fast
    assert fitted.manifest.checksums[SHORTCUT] == student.manifest.checksums[SHORTCUT]
    assert set(fitted.graphs) < fitted.manifest.checksums.keys()


def test_a_fast_model_is_not_distilled_again(cli, street, tmp_path):
    data = write_index(tmp_path / "set", street)
    cli("distil", "--data", data, "--model", "fast", "--out", tmp_path / "out", fails="is not one")


@pytest.mark.parametrize(("growth", "widening"), [(1.3, 1.3), (0.5, 1)])
def test_limits_move_with_the_student_and_intervals_never_narrow(growth, widening):
    def measured(factor, offset):
        values = np.linspace(0, 1, 1000)
        return [distil.EncoderScores("a", factor * values, *[values + offset] * 3)]

    base = ModelFolder().manifest
    found = distil.recalibrated(base, measured(1, 0), measured(growth, 0.02))
    ratio = found.calibration.sigma_per_scale / base.calibration.sigma_per_scale
    assert ratio == pytest.approx(widening, abs=1e-3)
    assert found.anomaly_threshold == pytest.approx(base.anomaly_threshold + 0.02, abs=1e-4)
    assert found.novelty_threshold == pytest.approx(base.novelty_threshold + 0.02, abs=1e-4)
