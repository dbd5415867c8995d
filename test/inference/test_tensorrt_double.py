"""The TensorRT backend's own logic, against `support.gpu_double`. This is not a GPU run."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support.frames import CAMERA, assert_alike, scene
from support.tiny_model import write_tiny_model
from uq_perception import Estimator, PerceptionError
from uq_perception.inference import backends
from uq_perception.inference.backends.runner import KEPT_SESSIONS, Job
from uq_perception.inference.maps import ALL_MAPS, SOME_CONSTANTS, Request
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import graph_inputs
from uq_perception.system.stopwatch import Stopwatch

CALIBRATION = Path(__file__).parents[2] / "config" / "example_camera.yaml"


def networks(device):
    """The precision, and any batch, of each network engine built so far."""
    return [re.search("196_(.*)_tensorrt", n)[1] for n in device.built if n[:4] != "maps"]


def wrong_in(device, word):
    device.corrupt = lambda name, values: values + (word in device.running.name)


def test_frames_of_two_sizes_match_the_cpu_from_any_thread(tiny_model, device):
    gpu, cpu = Estimator(tiny_model, "tensorrt"), Estimator(tiny_model, "cpu")
    frames = [scene(0), scene(1, 200, 150), scene(2), scene(3, 200, 150)]
    frames[2][:30, :, 2] = 255  # sky
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(lambda rgb: gpu(rgb, CAMERA), frames))
    for rgb, prediction in zip(frames, predictions, strict=True):
        assert_alike(prediction, cpu(rgb, CAMERA), 1e-4)
    assert device.calls["cudaStreamCreateWithFlags"] == 1


def test_a_frame_makes_and_copies_back_only_what_was_asked_for(tiny_model, device):
    gpu = Estimator(tiny_model, "tensorrt")
    gpu(scene(), CAMERA)
    device.calls.clear()
    device.downloaded_bytes, made = 0, set()
    device.corrupt = lambda name, values: made.add(name) or values
    gpu(scene(1), CAMERA, outputs=["sky"])
    assert device.calls == {"cudaGraphLaunch": 2, "cudaMemcpyAsync": 7, "cudaStreamSynchronize": 1}
    coarse = (5 * 92 * 28 + 2) * 4
    assert device.downloaded_bytes == 320 * 96 + coarse
    assert "sky" in made
    assert "anomaly" not in made


def test_maps_that_are_kept_stay_as_they_were_and_pin_bounded_memory(
    tiny_model, device, monkeypatch
):
    from uq_perception.inference.backends import cuda

    monkeypatch.setattr(cuda, "MAX_PINNED_BYTES", 2_000_000)
    device.pageable = True
    gpu, cpu = Estimator(tiny_model, "tensorrt"), Estimator(tiny_model, "cpu")
    kept = [gpu(scene(seed), CAMERA) for seed in range(8)]
    assert sum(map(len, device.pinned.values())) < 2_500_000  # the input's buffer is the rest
    for seed, prediction in enumerate(kept):
        assert_alike(prediction, cpu(scene(seed), CAMERA), 1e-4)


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


def test_a_cached_engine_is_reused_and_a_damaged_or_stale_one_rebuilt(tiny_model, device, tmp_path):
    def serve():
        Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
        return len(networks(device))

    assert [serve(), device.kernel_caches_read, serve()] == [1, 0, 1]
    assert device.kernel_caches_read
    engine = tmp_path / "cache" / "engines" / device.built[0]
    engine.write_bytes(engine.read_bytes()[:-1] + b"?")  # TensorRT itself would not notice
    assert serve() == 2
    engine.write_bytes(b"for another driver")
    engine.with_suffix(".engine.sha256").unlink()
    device.loadable = lambda plan: plan != b"for another driver"
    assert [serve(), serve()] == [3, 3]


def test_each_precision_has_its_own_engine(tiny_model, device, monkeypatch):
    for precision in ("", "FP32", "int8"):  # which only a fast model has
        monkeypatch.setenv("UQ_PRECISION", precision)
        Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
    assert networks(device) == ["mixed", "fp32"]
    monkeypatch.setenv("UQ_PRECISION", "int4")
    with pytest.raises(PerceptionError, match="mixed or fp32"):
        Estimator(tiny_model, "tensorrt")


def test_an_older_folder_is_mended_for_its_build(tiny_model, device, tmp_path, monkeypatch):
    from uq_perception.inference.backends.tensorrt_build import Planner, build_engine
    from uq_perception.model import safe_graph

    mended = []
    monkeypatch.setattr(safe_graph, "make_safe", lambda graph: mended.append(0) or graph)
    for folder, count in ((write_tiny_model(tmp_path, batched=True), 0), (tiny_model, 1)):
        build_engine(Planner(ModelFolder(folder), "mixed").network((28, 28)), tmp_path / "engine")
        assert len(mended) == count


def test_nodes_that_start_together_build_once(tiny_model, device):
    nodes = [Estimator(tiny_model, "tensorrt")._model.runner for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda node: node.prepare((644, 196), (320, 96)), nodes))
    assert len(device.built) == len(set(device.built)) == 4


@pytest.mark.parametrize(
    ("output", "fault", "cause"),
    [
        ("log_depth", lambda v: np.full_like(v, v.mean()), "log_depth is off by .*upgrade"),
        ("log_scale", lambda v: v * np.nan, "log_scale is not finite"),
        ("uncertainty", lambda v: v * 1.1, "of the uncertainty map wrong"),
    ],
)
def test_a_miscompiled_engine_never_serves(tiny_model, device, output, fault, cause):
    device.corrupt = lambda name, values: fault(values) if name == output else values
    gpu = Estimator(tiny_model, "tensorrt")
    for _ in range(2):
        with pytest.raises(PerceptionError, match=cause):
            gpu(scene(), CAMERA)
    assert networks(device) == ["mixed", "fp32"]


def test_a_wrong_engine_gives_way_to_fp32_and_is_not_tried_again(tiny_model, device):
    wrong_in(device, "mixed")
    expected = Estimator(tiny_model, "cpu")(scene(), CAMERA)
    first = Estimator(tiny_model, "tensorrt")
    assert_alike(first(scene(), CAMERA), expected, 1e-4)
    assert "in fp32, on double sm87 16 SMs, because the mixed" in first._model.runner.fallback

    ran = set()
    device.corrupt = lambda name, values: ran.add(device.running.name) or values
    later = Estimator(tiny_model, "tensorrt")
    assert_alike(later(scene(), CAMERA), expected, 1e-4)
    assert "remembered in" in later._model.runner.fallback
    assert not any("mixed" in name for name in ran)
    assert networks(device) == ["mixed", "fp32"]


def test_stored_engines_that_are_all_wrong_are_refused_at_start(tiny_model, device):
    wrong_in(device, "mixed")
    Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
    wrong_in(device, "fp32")
    with pytest.raises(PerceptionError, match="does not reproduce the model's reference"):
        Estimator(tiny_model, "tensorrt")


def test_auto_goes_on_to_another_backend(tiny_model, device, monkeypatch):
    monkeypatch.setattr(backends, "find_library", lambda name: "libcuda.so.1")
    wrong_in(device, "196")
    gpu = Estimator(tiny_model, "auto")
    assert gpu.backend == "tensorrt"
    assert_alike(gpu(scene(), CAMERA), Estimator(tiny_model, "cpu")(scene(), CAMERA), 1e-6)
    assert gpu.backend == "cpu"
    assert gpu._model.runner.fallback.startswith("running cpu in fp32, on the CPU, because")


@pytest.mark.parametrize(("major", "chosen"), [(9, "cpu"), (10, "cpu"), (12, "tensorrt")])
def test_tensorrt_rtx_builds_nothing_for_a_data_centre_gpu(
    tiny_model, device, monkeypatch, major, chosen
):
    monkeypatch.setattr(backends, "find_library", lambda name: "libcuda.so.1")
    device.major = major
    gpu = Estimator(tiny_model, "auto")
    gpu(scene(), CAMERA)
    assert gpu.backend == chosen
    assert bool(device.built) == (chosen == "tensorrt")
    assert ("install NVIDIA's tensorrt" in gpu._model.runner.fallback) == (chosen == "cpu")


@pytest.mark.parametrize(("provider", "chosen"), [("CUDA", "onnxruntime-cuda"), ("CPU", "cpu")])
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnxruntime_counts_as_cuda_only_if_it_really_took_it(
    tiny_model, device, monkeypatch, provider, chosen
):
    import onnxruntime

    monkeypatch.setattr(backends, "find_library", lambda name: "libcuda.so.1")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "get_providers", lambda _: [f"{provider}ExecutionProvider"]
    )
    wrong_in(device, "196")
    gpu = Estimator(tiny_model, "auto")
    gpu(scene(), CAMERA)
    assert gpu.backend == chosen


def test_a_build_that_fails_is_not_repeated_for_every_frame(tiny_model, device, monkeypatch):
    from uq_perception.inference.backends import tensorrt_store
    from uq_perception.inference.self_test import EngineError

    def fail(plan, path):
        device.built.append(plan.name)
        raise EngineError("out of memory")

    monkeypatch.setattr(tensorrt_store, "build_engine", fail)
    gpu = Estimator(tiny_model, "tensorrt")
    for _ in range(3):
        with pytest.raises(PerceptionError, match="out of memory"):
            gpu(scene(), CAMERA)
    assert networks(device) == ["mixed", "fp32"]


@pytest.mark.parametrize("mixes_up", [False, True])
def test_a_batch_gives_each_frame_its_own_maps_or_is_given_up(device, tmp_path, mixes_up):
    model = ModelFolder(write_tiny_model(tmp_path, batched=True))
    if mixes_up:  # every frame gets the first one's depth
        device.corrupt = lambda name, values: values[:1] if name == "log_depth" else values
    jobs = [
        Job(
            graph_inputs(model.manifest, scene(n), CAMERA),
            Request(frozenset(ALL_MAPS[n:]), size, SOME_CONSTANTS._replace(camera_sigma=n)),
            Stopwatch(),
        )
        for n, size in enumerate([(320, 96), (20, 9), (320, 96)])
    ]
    gpu, cpu = (backends.open_backend(name, model, 3) for name in ("tensorrt", "cpu"))
    for found, expected in zip(gpu(jobs), cpu(jobs), strict=True):
        assert found.keys() == expected.keys()
        for name, values in found.items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-6)
    assert networks(device) == ["mixed_batch3", "mixed"][: 1 + mixes_up]
    assert ("on a batch of 2" in gpu.fallback) == mixes_up


def test_build_engine_keeps_only_an_engine_that_passed(tiny_model, device, cli, tmp_path):
    def build(out, **options):
        given = "--model", tiny_model, "--camera-info", CALIBRATION, "--out", tmp_path / out
        said = cli("build-engine", *given, **options)
        return said, [path.name.split("_")[2] for path in (tmp_path / out).glob("*.engine")]

    wrong_in(device, "196")
    assert build("a", fails="does not reproduce")[1] == []
    wrong_in(device, "mixed")
    said, kept = build("b")
    assert (kept, "passed its self-test" in said, "in fp32" in said) == (["fp32"], True, True)
    wrong_in(device, "nothing")
    assert build("c")[1] == ["mixed"]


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
