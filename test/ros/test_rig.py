"""Several cameras on one node."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from rclpy.parameter import Parameter

from support.frames import ROAD, ROAD_CAMERA, scene
from support.rig import Rig, image, info, until, values
from support.tiny_model import write_tiny_model
from uq_perception import PerceptionError
from uq_perception.io.messages.image import image_array
from uq_perception.ros.inputs import camera as camera_inputs
from uq_perception.ros.node import PerceptionNode

EXAMPLE = Path(__file__).parents[2] / "config" / "surround.yaml"


@pytest.fixture
def surround(ros, tiny_model):
    """Starts one node, and gives a `Rig` for each of its cameras. The first holds the node."""
    made = []

    def make(names, **parameters):
        own = {"model": str(tiny_model), "backend": "cpu", "cameras": names} | parameters
        made.append(Rig(own, camera=names[0]))
        for name in names[1:]:
            made.append(Rig(None, namespace=made[0].namespace, camera=name))
        for one in made:
            until(one.images.get_subscription_count)
        time.sleep(0.2)
        return made

    yield make
    for one in made:
        one.close()


def test_outputs_add_nothing_for_the_executor_to_poll(surround):
    """Else its work for each incoming message grows with the rig, and starves the workers."""
    node = surround(["left", "right"])[0].node
    outputs = [one for one in node.publishers if "/uq_perception/left/" in one.topic_name]
    assert len(outputs) > 10
    assert not any(one.event_handlers for one in outputs)


def test_each_camera_has_its_own_topics_mount_and_settings(surround):
    own = {"high.camera_height": 2.4, "high.output_scale": 0.5}
    low, high = surround(["low", "high"], camera_height=1.2, camera_pitch=0.0, **own)
    near = low.depth(image(ROAD), info(ROAD_CAMERA))
    far = high.depth(image(ROAD), info(ROAD_CAMERA), frame_id="other")
    assert (near.shape, far.shape) == ((96, 320), (48, 160))
    assert np.median(far[44]) / np.median(near[88:90]) == pytest.approx(2, rel=0.03)
    assert not low.heard

    def change(name, value):
        return low.node.set_parameters([Parameter(name, value=value)])[0]

    assert change("output_scale", 0.25).successful
    assert [one.depth(image(scene()), info()).shape[0] for one in (low, high)] == [24, 48]
    assert change("high.output_scale", 1.0).successful
    assert [one.depth(image(scene(1)), info()).shape[0] for one in (low, high)] == [24, 96]
    assert "only while unconfigured" in change("low.rectified", False).reason
    assert change("low.confidence", 2.0).reason.startswith("low.confidence must be a float from")


def test_a_dead_broken_or_stuck_camera_touches_no_other(surround, monkeypatch):
    release = threading.Event()
    decode = camera_inputs.image_rgb

    def stuck_on_one(message):
        assert message.header.frame_id != "stuck" or release.wait(20)
        return decode(message)

    monkeypatch.setattr(camera_inputs, "image_rgb", stuck_on_one)
    good, dead, broken, stuck = surround(["good", "dead", "broken", "stuck"])
    stuck.send(image(scene()), info(), frame_id="stuck")
    seeds = iter(range(1000))

    def drive():
        assert "bad frame" in broken.status(image(scene(), data=b""), info()).message
        assert np.isfinite(good.depth(image(scene(next(seeds))), info())).all()

    dead.diagnosis(f"no image: nothing on {good.namespace}/dead/image", drive, 5)
    broken.diagnosis("bad frame", drive)
    release.set()
    assert not any(kind in good.reports[-1].message for kind in ("no image", "bad", "failure"))
    assert values(good.reports[-1])["frames_dropped"] == "0"


def test_eight_cameras_share_one_batched_engine_and_keep_their_own_answers(
    surround, device, tmp_path
):
    from uq_perception import Estimator

    model = write_tiny_model(tmp_path, batched=True)
    cameras = surround([f"c{n}" for n in range(8)], model=str(model), backend="tensorrt")
    cameras[0].depth(image(scene(99)), info())
    device.corrupt = lambda name, found: time.sleep(0.03 * (name == "novelty")) or found
    cpu = Estimator(model, "cpu")
    sent = [one.send(image(scene(n)), info(ROAD_CAMERA)) for n, one in enumerate(cameras)]
    for n, (one, sent_ns) in enumerate(zip(cameras, sent, strict=True)):
        depth = until(lambda one=one, at=sent_ns: one.heard.get(at, {}).get("depth"))
        np.testing.assert_allclose(image_array(depth), cpu(scene(n), ROAD_CAMERA).depth, 1e-4)
    until(
        lambda: (
            cameras[0].reports and float(values(cameras[0].reports[-1]).get("mean_batch", 0)) > 1
        )
    )
    assert sum("batch8" in name for name in device.built) == 1


def node_with(**parameters):
    return PerceptionNode(
        parameter_overrides=[Parameter(n, value=v) for n, v in parameters.items()]
    )


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"cameras": [f"c{n}" for n in range(9)]}, "at most 8 cameras, not 9"),
        ({"cameras": "front, rear"}, "a list of names"),
        ({"cameras": ["a", "a"]}, "names a twice"),
        ({"cameras": ["front-left"]}, "cannot be a camera's name"),
        ({"cameras": ["a"], "a.camera_hieght": 1.0}, "no parameter 'a.camera_hieght'"),
        ({"cameras": ["a"], "b.camera_height": 1.0}, "the cameras are a"),
        ({"camera_hieght": 0.5}, "did you mean 'camera_height'"),
        ({"front.camera_height": 0.5}, "without `cameras`, set 'camera_height'"),
        ({"cameras": ["a"], "a.model": "fast"}, "no parameter 'a.model'"),
        ({"cameras": ["a"], "a.camera_height": 165.0}, "a.camera_height must be a float from"),
        ({"cameras": ["a", "b"], "self_calibration_file": "x"}, "file of its own"),
    ],
)
def test_a_rig_that_cannot_be_meant_is_refused(ros, parameters, cause):
    with pytest.raises(PerceptionError, match=cause):
        node_with(**parameters)


def test_the_example_gives_six_cameras_a_mount_each(ros):
    listed = yaml.safe_load(EXAMPLE.read_text())["/**"]["ros__parameters"]
    own = {f"{c}.{name}": value for c in listed["cameras"] for name, value in listed.pop(c).items()}
    node = node_with(**listed, **own)
    heights_m = [node.get_parameter(f"{name}.camera_height").value for name in listed["cameras"]]
    shared_m = node.settings.camera_height
    node.destroy_node()
    assert [height_m or shared_m for height_m in heights_m] == [1.5] * 3 + [1.55] * 3
