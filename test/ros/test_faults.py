"""Each fault is named in /diagnostics, and the next good frame is served."""

import itertools
import threading
import time

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float32

from support.frames import ROAD, ROAD_CAMERA, scene
from support.rig import compressed, image, info, until, values
from uq_perception.inference.backends import onnx_cpu
from uq_perception.io.messages.header import stamp_ns
from uq_perception.ros import conversions, worker
from uq_perception.ros.diagnostics import Health


def stream(node, change=lambda rgb: rgb, **options):
    seeds = itertools.count()
    return lambda: node.send(image(change(scene(next(seeds)))), info(), **options)


def before_inference(monkeypatch, action):
    run = onnx_cpu.Graph.__call__

    def delayed(self, inputs):
        action()
        return run(self, inputs)

    monkeypatch.setattr(onnx_cpu.Graph, "__call__", delayed)


def test_bad_frames_are_dropped_counted_and_named(rig):
    node = rig().connect()
    cases = [
        (image(scene(), data=b""), "truncated"),
        (image(scene(), data=bytes(5000)), "truncated"),
        (image(scene(), width=0, height=0, data=b""), "empty"),
        (image(scene(), step=640), "step is 640"),
        (image(scene(), encoding="32FC1"), "'32FC1' is not supported"),
        (image(scene(), width=20000, height=20000), "size limit"),
    ]
    for frame, cause in cases:
        status = node.status(frame, info())
        assert cause in status.message
        assert values(status)["trusted"] == "false"
        assert node.depth(image(scene()), info()).shape == (96, 320)
    assert values(node.diagnosis("bad frame"))["frames_dropped"] == str(len(cases))


def test_bad_compressed_frames_are_dropped_and_named(rig):
    node = rig(image_transport="compressed").connect()
    jpeg = cv2.imencode(".jpg", scene())[1].tobytes()
    huge = cv2.imencode(".png", np.zeros((16, 9000), np.uint8))[1]
    for data, cause in [
        (b"", "empty"),
        (b"not a picture", "undecodable"),
        (jpeg[: len(jpeg) // 2], "truncated"),
        (huge, "size limit"),
    ]:
        assert cause in node.status(compressed(data), info()).message
    assert node.depth(compressed(jpeg), info()).shape == (96, 320)


def test_a_healthy_stream_is_ok_and_its_end_is_noticed(rig):
    node = rig(camera_height=1.65).connect()
    assert node.diagnosis("ok", stream(node)).level == DiagnosticStatus.OK
    report = node.diagnosis("no image")
    assert report.level == DiagnosticStatus.ERROR
    assert f"{node.namespace}/image" in report.message


def test_no_calibration(rig):
    node = rig().connect()
    assert (
        "no image"
        not in node.diagnosis("no calibration", lambda: node.send(image(scene()))).message
    )


def test_incompatible_qos(rig):
    node = rig(image_qos=qos_profile_sensor_data, autostart=False)
    node.node.declare_parameter(
        f"qos_overrides.{node.namespace}/image.subscription.reliability", "reliable"
    )
    node.node.trigger_configure()
    node.node.trigger_activate()
    assert "Best effort publisher" in node.diagnosis("incompatible QoS", stream(node)).message


def test_stale_frames_are_served_but_not_trusted(rig):
    node = rig(["free_space", "obstacles"], camera_height=1.65).connect()
    assert node.serve(image(ROAD), info(ROAD_CAMERA))["free_space"].width > 100
    answers = node.serve(image(ROAD), info(ROAD_CAMERA), stamp=Time(sec=int(time.time()) - 30))
    assert values(answers["status"])["trusted"] == "false"
    assert (answers["free_space"].width, answers["obstacles"].width > 0) == (0, True)
    node.diagnosis("stale")


def test_a_frame_that_is_answered_late_frees_no_space(rig, monkeypatch):
    before_inference(monkeypatch, lambda: time.sleep(0.6))
    node = rig(["free_space"], camera_height=1.65, max_frame_age=0.4).connect()
    answers = node.serve(image(ROAD), info(ROAD_CAMERA))
    assert "stale: the frame was answered" in answers["status"].message
    assert answers["free_space"].width == 0


def test_a_wrong_clock_is_named(rig):
    ahead = rig().connect().status(image(scene()), info(), stamp=Time(sec=int(time.time()) + 3600))
    assert "wrong clock: frames are stamped" in ahead.message
    unset = rig(use_sim_time=True).connect().status(image(scene()), info())
    assert "nothing has come on /clock" in unset.message
    assert values(ahead)["trusted"] == values(unset)["trusted"] == "false"


def test_a_frame_that_overtakes_the_clock_is_no_fault(rig):
    node = rig(use_sim_time=True, camera_height=1.65).connect()
    clock = node.probe.create_publisher(Clock, "/clock", 1)
    until(clock.get_subscription_count)
    sent_ns = node.send(image(scene()), info(), stamp=Time(sec=500))
    time.sleep(0.1)
    clock.publish(Clock(clock=Time(sec=500)))
    assert until(lambda: node.heard.get(sent_ns, {}).get("status")).status[0].message == "ok"


def test_a_second_camera_on_the_topic_is_named(rig):
    node = rig(camera_height=1.65).connect()
    assert node.status(image(scene(0)), info()).message == "ok"
    status = node.status(image(scene(1)), info(), frame_id="rear")
    assert "mixed cameras: the frame_id is 'rear'" in status.message
    assert values(status)["trusted"] == "false"
    assert node.status(image(scene(2)), info()).message == "ok"


def test_a_driver_that_cycles_its_buffers_stops_keeping_a_costmap_current(rig):
    node = rig(["obstacles", "free_space"]).connect()
    seeds = itertools.cycle(range(4))
    node.diagnosis("frozen", lambda: node.send(image(scene(next(seeds))), info()))
    time.sleep(0.1)
    assert values(node.status(image(scene(0)), info()))["outputs"] == "free_space"
    assert values(node.status(image(scene(9)), info()))["outputs"] == "obstacles free_space"


@pytest.mark.parametrize(("owner", "culprit"), [(conversions, "image_message"), (Health, "status")])
def test_an_error_in_publishing_or_reporting_costs_one_frame(rig, monkeypatch, owner, culprit):
    calls = []

    def broken(*_):
        if threading.current_thread().name == worker.THREAD_NAME:
            calls.append(0)
        raise RuntimeError("out of order")

    node = rig(camera_height=1.65).connect()
    with monkeypatch.context() as patch:
        patch.setattr(owner, culprit, broken)
        node.send(image(scene()), info())
        until(lambda: calls)
        time.sleep(0.1)
    assert "inference" not in node.diagnosis("internal error: RuntimeError").message
    assert node.serve(image(scene(1)), info())["status"].message == "ok"


def test_a_fault_with_two_causes_lists_both(rig):
    node = rig(max_frame_age=3600.0).connect()
    stamp = Time(sec=int(time.time()))
    both = "frozen: the stamp does not advance. Also, the same pictures"
    node.diagnosis(both, lambda: node.send(image(scene()), info(), stamp=stamp))


def test_the_log_says_when_a_fault_begins_and_ends(rig, capfd):
    node = rig(camera_height=1.65).connect()
    node.diagnosis("no image")
    node.diagnosis("ok", stream(node))
    log = capfd.readouterr().err
    assert log.index("no image: nothing on") < log.index("no image has ended")


def test_a_wrong_type_of_speed_is_named_as_such(rig):
    node = rig(autostart=False)
    node.probe.create_publisher(Float32, "odometry", 1)
    node.node.trigger_configure()
    node.node.trigger_activate()
    report = node.diagnosis("wrong type: ")
    assert "is a std_msgs/msg/Float32, and not one of nav_msgs/msg/Odometry" in report.message


def test_a_frozen_picture_or_stamp(rig):
    node = rig().connect()
    node.diagnosis("frozen: the same pictures", lambda: node.send(image(scene()), info()))
    node.diagnosis("frozen: the stamp", stream(node, stamp=Time(sec=int(time.time()) + 99)))


@pytest.mark.parametrize(("grey", "cause"), [(3, "black"), (252, "washed out"), (120, "covered")])
def test_a_blinded_camera_frees_no_space(rig, grey, cause):
    node = rig(["free_space"], camera_height=1.65).connect()
    assert node.serve(image(ROAD), info(ROAD_CAMERA))["free_space"].width > 100
    answers = node.serve(image(np.full((96, 320, 3), grey, np.uint8)), info(ROAD_CAMERA))
    assert answers["free_space"].width == 0
    assert values(answers["status"])["trusted"] == "false"
    assert cause in node.diagnosis("blinded").message


def test_a_short_buffer_publishes_no_obstacles_and_no_free_space(rig):
    node = rig(["obstacles", "free_space"], camera_height=1.65).connect()
    short = image(np.vstack([ROAD[:56], 0 * ROAD[56:]]))
    assert "of the frame is blank" in node.status(short, info(ROAD_CAMERA)).message
    assert node.serve(image(ROAD), info(ROAD_CAMERA))["obstacles"].width > 0
    answers = node.heard[stamp_ns(short)]
    assert (answers.keys(), answers["free_space"].width) == ({"status", "free_space"}, 0)


def test_an_unfamiliar_scene_frees_no_space(rig):
    def green(rgb):
        return np.maximum(rgb, np.uint8([0, 250, 0]))

    node = rig(["free_space"], camera_height=1.65).connect()
    answers = node.serve(image(green(ROAD)), info(ROAD_CAMERA))
    assert values(answers["status"])["unfamiliar"] == "true"
    assert answers["free_space"].width == 0
    node.diagnosis("unfamiliar", stream(node, green))


def test_a_non_finite_output_is_never_published(rig):
    node = rig().connect()
    red = np.maximum(scene(), np.uint8([255, 0, 0]))
    assert "non-finite" in node.status(image(red), info()).message
    assert not any("depth" in answers for answers in node.heard.values())
    node.diagnosis("backend failure")
    assert np.isfinite(node.depth(image(scene()), info())).all()


def test_diagnostics_tick_while_inference_hangs(rig, monkeypatch):
    release = threading.Event()
    before_inference(monkeypatch, lambda: release.wait(20))
    node = rig().connect()
    node.diagnosis("inference has not returned", stream(node))
    release.set()
    assert node.depth(image(scene()), info()).shape == (96, 320)


def test_under_overload_the_newest_frame_wins(rig, monkeypatch):
    before_inference(monkeypatch, lambda: time.sleep(0.2))
    node = rig().connect()
    send = stream(node)
    sent_ns = []
    for _ in range(60):
        sent_ns.append(send())
        time.sleep(0.025)
    until(lambda: "status" in node.heard.get(sent_ns[-1], {}), 2)
    latencies_ms = [float(values(a["status"].status[0])["latency_ms"]) for a in node.heard.values()]
    assert len(latencies_ms) < 20
    assert max(latencies_ms) < 1000  # a queue would have grown to ten seconds
    assert int(values(node.diagnosis("overload"))["frames_skipped"]) > 35


def test_time_may_jump_back(rig):
    node = rig(use_sim_time=True, camera_height=1.65).connect()
    clock = node.probe.create_publisher(Clock, "/clock", 1)
    until(clock.get_subscription_count)
    for seed, second in enumerate((100, 101, 102, 100, 101)):
        clock.publish(Clock(clock=Time(sec=second)))
        until(lambda second=second: node.node.get_clock().now().nanoseconds == second * 10**9)
        assert (
            node.serve(image(scene(seed)), info(), stamp=Time(sec=second))["status"].message == "ok"
        )
    node.diagnosis("ok")
