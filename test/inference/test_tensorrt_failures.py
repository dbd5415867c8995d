"""Each way in which TensorRT fails to start, against `support.gpu_double`. No GPU runs here."""

from dataclasses import replace
from unittest import mock

import pytest

from support.frames import CAMERA, scene
from support.tiny_model import write_tiny_model
from uq_perception import Estimator, PerceptionError
from uq_perception.core.frame import Frame
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.rectify import Lens
from uq_perception.inference import backends
from uq_perception.inference.backends import tensorrt_build
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import size_for_mounted
from uq_perception.pipeline.stream import CameraStream

SIZE = (644, 196)
FRAME = Frame(scene(), Lens(CAMERA, CAMERA))


def raising(error):
    return mock.Mock(side_effect=error)


def no_runtime(device, patch):
    patch("tensorrt_rtx.Runtime", raising(TypeError("factory function returned nullptr")))


def no_builder(device, patch):
    patch("support.gpu_double._BUILT", {})
    patch("tensorrt_rtx.Builder", raising(TypeError("factory function returned nullptr")))


def not_installed(device, patch):
    patch(tensorrt_build, "find_spec", lambda name: None)


def broken_library(device, patch):
    patch(tensorrt_build, "import_module", raising(OSError("libnvinfer.so.10: no such file")))


def no_context(device, patch):
    patch(device, "_context", lambda *_: None)


def no_memory(device, patch):
    from support.gpu_double import Status

    patch(device, "cudaMalloc", lambda size: Status.cudaErrorMemoryAllocation)


def no_first_run(device, patch):
    from support.gpu_double import Status

    patch(device, "cudaStreamSynchronize", lambda stream: Status.cudaErrorLaunchFailure)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (no_runtime, "tensorrt-cu12"),
        (no_builder, "tensorrt-cu12"),
        (not_installed, "nvidia-jetpack"),
        (broken_library, "nvidia-jetpack"),
        (no_context, "close what else uses the GPU"),
        (no_memory, "close what else uses the GPU"),
        (no_first_run, "cudaErrorLaunchFailure"),
    ],
)
def test_auto_goes_on_to_the_cpu_and_says_why_and_tensorrt_by_name_gives_the_remedy(
    tiny_model, device, monkeypatch, fault, remedy
):
    monkeypatch.setattr(backends, "find_library", lambda name: "libcuda.so.1")
    fault(device, monkeypatch.setattr)
    model = LoadedModel(ModelFolder(tiny_model), "auto")
    CameraStream(model).process(FRAME)
    assert model.runner.fallback.startswith("running cpu in fp32, on the CPU, because")
    assert remedy in model.runner.fallback
    with pytest.raises(PerceptionError, match=remedy):
        Estimator(tiny_model, "tensorrt")(scene(), CAMERA)


def test_a_batch_that_does_not_fit_gives_way_to_single_frames(device, tmp_path, monkeypatch):
    from support.gpu_double import Status

    allocate = device.cudaMalloc
    full = Status.cudaErrorMemoryAllocation
    monkeypatch.setattr(device, "cudaMalloc", lambda size: full if size > 2e6 else allocate(size))
    model = LoadedModel(ModelFolder(write_tiny_model(tmp_path, batched=True)), "tensorrt", 6)
    CameraStream(model).process(FRAME)
    assert (model.runner.name, model.runner.max_batch) == ("tensorrt", 1)
    assert "cudaMalloc failed" in model.runner.fallback


def test_a_stream_keeps_its_engine_whatever_its_roll_becomes(tiny_model, device):
    model = LoadedModel(ModelFolder(tiny_model), "tensorrt")
    assert size_for_mounted(model.manifest, replace(CAMERA, roll_deg=25), (320, 96)) != SIZE
    stream = CameraStream(model)
    for roll_deg in (0, 25, -3):
        result = stream.process(replace(FRAME, mount=Mount(1.65, 0, roll_deg)))
        assert result.maps.depth.shape == (96, 320)
    assert len(device.built) == 1


def test_an_engine_of_another_power_mode_is_named_as_the_build_begins(
    tiny_model, device, tmp_path, caplog
):
    model = ModelFolder(tiny_model)
    name = tensorrt_build.Planner(model, "mixed").plan(SIZE).name.replace("portable", "Orin-8-SMs")
    (tmp_path / "cache" / "engines").mkdir(parents=True)
    (tmp_path / "cache" / "engines" / name).touch()
    backends.open_backend("tensorrt", model).prepare(SIZE)
    assert f"{name} is for another TensorRT, GPU or power mode" in caplog.text


@pytest.mark.parametrize(
    ("version", "precision", "strongly_typed"),
    [("10.3.0", "mixed", True), ("10.3.0", "fp32", False), ("11.1.0", "fp32", True)],
)
def test_full_tensorrt_keeps_its_timings_and_its_last_resort_is_true_fp32(
    tiny_model, device, tmp_path, monkeypatch, version, precision, strongly_typed
):
    """Full TensorRT does not install with no GPU, so this holds only our calls to its builder."""
    trt = mock.MagicMock(__name__="tensorrt", __version__=version)
    monkeypatch.setattr(tensorrt_build, "import_tensorrt", lambda: trt)
    monkeypatch.setattr(tensorrt_build, "trt_logger", lambda: None)
    builder = trt.Builder()
    builder.build_serialized_network.return_value = b"engine"
    config = builder.create_builder_config()
    config.get_timing_cache().serialize.return_value = b"timings"
    for size in (SIZE, (574, 322)):
        plan = tensorrt_build.Planner(ModelFolder(tiny_model), precision).plan(size)
        tensorrt_build.build_engine(plan, tmp_path / plan.name)
    assert plan.name.endswith("_double-sm87-16-SMs-8-GiB.engine")
    assert config.create_timing_cache.call_args_list == [mock.call(b""), mock.call(b"timings")]
    assert bool(builder.create_network.call_args.args[0]) == strongly_typed
    assert (mock.call(trt.BuilderFlag.TF32) in config.clear_flag.mock_calls) == (
        precision == "fp32"
    )
