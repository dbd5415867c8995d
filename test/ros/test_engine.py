"""The node around its backend. TensorRT here is `support.gpu_double`: this is not a GPU run."""

import threading
import time

import numpy as np
import pytest
from rcl_interfaces.srv import GetParameters

from support.frames import scene
from support.rig import image, info, until, values
from uq_perception.inference.backends import onnx_cpu
from uq_perception.io.messages.image import image_array
from uq_perception.ros import conversions, diagnostics


def test_a_build_shows_in_diagnostics_and_leaves_the_executor_free(rig, device, monkeypatch):
    from uq_perception.inference.backends import tensorrt_store

    release = threading.Event()
    build = tensorrt_store.build_engine
    monkeypatch.setattr(tensorrt_store, "build_engine", lambda *a: (release.wait(20), build(*a)))
    monkeypatch.setattr(diagnostics, "HANG_S", 0.1)
    node = rig(backend="tensorrt", max_frame_age=0.2).connect()
    sent_ns = node.send(image(scene()), info())
    node.diagnosis("building")
    report = node.diagnosis("building: a TensorRT engine for the network at 644 x 196")
    assert "backend failure" not in report.message

    client = node.probe.create_client(GetParameters, "uq_perception/get_parameters")
    assert client.wait_for_service(5)
    until(client.call_async(GetParameters.Request(names=["backend"])).done, 5)
    release.set()
    late = until(lambda: node.heard.get(sent_ns, {}).get("status")).status[0]
    assert (values(late)["trusted"], late.message[:5]) == ("false", "stale")
    assert np.isfinite(node.depth(image(scene(1)), info())).all()


def test_the_engine_is_built_from_the_first_camera_info_before_any_image(rig, device):
    node = rig(backend="tensorrt").connect()
    assert not device.built
    node.infos.publish(info())
    until(lambda: device.built)
    assert np.isfinite(node.depth(image(scene()), info())).all()
    assert len(device.built) == 1


def test_a_wrong_engine_publishes_nothing_and_names_the_remedy(rig, device):
    device.corrupt = lambda name, values: values * 0
    node = rig(backend="tensorrt").connect()
    assert "upgrade TensorRT" in node.status(image(scene()), info()).message
    assert not any("depth" in answers for answers in node.heard.values())
    node.diagnosis("backend failure: the fp32 engine of TensorRT")


def test_a_fallback_serves_and_shows_in_diagnostics(rig, device):
    device.corrupt = lambda name, values: values * ("mixed" not in device.running.name)
    node = rig(backend="tensorrt", max_frame_age=30.0).connect()
    assert np.isfinite(node.depth(image(scene()), info())).all()
    report = node.diagnosis("fallback: running tensorrt in fp32")
    assert "because the mixed engine of TensorRT" in report.message


def test_publishing_one_frame_overlaps_inference_on_the_next(rig, monkeypatch):
    inferences = []
    convert = conversions.image_message
    run = onnx_cpu.Graph.__call__
    monkeypatch.setattr(onnx_cpu.Graph, "__call__", lambda *a: inferences.append(0) or run(*a))

    def after_the_next_inference(*arguments):
        until(lambda: len(inferences) == 2, 5)
        return convert(*arguments)

    monkeypatch.setattr(conversions, "image_message", after_the_next_inference)
    node = rig().connect()
    first_ns = node.send(image(scene(0)), info())
    until(lambda: inferences)
    time.sleep(0.1)
    second = node.serve(image(scene(1)), info())
    first = node.heard[first_ns]
    assert not np.array_equal(image_array(first["depth"]), image_array(second["depth"]))
    stages = values(first["status"].status[0])
    assert 50 < float(stages["publish_ms"]) < float(stages["latency_ms"])
    assert float(stages["engine_ms"]) == pytest.approx(25, abs=25)
