"""Every method trains, exports, compiles and predicts."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from support.capture import forbid_host_traffic
from support.datasets import write_index
from support.frames import assert_alike
from support.small_training import shrink
from uq_perception import Estimator
from uq_perception.inference.onnx_graph import Graph
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import stacked
from uq_perception.model.inputs import graph_inputs
from uq_perception.nets.methods.registry import METHODS
from uq_perception.nets.network import load_network
from uq_perception.tools.demo.street import open_street

ROOT = Path(__file__).parents[3]
# The second and third scores are the same code for every CAR variant.
DISTINCT = [name for name in METHODS if "+" not in name or name.startswith(("slurp", "car-dorn"))]
# These differ from `car-li` in their loss alone, which test/nets/test_learning.py holds.
DISTINCT = [name for name in DISTINCT if name not in ("car-cao", "car-yang", "car-ds-side")]
QUICK = ("slurp-laplace",)
# Their graphs hold nothing that the default's or another's here does not.
NO_NEW_OPERATOR = (
    *("slurp-laplace", "slurp-laplace+separate-dido", "slurp-gaussian", "slurp-nig", "single-pu"),
    *("slurp-laplace+thesis-dido", "slurp-laplace+thesis-dido-prototypes"),
    "car-li",
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink(monkeypatch, folder / "cache")
        yield write_index(folder, [sample for seed in range(3) for sample in open_street(1, seed)])


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in DISTINCT]
)
def test_a_method_gives_an_ordinary_model_folder(name, data, cli, street, tmp_path):
    cli("train", "--data", data, "--method", name, "--steps", 3, "--out", tmp_path / "model")
    model = ModelFolder(tmp_path / "model")
    sample = street[0]
    assert (model.manifest.method, model.manifest.calibration.drives) == (name, 3)

    ours, theirs = (Estimator(model.path, b)(sample.rgb, sample.camera) for b in ("cpu", "torch"))
    assert_alike(ours, theirs, 2e-3)
    lower, upper = (bound[~ours.sky] for bound in ours.interval(0.9))
    assert lower.size > 1000
    assert np.all((lower > 0) & (lower <= ours.depth[~ours.sky]) & (lower < upper))
    assert 0 <= ours.epistemic.min() < ours.epistemic.max() <= 1

    inputs = graph_inputs(model.manifest, sample.rgb, sample.camera)
    graph = Graph(model)
    pair = graph(stacked([inputs | {"image": inputs["image"] // 2}, inputs]))
    for output, values in graph(inputs).items():
        assert np.abs(pair[output][1:] - values).mean() < 1e-3, output

    network = load_network(model)
    tensors = list(map(torch.from_numpy, inputs.values()))
    with forbid_host_traffic():
        network(*tensors)

    if name not in NO_NEW_OPERATOR and find_spec("tensorrt_rtx"):
        camera = ROOT / "config" / "example_camera.yaml"
        cli("build-engine", "--model", model.path, "--camera-info", camera, "--out", model.path)
        (engine,) = model.path.glob("*.engine")
        assert engine.stat().st_size > 1e6


def test_an_unknown_method_is_refused_with_the_choices(data, cli, tmp_path):
    cli("train", "--data", data, "--method", "flip", "--out", tmp_path, fails="car-dorn+entropy")


def test_the_docs_name_every_method():
    docs = (ROOT / "docs" / "methods.md").read_text()
    # A classifier's score is named once, as a suffix that any of them takes.
    names = {part for name in METHODS for part in re.split(r"(?=\+(?:1-mcp|entropy))", name)}
    assert [name for name in names if f"`{name}`" not in docs] == []
