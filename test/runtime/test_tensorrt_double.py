"""The TensorRT backend's own logic, against doubles specced from the real bindings.

ONNX Runtime stands in for the engine and host memory for the device. This is not a GPU run.
"""

import ctypes
import json
import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnxruntime
import pytest

from support.frames import CAMERA, scene
from uq_perception import Estimator, PerceptionError
from uq_perception.runtime.graph import OUTPUTS

trt = pytest.importorskip("tensorrt_rtx")
cudart = pytest.importorskip("cuda.bindings.runtime")
SUCCESS = cudart.cudaError_t.cudaSuccess


@pytest.fixture
def model(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    shutil.copy(folder / "model.onnx", folder / "model_mixed.onnx")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["checksums"]["model_mixed.onnx"] = manifest["checksums"]["model.onnx"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.fixture
def device(model, monkeypatch):
    """Work is queued, and happens only when the stream is waited for."""
    memory, queue = {}, []

    def allocate(size):
        block = ctypes.create_string_buffer(size)
        memory[ctypes.addressof(block)] = block
        return SUCCESS, ctypes.addressof(block)

    def wait(_):
        while queue:
            queue.pop(0)()
        return (SUCCESS,)

    def copy(to, source, size, *_):
        queue.append(lambda: ctypes.memmove(to, source, size))
        return (SUCCESS,)

    for name, double in {
        "cudaGetDeviceProperties": lambda _: (
            SUCCESS,
            SimpleNamespace(name=b"x", major=8, minor=7),
        ),
        "cudaStreamCreate": lambda: (SUCCESS, cudart.cudaStream_t(7)),
        "cudaStreamDestroy": lambda _: (SUCCESS,),
        "cudaStreamSynchronize": wait,
        "cudaMemcpyAsync": copy,
        **dict.fromkeys(("cudaMalloc", "cudaMallocHost"), allocate),
        **dict.fromkeys(("cudaFree", "cudaFreeHost"), memory.pop),
    }.items():
        monkeypatch.setattr(cudart, name, double)

    session = onnxruntime.InferenceSession(str(model / "model.onnx"))

    def new_context():
        shapes, addresses = {"camera": (1, 3)}, {}

        def view(name):
            dtype = np.uint8 if name == "image" else np.float32
            return np.frombuffer(memory[addresses[name]], dtype).reshape(shapes[name])

        def run():
            outputs = session.run(OUTPUTS, {name: view(name) for name in ("image", "camera")})
            for name, values in zip(OUTPUTS, outputs, strict=True):
                view(name)[...] = values

        def set_shape(name, shape):
            shapes.update(dict.fromkeys(OUTPUTS, (1, 1, shape[1] // 7, shape[2] // 7)))
            shapes.update({name: shape, "novelty": (1, 2)})
            return True

        context = mock.Mock(spec=trt.IExecutionContext)
        context.set_input_shape.side_effect = set_shape
        context.get_tensor_shape.side_effect = lambda name: trt.Dims(shapes[name])
        context.set_tensor_address.side_effect = lambda name, at: not addresses.update({name: at})
        context.execute_async_v3.side_effect = lambda _: not queue.append(run)
        return context

    engine, runtime = mock.Mock(spec=trt.ICudaEngine), mock.Mock(spec=trt.Runtime)
    engine.create_execution_context.side_effect = new_context
    runtime.deserialize_cuda_engine.side_effect = lambda plan: None if plan == b"bad" else engine
    monkeypatch.setattr(trt, "Runtime", lambda _: runtime)
    return memory


def test_frames_of_two_sizes_match_the_cpu_and_reuse_their_buffers(model, device):
    gpu, cpu = Estimator(model, "tensorrt"), Estimator(model, "cpu")
    frames = [scene(0), scene(1, 200, 150), scene(2), scene(3, 200, 150)]
    for rgb, prediction in zip(frames, [gpu(rgb, CAMERA) for rgb in frames], strict=True):
        np.testing.assert_array_equal(prediction.uncertainty, cpu(rgb, CAMERA).uncertainty)
    assert len(device) == 2 * 2 * (2 + len(OUTPUTS))


def test_a_cached_engine_is_reused_and_a_damaged_one_rebuilt(model, device, tmp_path):
    Estimator(model, "tensorrt")(scene(), CAMERA)
    (engine,) = (tmp_path / "cache" / "engines").iterdir()
    built_ns = engine.stat().st_mtime_ns
    Estimator(model, "tensorrt")(scene(), CAMERA)
    assert engine.stat().st_mtime_ns == built_ns
    engine.write_bytes(b"bad")
    Estimator(model, "tensorrt")(scene(), CAMERA)
    assert engine.stat().st_size > 1000


def test_tensorrt_by_name_never_falls_back(model, monkeypatch):
    monkeypatch.setattr(
        cudart, "cudaGetDeviceProperties", lambda _: (cudart.cudaError_t.cudaErrorNoDevice, None)
    )
    with pytest.raises(PerceptionError, match="no usable NVIDIA GPU"):
        Estimator(model, "tensorrt")
    assert Estimator(model, "auto").backend == "cpu"
