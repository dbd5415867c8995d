"""The TensorRT backend's own logic, against `support.gpu_double`. This is not a GPU run."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.frames import CAMERA, assert_alike, scene
from uq_perception import Estimator, PerceptionError
from uq_perception.inference.backends.runner import KEPT_SESSIONS

tensorrt_engine = pytest.importorskip("uq_perception.inference.backends.tensorrt_engine")


@pytest.fixture
def builds(monkeypatch):
    """The names of the network engines built so far."""
    names, build = [], tensorrt_engine.build_engine

    def counted(plan, path):
        names.extend([plan.name] * ("image" in plan.shapes))
        build(plan, path)

    monkeypatch.setattr(tensorrt_engine, "build_engine", counted)
    return names


def test_frames_of_two_sizes_match_the_cpu_from_any_thread(tiny_model, device):
    gpu, cpu = Estimator(tiny_model, "tensorrt"), Estimator(tiny_model, "cpu")
    frames = [scene(0), scene(1, 200, 150), scene(2), scene(3, 200, 150)]
    frames[2][:30, :, 2] = 255  # sky
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(lambda rgb: gpu(rgb, CAMERA), frames))
    for rgb, prediction in zip(frames, predictions, strict=True):
        assert_alike(prediction, cpu(rgb, CAMERA), 1e-4)
    assert device.calls["cudaStreamCreateWithFlags"] == 1


def test_a_frame_is_one_launch_and_copies_back_only_what_was_asked_for(tiny_model, device):
    gpu = Estimator(tiny_model, "tensorrt")
    gpu(scene(), CAMERA)
    device.calls.clear()
    device.downloaded_bytes = 0
    gpu(scene(1), CAMERA, outputs=["sky"])
    assert device.calls == {"cudaGraphLaunch": 1, "cudaMemcpyAsync": 5, "cudaStreamSynchronize": 1}
    for_the_road_check = 3 * 92 * 28 * 4
    assert device.downloaded_bytes == 320 * 96 + 7 * 4 + for_the_road_check


def test_what_cannot_be_captured_is_enqueued(tiny_model, device, caplog):
    device.capturable = False
    prediction = Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
    assert_alike(prediction, Estimator(tiny_model, "cpu")(scene(), CAMERA), 1e-4)
    assert "without a CUDA graph" in caplog.text


def test_device_memory_is_bounded_and_given_back(tiny_model, device):
    gpu, counts = Estimator(tiny_model, "tensorrt"), []
    for width in range(20, 22 + KEPT_SESSIONS):
        gpu(scene(), CAMERA, output_size=(width, 9))
        counts.append(len(device.memory))
    assert counts[-1] == counts[-3] > counts[-4]
    del gpu
    gc.collect()
    assert not device.memory
    assert not device.pinned


def test_a_cached_engine_is_reused_and_a_damaged_or_stale_one_rebuilt(
    tiny_model, device, builds, tmp_path
):
    def serve():
        Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
        return len(builds)

    assert [serve(), serve()] == [1, 1]
    engine = tmp_path / "cache" / "engines" / builds[0]
    engine.write_bytes(engine.read_bytes()[:-1] + b"?")  # TensorRT itself would not notice
    assert serve() == 2
    engine.write_bytes(b"for another driver")
    engine.with_suffix(".engine.sha256").unlink()
    device.loadable = lambda plan: plan != b"for another driver"
    assert [serve(), serve()] == [3, 3]


def test_each_precision_has_its_own_engine(tiny_model, device, builds, monkeypatch):
    for precision in ("", "FP32"):
        monkeypatch.setenv("UQ_PRECISION", precision)
        Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
    assert [name.split("_")[1:3] for name in builds] == [["644x196", "mixed"], ["644x196", "fp32"]]
    monkeypatch.setenv("UQ_PRECISION", "int4")
    with pytest.raises(PerceptionError, match="mixed or fp32"):
        Estimator(tiny_model, "tensorrt")


def test_nodes_that_start_together_build_once(tiny_model, device, builds):
    nodes = [Estimator(tiny_model, "tensorrt")._model.runner for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        engines = list(pool.map(lambda n: n._engine(n._planner.network((644, 196))), nodes))
    assert all(engines)
    assert len(builds) == 1


@pytest.mark.parametrize(
    ("output", "fault", "cause"),
    [
        ("log_depth", lambda v: np.full_like(v, v.mean()), "log_depth is off by .*UQ_PRECISION"),
        ("log_scale", lambda v: v * np.nan, "log_scale is not finite"),
        ("uncertainty", lambda v: v * 1.1, "of the uncertainty map wrong"),
    ],
)
def test_a_miscompiled_engine_never_serves(tiny_model, device, builds, output, fault, cause):
    device.corrupt = lambda name, values: fault(values) if name == output else values
    gpu = Estimator(tiny_model, "tensorrt")
    for _ in range(2):
        with pytest.raises(PerceptionError, match=cause):
            gpu(scene(), CAMERA)
    assert len(builds) == 1


def test_a_stored_engine_that_is_wrong_is_refused_at_start(tiny_model, device):
    Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
    device.corrupt = lambda name, values: values + 0.1
    with pytest.raises(PerceptionError, match="does not reproduce the model's reference"):
        Estimator(tiny_model, "tensorrt")


def test_one_bad_frame_is_caught_though_its_map_was_not_asked_for(tiny_model, device):
    gpu = Estimator(tiny_model, "tensorrt")
    with pytest.raises(PerceptionError, match="non-finite epistemic"):
        gpu(np.maximum(scene(), np.uint8([255, 0, 0])), CAMERA, outputs=["sky"])
    assert np.isfinite(gpu(scene(), CAMERA).depth).all()


def test_tensorrt_by_name_never_falls_back(tiny_model, device, monkeypatch):
    from support.gpu_double import Status

    monkeypatch.setattr(device, "cudaGetDeviceProperties", lambda _: Status.cudaErrorNoDevice)
    with pytest.raises(PerceptionError, match="no usable NVIDIA GPU"):
        Estimator(tiny_model, "tensorrt")
    assert Estimator(tiny_model, "auto").backend == "cpu"
