"""The backends on a real GPU. `make gpu` runs these, and fails if TensorRT's skip."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import needs
from support.frames import assert_alike
from uq_perception import Estimator, PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.stream import CameraStream

pytestmark = pytest.mark.gpu


def require(backend):
    if backend == "torch":
        needs.require("torch")
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs gpu: torch finds none")
        return
    try:
        from uq_perception.inference.backends.cuda import gpu_name
        from uq_perception.inference.backends.tensorrt_build import import_tensorrt

        gpu_name()
        import_tensorrt()
    except (ImportError, PerceptionError) as error:
        pytest.skip(f"needs gpu: {error}")


def processed(model, samples, threads):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda one: CameraStream(model).process(one.frame()), samples))


@pytest.mark.parametrize("backend", ["tensorrt", "torch"])
@pytest.mark.parametrize(("precision", "tolerance"), [("mixed", 0.05), ("fp32", 0.02)])
def test_the_gpu_matches_the_cpu_from_any_thread(
    backend, precision, tolerance, real_model, street, monkeypatch, caplog, request
):
    require(backend)
    estimator = request.getfixturevalue("estimator")
    monkeypatch.setenv("UQ_PRECISION", precision)
    model = LoadedModel(ModelFolder(real_model), backend)
    samples = street * 3
    results = processed(model, samples, threads=3)
    assert not model.runner.fallback
    for sample, result in zip(samples, results, strict=True):
        assert_alike(result.prediction, estimator(sample.rgb, sample.camera), tolerance)
    assert "without a CUDA graph" not in caplog.text


def test_six_cameras_on_one_tensorrt_engine_match_the_cpu(street, monkeypatch):
    require("tensorrt")
    path = os.environ.get("UQ_MODEL", "fast")
    monkeypatch.setenv("UQ_PRECISION", "fp32")
    cpu = Estimator(path, "cpu")
    samples = street * 6
    monkeypatch.setenv("UQ_PRECISION", "mixed")
    model = LoadedModel(ModelFolder(path), "tensorrt", cameras=6)
    results = processed(model, samples, threads=6)
    assert not model.runner.fallback
    assert model.runner.max_batch == 6
    for sample, result in zip(samples, results, strict=True):
        expected = cpu(sample.rgb, sample.camera)
        ground = ~(expected.sky | result.prediction.sky)
        assert (
            np.median(np.abs(result.prediction.depth[ground] / expected.depth[ground] - 1)) < 0.03
        )
