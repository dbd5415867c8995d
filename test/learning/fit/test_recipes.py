"""`fit --depth-preset` on stand-ins that know a bare street, and err in waves on its left."""

import shutil

import pytest

from support.datasets import write_index
from support.frames import assert_alike
from support.small_training import BRIEF, configure
from support.stand_ins import bare_street, write_stand_in
from uq_perception import Estimator
from uq_perception.learning.fit import refit
from uq_perception.learning.train.store import write_model
from uq_perception.model.folder import DEPTH_NET, ModelFolder
from uq_perception.model.manifest import write_manifest
from uq_perception.nets.network import load_heads
from uq_perception.tools.demo.street import Box, Street
from uq_perception.tools.evaluate.tally import Tally

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]  # of tracing
RECIPES = {  # Metric3D's runs on real frames, in test_fit.py
    "v2": "depth-anything-v2",
    "v2 metric": "depth-anything-v2-metric",
    "3": "depth-anything-3",
    "3 metric": "depth-anything-3-metric",
    "unidepth with rays": "unidepth-v2",
}


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    """A small base model, ten streets to fit on, and two others."""
    folder = tmp_path_factory.mktemp("streets")
    base = ModelFolder(shutil.copytree(ModelFolder().path, folder / "base"))
    write_manifest(base.manifest.changed(input_sizes=[(322, 98)]), base.path / "manifest.json")
    samples = [Street(seed).sample(0, seed) for seed in range(12)]
    return ModelFolder(base.path), write_index(folder / "set", samples[:10]), samples[10:]


@pytest.fixture
def fitted(cli, streets, tmp_path, monkeypatch):
    configure(monkeypatch, tmp_path / "cache", BRIEF)
    monkeypatch.setattr(refit, "STRETCHES", 2)
    base, data, others = streets

    def run(name, *flags, fails=None):
        net = write_stand_in(name, bare_street(others[0]), others[0], tmp_path / "net.onnx")
        flags = ("--depth-model", net, "--depth-preset", RECIPES[name], "--steps", 45, *flags)
        where = ("--model", base.path, "--out", tmp_path / "out")
        return cli("fit", "--data", data, *flags, *where, fails=fails)

    return run


def scores(estimator, samples):
    tally = Tally("")
    for sample in samples:
        tally.add(sample, estimator(sample.rgb, sample.camera), None)
    return tally.summary()["metrics"]


def assert_better_than_unfitted(out, streets):
    base, _, others = streets
    model = ModelFolder(out)
    heads = load_heads(model)
    heads.errors = load_heads(base).errors
    (unfitted := out.with_name("unfitted")).mkdir()
    shutil.copy(model.file(DEPTH_NET), unfitted)
    write_model(unfitted, heads, model.manifest.changed(calibration=base.manifest.calibration))
    before = scores(Estimator(unfitted, "torch"), others)
    after = scores(Estimator(out, "torch"), others)
    assert after["median_scale"] == pytest.approx(1, abs=0.06)
    assert before["coverage90"] < 0.85 < after["coverage90"] < 0.96
    assert after["ause_rel"] < 0.85 * before["ause_rel"]


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "v2"])
@pytest.mark.usefixtures("no_graphs")
def test_fitted_heads_cover_and_rank(name, fitted, streets, tmp_path):
    assert f"those of net.onnx apply ({RECIPES[name]}: " in fitted(name)
    assert_better_than_unfitted(tmp_path / "out", streets)


def test_disparity_becomes_metric_in_one_graph_or_is_not_trusted(fitted, streets, tmp_path):
    out = tmp_path / "out"
    sample = streets[2][0]
    fitted("v2", "--output-kind", "relative-depth", fails="no scale and shift make")
    assert "No scale fits 0% of these frames" in fitted("v2")
    assert_better_than_unfitted(out, streets)
    estimator = Estimator(out, "cpu")
    found = estimator(sample.rgb, sample.camera)
    assert "no scale" not in found.faults
    assert_alike(Estimator(out, "torch")(sample.rgb, sample.camera), found, 2e-3)
    wall = Box(0, 3, (30, 9, 1), 0, (170, 140, 120), has_windows=True)
    blocked = estimator(Street(traffic=[wall]).sample(0, 0).rgb, sample.camera)
    assert "no scale" in blocked.faults
    assert not blocked.trusted
