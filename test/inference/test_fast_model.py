"""The fast model's real weights."""

import numpy as np
import onnx
import pytest
import torch

from support.attention import unsafe_forms
from support.capture import forbid_host_traffic
from uq_perception import Estimator
from uq_perception.inference.backends import open_backend
from uq_perception.inference.graph_files import graph_file
from uq_perception.inference.onnx_graph import Graph
from uq_perception.model.folder import FAST_MODEL, ONNX_INT8, ModelFolder, seal
from uq_perception.model.inputs import graph_inputs
from uq_perception.nets.network import load_network

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def fast():
    return Estimator("fast", "cpu")


def test_it_runs_in_int8_and_is_nearly_as_right_and_as_truthful(fast, estimator, kitti):
    def d1_and_coverage(model):
        figures = []
        for sample in kitti[::4]:
            prediction = model(sample.rgb, sample.camera)
            measured = (sample.depth_m > 0) & (sample.depth_m < 80)
            truth_m, lower, upper = (m[measured] for m in (sample.depth_m, *prediction.interval()))
            close = np.abs(np.log(prediction.depth[measured] / truth_m)) < np.log(1.25)
            figures.append((close.mean(), ((lower <= truth_m) & (truth_m <= upper)).mean()))
            assert prediction.trusted
        return np.mean(figures, axis=0)

    runner = open_backend("cpu", ModelFolder("fast"))
    assert (runner.precision, runner.fallback) == ("int8", "")
    assert (d1_and_coverage(fast) > d1_and_coverage(estimator) - 0.04).all()


@pytest.mark.slow
def test_its_int8_graph_is_explicit_symmetric_and_safe():
    model = onnx.load(graph_file(ModelFolder("fast"), ONNX_INT8))
    kinds = [node.op_type for node in model.graph.node]
    assert kinds.count("DequantizeLinear") == 12 * 4 * 2
    assert unsafe_forms(model) == (0, 0)


def test_a_frames_answer_does_not_depend_on_its_batch(street):
    model = ModelFolder("fast")
    graph = Graph(model, ONNX_INT8)
    frames = [graph_inputs(model.manifest, one.rgb[:, 240:590], one.camera) for one in street]
    both = graph({name: np.concatenate([one[name] for one in frames]) for name in frames[0]})
    for slot, one in enumerate(frames):
        assert np.abs(both["log_depth"][slot] - graph(one)["log_depth"][0]).mean() < 0.02
    assert np.abs(both["log_depth"][0] - both["log_depth"][1]).mean() > 0.02


def test_a_cuda_graph_could_hold_it():
    network = load_network(ModelFolder("fast"))
    inputs = torch.zeros(1, 56, 140, 3, dtype=torch.uint8), torch.zeros(1, 4)
    with forbid_host_traffic():
        outputs = network(*inputs)
    assert all(output.isfinite().all() for output in outputs)  # though every patch is alike


def test_a_users_own_folder_named_fast_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert ModelFolder("fast").path == FAST_MODEL
    (tmp_path / "fast").mkdir()
    seal(tmp_path / "fast", ModelFolder().manifest)
    assert not ModelFolder("fast").manifest.fast


@pytest.mark.slow
@pytest.mark.tensorrt
def test_tensorrt_compiles_it_for_a_rig(cli, tmp_path, request):
    camera = request.config.rootpath / "config" / "example_camera.yaml"
    cli(
        "build-engine",
        "--model",
        "fast",
        "--camera-info",
        camera,
        "--cameras",
        6,
        "--out",
        tmp_path,
    )
    (engine,) = tmp_path.glob("*_mixed_batch6_*.engine")
    assert engine.stat().st_size > 20e6
