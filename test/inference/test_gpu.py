"""The real thing. `make gpu` runs these; without a GPU they skip."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.frames import assert_alike
from uq_perception import Estimator, PerceptionError

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["tensorrt", "torch"])
def backend(request):
    if request.param == "torch":
        if not pytest.importorskip("torch").cuda.is_available():
            pytest.skip("needs a GPU that torch can use")
        return "torch"
    try:
        from uq_perception.inference.backends.cuda import gpu_name
        from uq_perception.inference.backends.tensorrt_build import import_tensorrt

        gpu_name(), import_tensorrt()
    except (ImportError, PerceptionError) as error:
        pytest.skip(f"needs a GPU, TensorRT and cuda-bindings: {error}")
    return "tensorrt"


@pytest.mark.parametrize(("precision", "tolerance"), [("mixed", 0.05), ("fp32", 0.02)])
def test_the_gpu_matches_the_cpu_from_any_thread(
    backend, precision, tolerance, real_model, estimator, street, monkeypatch, caplog
):
    monkeypatch.setenv("UQ_PRECISION", precision)
    gpu, samples = Estimator(real_model, backend), street * 3
    with ThreadPoolExecutor(3) as pool:
        predictions = list(pool.map(lambda sample: gpu(sample.rgb, sample.camera), samples))
    for sample, prediction in zip(samples, predictions, strict=True):
        assert_alike(prediction, estimator(sample.rgb, sample.camera), tolerance)
    assert "without a CUDA graph" not in caplog.text
