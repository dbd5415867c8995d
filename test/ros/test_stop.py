"""`~/stop`, `~/reset_calibration` and a mount that changes while active, over real DDS."""

import itertools
import threading
import time

import numpy as np
import pytest
import yaml
from rclpy.parameter import Parameter
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from support.frames import CAMERA, scene
from support.manual import ROOT
from support.rig import image, info, until, values
from uq_perception import PerceptionError
from uq_perception.calibration.saved import SavedCalibration, write_saved
from uq_perception.geometry.camera import view_angles_rad
from uq_perception.geometry.mount import Mount
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.ros.node import PerceptionNode

SEEDS = itertools.count()


def stops_of(one):
    heard = []
    one.probe.create_subscription(Bool, "uq_perception/stop", lambda m: heard.append(m.data), 50)
    until(lambda: heard)
    return heard


def send_until(one, heard, stop, picture=lambda: scene(next(SEEDS))):
    def reached():
        one.send(image(picture()), info())
        time.sleep(0.05)
        return heard[-1] == stop

    until(reached, 3)


def test_stop_is_true_but_for_a_fresh_trusted_frame(rig):
    one = rig(camera_height=1.65, max_frame_age=0.6).connect()
    heard = stops_of(one)
    assert all(heard)
    send_until(one, heard, False)
    until(lambda: heard[-1], 1.5)  # no more frames come
    send_until(one, heard, False)
    send_until(one, heard, True, lambda: scene() * 0)
    send_until(one, heard, False)
    one.node.trigger_deactivate()
    until(lambda: heard[-1], 0.5)


def test_with_no_scale_the_vehicle_is_stopped(rig):
    one = rig().connect()
    heard = stops_of(one)
    for _ in range(5):
        found = values(one.status(image(scene(next(SEEDS))), info()))
        time.sleep(0.1)
    assert (found["scale_source"], found["trusted"]) == ("none", "false")
    assert all(heard)


def test_stop_ticks_at_10_hz_while_the_model_loads(rig, monkeypatch):
    load = LoadedModel.__init__
    monkeypatch.setattr(LoadedModel, "__init__", lambda *given: time.sleep(2) or load(*given))
    one = rig(autostart=False)
    heard = stops_of(one)
    loading = threading.Thread(target=one.node.trigger_configure)
    loading.start()
    heard.clear()
    time.sleep(1.5)
    assert 10 <= len(heard) <= 18
    assert all(heard)
    loading.join()


def test_the_twist_mux_example_locks_navigation_on_that_topic(rig):
    mux = yaml.safe_load((ROOT / "config/twist_mux.yaml").read_text())
    settings = mux["twist_mux"]["ros__parameters"]
    (lock,) = settings["locks"].values()
    one = rig()
    topics = {p.topic_name.removeprefix(one.namespace): p.msg_type for p in one.node.publishers}
    assert topics[lock["topic"]] is Bool
    assert lock["timeout"] > 0.2
    assert settings["topics"]["navigation"]["priority"] < lock["priority"]


def reset(one):
    client = one.probe.create_client(Trigger, "uq_perception/reset_calibration")
    assert client.wait_for_service(5)
    call = client.call_async(Trigger.Request())
    until(call.done, 5)
    return call.result()


def test_a_reset_forgets_the_calibration_and_its_file(rig, tmp_path):
    path = tmp_path / "front.json"
    known = {"view_rad": view_angles_rad(CAMERA, 320, 96), "given": Mount(), "model": ""}
    write_saved(SavedCalibration(mount=Mount(2.0, 0, 0), scale=1, interval_factor=1, **known), path)
    one = rig(self_calibration_file=str(path)).connect()
    assert values(one.status(image(scene(0)), info()))["scale_source"] == "height"
    assert reset(one).success
    assert not path.exists()
    assert values(one.status(image(scene(1)), info()))["scale_source"] == "none"
    assert reset(one).success


def test_a_reset_deletes_no_other_file(rig, tmp_path):
    path = tmp_path / "front.json"
    path.write_text("notes")
    answer = reset(rig(self_calibration_file=str(path)))
    assert not answer.success
    assert "is not a saved self-calibration" in answer.message
    assert path.read_text() == "notes"


def test_the_mount_may_change_while_active(rig):
    one = rig(camera_height=1.0).connect()
    before = one.depth(image(scene(0)), info())
    assert one.node.set_parameters([Parameter("camera_height", value=2.0)])[0].successful
    assert np.nanmedian(one.depth(image(scene(0)), info()) / before) == pytest.approx(2, rel=0.02)


def test_a_strange_name_is_refused_only_if_it_was_meant_for_this_node(ros):
    overrides = [Parameter("robot_description", value="")]
    PerceptionNode(parameter_overrides=overrides).destroy_node()
    with pytest.raises(PerceptionError, match="no parameter 'robot_description'; did you mean"):
        PerceptionNode(own_names=["robot_description"], parameter_overrides=overrides)
