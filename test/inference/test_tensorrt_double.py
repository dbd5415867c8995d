"""The TensorRT backend's own logic, against `support.gpu_double`. This is not a GPU run."""

import gc
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support.frames import CAMERA, assert_alike, scene
from support.tiny_model import write_tiny_model
from uq_perception import Estimator, PerceptionError
from uq_perception.inference import backends
from uq_perception.inference.backends import open_backend
from uq_perception.inference.backends.runner import KEPT_SESSIONS, Job
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import inputs_at
from uq_perception.system.file_cache import sha256
from uq_perception.system.stopwatch import Stopwatch

CALIBRATION = Path(__file__).parents[2] / "config" / "example_camera.yaml"
SIZE = (644, 196)  # the input size that `CAMERA` selects


@pytest.fixture
def model(tiny_model):
    return ModelFolder(tiny_model)


@pytest.fixture
def driver(monkeypatch):
    """`auto` finds an NVIDIA driver."""
    monkeypatch.setattr(backends, "find_library", lambda name: "libcuda.so.1")


def job(model, seed=0, outputs=None, size=SIZE):
    manifest = model.manifest
    inputs = inputs_at(
        manifest, size, scene(seed), [size[0] / 2, size[1] / 2, seed / 10, 0], CAMERA
    )
    return Job(inputs, frozenset(outputs or manifest.outputs), Stopwatch())


def assert_as_on_the_cpu(model, jobs, answers):
    for one, found, expected in zip(jobs, answers, open_backend("cpu", model)(jobs), strict=True):
        for name in one.outputs:
            assert (found[name].dtype, found[name].shape) == (np.float32, expected[name].shape)
            np.testing.assert_allclose(found[name], expected[name], 1e-4, 1e-6, err_msg=name)


def assert_serves(runner, model):
    jobs = [job(model)]
    assert_as_on_the_cpu(model, jobs, runner(jobs))


def engines(device):
    """The precision, and any batch, of each engine built so far."""
    return [re.search("196_(.*)_tensorrt", name)[1] for name in device.built]


def wrong_in(device, word):
    device.corrupt = lambda name, values: values + (word in device.running.name)


def test_frames_of_two_sizes_match_the_cpu_from_any_thread(tiny_model, device):
    gpu = Estimator(tiny_model, "tensorrt")
    cpu = Estimator(tiny_model, "cpu")
    frames = [scene(0), scene(1, 200, 150), scene(2), scene(3, 200, 150)]
    frames[2][:30, :, 2] = 255  # sky
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(lambda rgb: gpu(rgb, CAMERA), frames))
    for rgb, prediction in zip(frames, predictions, strict=True):
        assert_alike(prediction, cpu(rgb, CAMERA), 1e-4)


def test_one_engine_serves_every_output_size(tiny_model, device):
    gpu = Estimator(tiny_model, "tensorrt")
    for width, height in ((320, 96), (20, 9)):
        assert gpu(scene(), CAMERA, output_size=(width, height)).depth.shape == (height, width)
    assert engines(device) == ["mixed"]


def test_only_the_named_outputs_are_copied_back(model, device):
    gpu = open_backend("tensorrt", model)
    gpu([job(model)])
    device.downloaded_bytes = 0
    (found,) = gpu([job(model, 1, ["sky_logit", "novelty"])])
    assert found.keys() == {"sky_logit", "novelty"}
    assert device.downloaded_bytes == sum(values.nbytes for values in found.values())


def test_outputs_outlive_later_frames_and_the_backend(model, device):
    gpu = open_backend("tensorrt", model)
    jobs = [job(model, seed) for seed in range(3)]
    answers = gpu(jobs)
    del gpu
    gc.collect()
    assert_as_on_the_cpu(model, jobs, answers)


def test_what_cannot_be_captured_is_enqueued(model, device, caplog):
    device.capturable = False
    assert_serves(open_backend("tensorrt", model), model)
    assert "without a CUDA graph" in caplog.text


def test_device_memory_is_bounded_however_many_input_sizes_come(device, tmp_path):
    sizes = [(28 * side, 28) for side in range(1, KEPT_SESSIONS + 3)]
    manifest = write_tiny_model(tmp_path) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"input_sizes": sizes}))
    model = ModelFolder(tmp_path)
    gpu = open_backend("tensorrt", model)
    allocations = []
    for size in sizes:
        gpu([job(model, size=size)])
        allocations.append(len(device.memory))
    assert allocations[-1] == allocations[KEPT_SESSIONS - 1] > allocations[0]


def test_memory_is_freed_with_the_backend(model, device):
    gpu = open_backend("tensorrt", model)
    gpu([job(model)])
    assert device.memory
    del gpu
    gc.collect()
    assert not device.memory
    assert not device.pinned


def builds_after_a_start(model, device):
    assert_serves(open_backend("tensorrt", model), model)
    return len(device.built)


def test_a_second_start_compiles_nothing(model, device):
    assert builds_after_a_start(model, device) == 1
    assert not device.kernel_caches_read
    assert builds_after_a_start(model, device) == 1
    assert device.kernel_caches_read


def test_a_damaged_engine_is_rebuilt(model, device, tmp_path):
    builds_after_a_start(model, device)
    engine = tmp_path / "cache" / "engines" / device.built[0]
    engine.write_bytes(engine.read_bytes()[:-1] + b"?")  # TensorRT itself would not notice
    assert builds_after_a_start(model, device) == 2


def test_an_engine_that_does_not_load_is_rebuilt_once(model, device, tmp_path):
    builds_after_a_start(model, device)
    engine = tmp_path / "cache" / "engines" / device.built[0]
    engine.write_bytes(b"for another driver")
    engine.with_suffix(".engine.sha256").unlink()
    device.loadable = lambda data: data != b"for another driver"
    assert builds_after_a_start(model, device) == 2
    assert builds_after_a_start(model, device) == 2


@pytest.mark.parametrize(
    ("batched", "cameras", "stem"),
    [
        (True, 1, "_644x196_mixed"),
        (True, 3, "_644x196_mixed_batch3"),
        (False, 3, "m_644x196_mixed"),
    ],
)
def test_a_prebuilt_engine_is_found_under_its_released_name(
    device, tmp_path, batched, cameras, stem
):
    import tensorrt_rtx

    model = ModelFolder(write_tiny_model(tmp_path, batched=batched))
    open_backend("tensorrt", model, cameras).prepare(SIZE)
    graph = sha256(tmp_path / "model_mixed.onnx")[:16]
    name = f"{graph}{stem}_tensorrt_rtx-{tensorrt_rtx.__version__}_portable.engine"
    shutil.move(tmp_path / "cache" / "engines" / name, tmp_path)
    assert_serves(open_backend("tensorrt", model, cameras), model)
    assert device.built == [name]


@pytest.mark.parametrize(("asked", "built"), [("", "mixed"), ("FP32", "fp32"), ("int8", "mixed")])
def test_the_precision_that_is_asked_for_chooses_the_engine(
    model, device, monkeypatch, asked, built
):
    monkeypatch.setenv("UQ_PRECISION", asked)
    assert_serves(open_backend("tensorrt", model), model)
    assert engines(device) == [built]


def test_only_the_cpu_runs_a_fast_model_in_int8(monkeypatch):
    monkeypatch.setenv("UQ_PRECISION", "int8")
    fast = ModelFolder("fast")
    assert backends.precisions("tensorrt", fast) == ["mixed", "fp32"]
    assert backends.precisions("cpu", fast) == ["int8", "fp32"]


def test_an_unknown_precision_is_refused(model, monkeypatch):
    monkeypatch.setenv("UQ_PRECISION", "int4")
    with pytest.raises(PerceptionError, match="mixed or fp32"):
        open_backend("tensorrt", model)


def test_nodes_that_start_together_build_once(model, device):
    nodes = [open_backend("tensorrt", model) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda node: node.prepare(SIZE), nodes))
    assert engines(device) == ["mixed"]


@pytest.mark.parametrize(
    ("output", "fault", "cause"),
    [
        ("log_depth", lambda v: np.full_like(v, v.mean()), "log_depth is off by .*upgrade"),
        ("log_scale", lambda v: v * np.nan, "log_scale is not finite"),
        ("class_id", lambda v: v + 1, "class_id is off by"),
    ],
)
def test_a_miscompiled_engine_never_serves(tiny_model, device, output, fault, cause):
    device.corrupt = lambda name, values: fault(values) if name == output else values
    gpu = Estimator(tiny_model, "tensorrt")
    for _ in range(2):
        with pytest.raises(PerceptionError, match=cause):
            gpu(scene(), CAMERA)
    assert engines(device) == ["mixed", "fp32"]


def test_a_wrong_engine_gives_way_to_fp32(model, device):
    wrong_in(device, "mixed")
    gpu = open_backend("tensorrt", model)
    assert_serves(gpu, model)
    assert "in fp32, on double sm87 16 SMs 8 GiB, because the mixed" in gpu.fallback


def test_a_wrong_engine_is_not_tried_at_the_next_start(model, device):
    wrong_in(device, "mixed")
    open_backend("tensorrt", model)([job(model)])
    ran = set()
    device.corrupt = lambda name, values: ran.add(device.running.name) or values
    later = open_backend("tensorrt", model)
    assert_serves(later, model)
    assert "remembered in" in later.fallback
    assert not any("mixed" in name for name in ran)
    assert engines(device) == ["mixed", "fp32"]


def test_stored_engines_that_are_all_wrong_are_refused_at_start(tiny_model, device):
    wrong_in(device, "mixed")
    Estimator(tiny_model, "tensorrt")(scene(), CAMERA)
    wrong_in(device, "fp32")
    with pytest.raises(PerceptionError, match="does not reproduce the model's reference"):
        Estimator(tiny_model, "tensorrt")


def test_auto_goes_on_to_another_backend(model, device, driver):
    wrong_in(device, "196")
    runner = open_backend("auto", model)
    assert runner.name == "tensorrt"
    assert_serves(runner, model)
    assert runner.name == "cpu"
    assert runner.fallback.startswith("running cpu in fp32, on the CPU, because")


@pytest.mark.parametrize(
    ("major", "chosen"), [(7, "cpu"), (9, "cpu"), (10, "cpu"), (12, "tensorrt")]
)
def test_tensorrt_rtx_builds_nothing_for_a_gpu_that_it_cannot_use(
    model, device, driver, major, chosen
):
    device.major = major
    runner = open_backend("auto", model)
    assert_serves(runner, model)
    assert runner.name == chosen
    assert bool(device.built) == (chosen == "tensorrt")
    assert ("install NVIDIA's tensorrt" in runner.fallback) == (chosen == "cpu")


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
    assert engines(device) == ["mixed", "fp32"]


def test_a_batch_gives_each_frame_its_own_outputs(device, tmp_path):
    model = ModelFolder(write_tiny_model(tmp_path, batched=True))
    gpu = open_backend("tensorrt", model, 3)
    jobs = [job(model, seed, model.manifest.outputs[seed:]) for seed in range(3)]
    assert_as_on_the_cpu(model, jobs, gpu(jobs))
    assert_as_on_the_cpu(model, jobs[1:], gpu(jobs[1:]))
    assert engines(device) == ["mixed_batch3"]


def test_an_engine_that_mixes_up_a_batch_gives_way_to_single_frames(device, tmp_path):
    model = ModelFolder(write_tiny_model(tmp_path, batched=True))
    device.corrupt = lambda name, values: values[:1] if name == "log_depth" else values
    gpu = open_backend("tensorrt", model, 3)
    jobs = [job(model, seed) for seed in range(3)]
    assert_as_on_the_cpu(model, jobs, gpu(jobs))
    assert engines(device) == ["mixed_batch3", "mixed"]
    assert "on a batch of 2" in gpu.fallback


def test_build_engine_keeps_only_an_engine_that_passed(tiny_model, device, cli, tmp_path):
    def build(out, **options):
        given = "--model", tiny_model, "--camera-info", CALIBRATION, "--out", tmp_path / out
        said = cli("build-engine", *given, **options)
        return said, [path.name.split("_")[2] for path in (tmp_path / out).glob("*.engine")]

    wrong_in(device, "196")
    assert build("a", fails="does not reproduce")[1] == []
    wrong_in(device, "mixed")
    said, kept = build("b")
    assert kept == ["fp32"]
    assert "passed its self-test" in said
    assert "in fp32" in said
    wrong_in(device, "nothing")
    assert build("c")[1] == ["mixed"]


def test_one_bad_frame_is_caught_though_its_map_was_not_asked_for(tiny_model, device):
    gpu = Estimator(tiny_model, "tensorrt")
    with pytest.raises(PerceptionError, match="non-finite epistemic"):
        gpu(np.maximum(scene(), np.uint8([255, 0, 0])), CAMERA, outputs=["sky"])
    assert np.isfinite(gpu(scene(), CAMERA).depth).all()


def test_tensorrt_by_name_never_falls_back(tiny_model, device, driver, monkeypatch):
    from support.gpu_double import Status

    monkeypatch.setattr(device, "cudaGetDeviceProperties", lambda _: Status.cudaErrorNoDevice)
    with pytest.raises(PerceptionError, match="no usable NVIDIA GPU"):
        Estimator(tiny_model, "tensorrt")
    assert Estimator(tiny_model, "auto").backend == "cpu"
