"""The real thing. `make gpu` runs these, and fails if TensorRT's skip, as they do without a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.frames import assert_alike
from uq_perception import Estimator, PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.stream import CameraStream

pytestmark = pytest.mark.gpu


def require(backend):
    if backend == "torch":
        if not pytest.importorskip("torch").cuda.is_available():
            pytest.skip("needs a GPU that torch can use")
        return
    try:
        from uq_perception.inference.backends.cuda import gpu_name
        from uq_perception.inference.backends.tensorrt_build import import_tensorrt

        gpu_name(), import_tensorrt()
    except (ImportError, PerceptionError) as error:
        pytest.skip(f"needs a GPU, TensorRT and cuda-bindings: {error}")


@pytest.mark.parametrize("backend", ["tensorrt", "torch"])
@pytest.mark.parametrize(("precision", "tolerance"), [("mixed", 0.05), ("fp32", 0.02)])
def test_the_gpu_matches_the_cpu_from_any_thread(
    backend, precision, tolerance, real_model, street, monkeypatch, caplog, request
):
    require(backend)
    estimator = request.getfixturevalue("estimator")
    monkeypatch.setenv("UQ_PRECISION", precision)
    gpu, samples = Estimator(real_model, backend), street * 3
    with ThreadPoolExecutor(3) as pool:
        predictions = list(pool.map(lambda sample: gpu(sample.rgb, sample.camera), samples))
    assert not gpu._model.runner.fallback
    for sample, prediction in zip(samples, predictions, strict=True):
        assert_alike(prediction, estimator(sample.rgb, sample.camera), tolerance)
    assert "without a CUDA graph" not in caplog.text


@pytest.mark.parametrize("precision", ["mixed", "int8"])
def test_six_cameras_on_the_fast_tensorrt_engine_match_the_cpu(precision, street, monkeypatch):
    require("tensorrt")
    monkeypatch.setenv("UQ_PRECISION", "fp32")
    cpu, samples = Estimator("fast", "cpu"), street * 6
    monkeypatch.setenv("UQ_PRECISION", precision)
    model = LoadedModel(ModelFolder("fast"), "tensorrt", cameras=6)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda one: CameraStream(model).process(one.frame()), samples))
    assert not model.runner.fallback
    assert model.runner.max_batch == 6
    for sample, result in zip(samples, results, strict=True):
        expected = cpu(sample.rgb, sample.camera)
        ground = ~(expected.sky | result.prediction.sky)
        assert (
            np.median(np.abs(result.prediction.depth[ground] / expected.depth[ground] - 1)) < 0.03
        )
