import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from select import select

import numpy as np
import pytest
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.parameter import Parameter

from support.datasets import write_image
from support.frames import scene
from support.rig import image, info, until
from uq_perception.io.messages.image import image_array
from uq_perception.ros.parameters import FIELDS

ROOT = Path(__file__).parents[2]


def change(rig, transition):
    client = rig.probe.create_client(ChangeState, "uq_perception/change_state")
    assert client.wait_for_service(10)
    answer = client.call_async(ChangeState.Request(transition=Transition(id=transition)))
    until(answer.done)
    return answer.result().success


@pytest.fixture
def process(tiny_model):
    started = []

    def start(*parameters):
        namespace = f"/process_{os.getpid()}_{len(started)}"
        command = [sys.executable, "-m", "uq_perception", "node", "--ros-args"]
        for parameter in (f"model:={tiny_model}", *parameters):
            command += ["-p", parameter]
        command += ["-r", f"__ns:={namespace}"]
        started.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True))
        return started[-1], namespace

    yield start
    for one in started:
        one.kill()
        one.communicate()


def test_a_manager_may_cycle_the_node_and_make_invalid_requests(rig):
    node = rig(autostart=False)
    node.diagnosis("not active: unconfigured")
    threads = threading.active_count()
    for _ in range(3):
        assert not change(node, Transition.TRANSITION_ACTIVATE)
        assert change(node, Transition.TRANSITION_CONFIGURE)
        assert change(node, Transition.TRANSITION_ACTIVATE)
        assert not change(node, Transition.TRANSITION_CONFIGURE)
        assert node.connect().depth(image(scene()), info()).shape == (96, 320)
        assert change(node, Transition.TRANSITION_DEACTIVATE)
        until(lambda: node.images.get_subscription_count() == 0)
        assert change(node, Transition.TRANSITION_CLEANUP)
    assert threading.active_count() == threads


def test_a_failed_configure_names_its_cause_and_can_be_mended(rig, tiny_model):
    node = rig(autostart=False, model="/no/such/model")
    assert not change(node, Transition.TRANSITION_CONFIGURE)
    node.diagnosis("/no/such/model is not a model folder")
    assert node.node.set_parameters([Parameter("model", value=str(tiny_model))])[0].successful
    assert change(node, Transition.TRANSITION_CONFIGURE)


def test_bad_values_are_refused_with_the_reason(rig):
    node = rig().node
    for name, value, reason in [
        ("confidence", 1.5, "0.99"),
        ("confidence", 2, "0.99"),
        ("confidence", float("nan"), "0.99"),
        ("confidence", "high", "must be a float"),
        ("camera_pitch", 90.0, "60"),
        ("backend", "gpu", "one of auto, tensorrt, cpu, torch"),
        ("model", "/other", "only while unconfigured"),
    ]:
        (result,) = node.set_parameters([Parameter(name, value=value)])
        assert not result.successful
        assert reason in result.reason
    assert node.settings.confidence == 0.9


def test_confidence_changes_while_running(rig):
    node = rig(["depth_upper"]).connect()
    wide = image_array(node.serve(image(scene()), info())["depth_upper"])
    assert node.node.set_parameters([Parameter("confidence", value=0.5)])[0].successful
    assert (image_array(node.serve(image(scene()), info())["depth_upper"]) < wide).all()


def test_the_parameter_file_and_the_node_agree(rig):
    node = rig().node
    listed = yaml.safe_load((ROOT / "config" / "perception.yaml").read_text())
    defaults = {name: spec.default for name, spec in FIELDS.items()}
    assert listed["/**"]["ros__parameters"] == pytest.approx(defaults, nan_ok=True)
    for name, spec in FIELDS.items():
        descriptor = node.describe_parameter(name)
        assert descriptor.description
        limited = descriptor.floating_point_range or ".nan" in descriptor.additional_constraints
        assert bool(limited) == isinstance(spec.default, float)


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("confidence:=7.0", "confidence must be a float from 0.5 to 0.99"),
        ("camera_info_url:=/none.yaml", "/none.yaml"),
    ],
)
def test_a_bad_start_ends_with_the_cause(process, parameter, cause):
    node, _ = process(parameter)
    log = node.communicate(timeout=30)[1]
    assert node.returncode == 1
    assert cause in log
    assert "Traceback" not in log


def test_an_all_white_bonnet_mask_is_refused(rig, tmp_path):
    write_image(tmp_path / "mask.png", np.full((96, 320), 255, np.uint8))
    node = rig(autostart=False, bonnet_mask=str(tmp_path / "mask.png"))
    assert not change(node, Transition.TRANSITION_CONFIGURE)
    node.diagnosis("bonnet_mask is 100% white")


def test_ending_the_node_during_inference_is_clean(rig, tiny_model):
    """The network is busy in native code for longer than the node waits for it."""
    script = """
import sys, numpy, cv2
from uq_perception.cli.main import main
from uq_perception.inference.onnx_graph import Graph
from uq_perception.ros import node
def busy(*_):
    print("inferring", flush=True)
    while True:
        cv2.medianBlur(numpy.zeros((300, 300), "u1"), 9)
Graph.__call__, node.JOIN_S = busy, 0.1
sys.exit(main())
"""
    namespace = f"/ending_{os.getpid()}"
    command = [sys.executable, "-c", script, "node", "--ros-args", "-r", f"__ns:={namespace}"]
    command += ["-p", f"model:={tiny_model}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as node:
        try:
            camera = rig(namespace=namespace)
            until(
                lambda: (
                    camera.send(image(scene()), info()) and select([node.stdout], [], [], 0.2)[0]
                ),
                60,
            )
        finally:
            node.send_signal(signal.SIGINT)
        log = node.communicate(timeout=20)[1]
    assert node.returncode == 0, log
    assert "terminate" not in log


@pytest.mark.slow
def test_memory_is_flat_over_5000_frames_and_sigint_is_clean(process, rig):
    node, namespace = process("output_scale:=1")
    camera = rig(["depth", "uncertainty", "sky_mask"], namespace=namespace).connect(60)
    frames = [image(scene(seed)) for seed in range(3)]
    calibration = info()
    resident_mb = []
    for number in range(5001):
        camera.serve(frames[number % 3], calibration)
        if number in (500, 5000):
            pages = int(Path(f"/proc/{node.pid}/statm").read_text().split()[1])
            resident_mb.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    assert resident_mb[1] - resident_mb[0] < 5  # one leaked depth map a frame would be 550

    camera.send(frames[0], calibration)
    node.send_signal(signal.SIGINT)
    log = node.communicate(timeout=10)[1]
    assert node.returncode == 0
    assert "Traceback" not in log
    assert "running cpu in fp32" in log
