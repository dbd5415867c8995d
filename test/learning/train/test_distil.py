"""`distil`, on small views of rendered streets, with the real encoder and the real heads."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from support.datasets import write_index  # noqa: E402
from uq_perception.learning.train import distil, loop, views  # noqa: E402
from uq_perception.model.folder import SHORTCUT, ModelFolder  # noqa: E402
from uq_perception.model.manifest import Manifest  # noqa: E402
from uq_perception.nets.encoder import Encoder, normalise  # noqa: E402
from uq_perception.nets.network import load_encoder  # noqa: E402
from uq_perception.tools.demo.street import open_street  # noqa: E402

SIZE = (140, 56)


@pytest.mark.slow
def test_the_student_learns_and_can_be_fitted(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loop, "BATCH", 2)
    monkeypatch.setattr(views, "INPUT_SIZES", [SIZE])
    monkeypatch.setattr(views, "SHAPES", [SIZE])
    changed = Manifest.changed
    monkeypatch.setattr(Manifest, "changed", lambda m, **new: changed(m, input_sizes=[SIZE], **new))
    data = write_index(tmp_path, [one for seed in range(4) for one in open_street(3, seed)])
    (unseen,) = open_street(1, 9)
    image = views.make_view(unseen, views.Recipe(plain=True), {}, np.random.default_rng(0))["image"]
    colour = normalise(torch.tensor(image)[None])
    taught = Encoder()(colour)

    def gap_after(steps):
        cli("distil", "--data", data, "--steps", steps, "--out", tmp_path / str(steps))
        return float(
            (load_encoder(ModelFolder(tmp_path / str(steps)))(colour) - taught).square().mean()
        )

    assert gap_after(40) < 0.9 * gap_after(1)
    student = ModelFolder(tmp_path / "40")
    cli(
        "distil",
        "--data",
        data,
        "--model",
        student.path,
        "--out",
        tmp_path / "x",
        fails="is not one",
    )
    cli("fit", "--data", data, "--model", student.path, "--steps", 2, "--out", tmp_path / "fitted")
    fitted = ModelFolder(tmp_path / "fitted")
    assert fitted.manifest.fast
    assert fitted.manifest.checksums[SHORTCUT] == student.manifest.checksums[SHORTCUT]
    assert set(fitted.graphs) < fitted.manifest.checksums.keys()


@pytest.mark.parametrize(("growth", "widening"), [(1.3, 1.3), (0.5, 1)])
def test_limits_move_with_the_student_and_intervals_never_narrow(growth, widening):
    def measured(factor, offset):
        values = np.linspace(0, 1, 1000)
        return [distil._Measured(factor * values, *[values + offset] * 3)]

    base, seen = ModelFolder().manifest, [distil.View(None, "a")]
    found = distil._recalibrated(base, (measured(1, 0), measured(growth, 0.02)), seen)
    ratio = found.calibration.sigma_per_scale / base.calibration.sigma_per_scale
    assert ratio == pytest.approx(widening, abs=1e-3)
    assert found.anomaly_threshold == pytest.approx(base.anomaly_threshold + 0.02, abs=1e-4)
    assert found.novelty_threshold == pytest.approx(base.novelty_threshold + 0.02, abs=1e-4)
