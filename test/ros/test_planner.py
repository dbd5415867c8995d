"""What a planner hears from the real node."""

import itertools
import time
from contextlib import suppress

import numpy as np
import pytest
from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.parameter import Parameter
from std_msgs.msg import Header

from support import road
from support.frames import scene
from support.replays import run
from support.rig import image, info, until, values
from uq_perception import Estimator, PerceptionError
from uq_perception.geometry.camera import mount_of
from uq_perception.inference.onnx_graph import Graph
from uq_perception.io.bags.vision_types import vision_types
from uq_perception.io.messages.cloud import cloud_xyz
from uq_perception.io.messages.image import image_array
from uq_perception.ros.inputs.transforms import Transforms
from uq_perception.ros.optional import missing_topics, tf2_ros, vision
from uq_perception.ros.outputs.objects import TRACK

CAMERA = road.camera()
MOUNT = {"camera_height": 1.65, "camera_pitch": 0.0}
INFO = info(CAMERA, road.SIZE)


def box_ahead(seed=0):
    """A plate 10 m ahead, whose middle is an anomaly to the tiny model."""
    rgb = road.road_frame(CAMERA, box=(10, 1.2), seed=seed)
    rgb[119:154, 294:350, ::2] = 220
    return rgb


@pytest.mark.parametrize(
    ("place", "frame", "plate_m"),
    [
        ({}, "eye_road", (10, 0)),
        (
            {"base_frame": "base", "camera_x": 1.0, "camera_y": 0.5, "camera_yaw": 90.0},
            "base",
            (1, 10.5),
        ),
    ],
)
def test_the_scan_and_the_grid_are_in_the_frame_that_they_name(rig, place, frame, plate_m):
    answers = rig(["scan", "occupancy"], **MOUNT, **place).connect().serve(image(box_ahead()), INFO)
    scan = answers["scan"]
    grid = answers["occupancy"]
    assert scan.header.frame_id == grid.header.frame_id == frame
    angles = np.linspace(scan.angle_min, scan.angle_max, len(scan.ranges))
    np.testing.assert_allclose(np.diff(angles), scan.angle_increment, 1e-4)
    towards = np.abs(angles - np.arctan2(*plate_m[::-1])).argmin()
    assert scan.ranges[towards] == pytest.approx(np.hypot(*plate_m), abs=0.5)
    cells = np.reshape(grid.data, (grid.info.height, grid.info.width))
    origin = grid.info.origin.position
    marked_m = (np.argwhere(cells >= 50)[:, ::-1] + 0.5) * grid.info.resolution + (
        origin.x,
        origin.y,
    )
    assert np.linalg.norm(marked_m - plate_m, axis=1).min() < 0.4
    assert grid.info.origin.orientation.w == 1


@pytest.mark.tf
def test_tf_leads_from_the_camera_to_the_road_frame(rig):
    node = rig(["scan"], **MOUNT).connect()
    tf = Transforms(node.probe)
    seeds = itertools.count()
    tf.listen()

    def pose():
        node.serve(image(box_ahead(next(seeds))), INFO)
        with suppress(PerceptionError):
            return tf.lookup("eye_road", "eye").tolist()

    np.testing.assert_allclose(until(pose), mount_of(CAMERA).base_from_camera(), atol=0.05)


@pytest.mark.tf
def test_images_that_name_a_body_frame_are_placed_in_its_optical_child(rig):
    node = rig(base_frame="base").connect()
    seeds = itertools.count()

    def answers():
        return node.serve(image(box_ahead(next(seeds))), INFO, frame_id="body")

    assert answers()["depth"].header.frame_id == "body"
    body = TransformStamped(header=Header(frame_id="base"), child_frame_id="body")
    body.transform.translation.z = 1.65
    lens = TransformStamped(header=Header(frame_id="body"), child_frame_id="1")
    lens.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
    tf2_ros.StaticTransformBroadcaster(node.probe).sendTransform([body, lens])
    until(lambda: answers()["depth"].header.frame_id == "1")
    assert "no transform" not in answers()["status"].message


def test_a_blind_camera_sends_no_scan_or_tracks_and_an_unknown_grid(rig):
    node = rig(["scan", "tracks", "occupancy"], **MOUNT).connect()
    sent_ns = node.send(image(0 * box_ahead()), INFO)
    until(lambda: {"status", "occupancy"} <= node.heard.get(sent_ns, {}).keys())
    assert values(node.heard[sent_ns]["status"].status[0])["outputs"] == "occupancy"
    assert set(node.heard[sent_ns]["occupancy"].data) == {-1}


def test_tracks_and_markers_name_the_same_object(rig):
    node = rig(["tracks", "object_markers"], **MOUNT).connect()
    for seed in range(2):
        answers = node.serve(image(box_ahead(seed)), INFO)
    track = np.frombuffer(answers["tracks"].data, TRACK)[0]
    assert (track["id"], track["class"], track["trusted"]) == (1, 0, 1)
    assert (track["x"], track["z"], track["range"]) == pytest.approx((0, 10, 10), abs=0.5)
    assert (track["seen"], track["score"]) == (1, 0.5)
    assert (track["width"], track["height"]) == pytest.approx((1.5, 0.95), abs=0.4)
    assert 0 < track["age"] < 5
    assert abs(track["lateral_speed"]) < 0.5
    wipe, *markers = answers["object_markers"].markers
    label = next(one for one in markers if one.ns == "label")
    assert (wipe.action, label.id) == (wipe.DELETEALL, 1)
    assert (
        label.text
        == "unknown {range:.1f} m ({range_lower:.1f} to {range_upper:.1f})".format_map(track)
    )
    assert label.pose.position.y < track["y"]


def test_a_frame_that_is_answered_late_has_wide_ranges_and_is_not_calibrated(rig, monkeypatch):
    node = rig(["tracks"], **MOUNT, max_frame_age=0.4).connect()
    run_graph = Graph.__call__
    monkeypatch.setattr(Graph, "__call__", lambda *given: time.sleep(0.6) or run_graph(*given))
    answers = node.serve(image(box_ahead()), INFO)
    assert "the frame was answered" in answers["status"].message
    assert values(answers["status"])["calibrated"] == "false"
    track = np.frombuffer(answers["tracks"].data, TRACK)[0]
    assert not track["trusted"]
    assert track["range_upper"] > 4 * track["range"] > 16 * track["range_lower"]


def test_autowares_layout_and_millimetres_hold_the_same_values(rig):
    plain, other = (
        rig(["points", "depth"], **chosen).connect().serve(image(scene()), info())
        for chosen in ({}, {"point_type": "xyzirc", "depth_encoding": "16UC1"})
    )
    cloud = other["points"]
    assert [(one.name, one.offset, one.datatype) for one in cloud.fields] == [
        *(("x", 0, 7), ("y", 4, 7), ("z", 8, 7)),
        *(("intensity", 12, 2), ("return_type", 13, 2), ("channel", 14, 4)),
    ]
    assert cloud.point_step == 16
    np.testing.assert_array_equal(cloud_xyz(cloud), cloud_xyz(plain["points"]))
    assert other["depth"].encoding == "16UC1"
    np.testing.assert_allclose(
        image_array(other["depth"]),
        1000 * np.nan_to_num(image_array(plain["depth"]), posinf=0),
        atol=0.51,
    )


def test_the_obstacle_band_is_live_and_may_not_be_empty(rig):
    node = rig(["obstacles", "scan"], **MOUNT).connect()

    def changed(**values):
        return node.node.set_parameters_atomically(
            [Parameter(k, value=v) for k, v in values.items()]
        )

    assert node.serve(image(box_ahead()), INFO)["obstacles"].width > 100
    assert changed(obstacle_range=7.0).successful
    answers = node.serve(image(box_ahead(1)), INFO)
    assert (answers["obstacles"].width, answers["scan"].range_max) == (0, 7)
    refusal = changed(obstacle_min_height=1.0, obstacle_max_height=0.5)
    assert "obstacle_min_height must be under obstacle_max_height" in refusal.reason


@pytest.mark.autoware
def test_autoware_gets_the_tracks_on_the_vehicles_own_axes(rig):
    place = {"base_frame": "base", "camera_x": 1.0, "camera_y": 0.5, "camera_yaw": 90.0}
    node = rig(["autoware/objects"], **MOUNT, **place).connect()
    first, second = (node.serve(image(box_ahead(n)), INFO)["autoware/objects"] for n in (0, 1))
    (found,) = second.objects
    assert second.header.frame_id == "base"
    assert list(found.object_id.uuid) == list(first.objects[0].object_id.uuid) != [0] * 16
    assert found.classification[0].label == found.classification[0].UNKNOWN
    pose = found.kinematics.pose_with_covariance.pose
    near_side_m = pose.position.x, pose.position.y - found.shape.dimensions.x / 2
    assert near_side_m == pytest.approx((1, 10.5), abs=0.5)
    assert 0 < pose.position.z < 1.2
    assert pose.orientation.z * pose.orientation.w == pytest.approx(0.5, abs=0.02)  # it faces left


@pytest.mark.skipif(bool(vision), reason="needs no_vision_msgs")
def test_without_vision_msgs_the_node_runs_and_says_why(rig, capfd, tmp_path):
    rig().connect().serve(image(scene()), info())
    assert missing_topics()["objects"] in capfd.readouterr().err
    (tmp_path / "metadata.yaml").touch()
    log = run("replay", tmp_path, "--outputs", "objects", "--out", tmp_path / "out", status=1)
    assert "needs vision_msgs" in log


@pytest.mark.vision_msgs
def test_objects_have_a_class_a_place_and_a_covariance_and_can_be_recorded(rig):
    from rclpy.serialization import serialize_message

    message = rig(["objects"], **MOUNT).connect().serve(image(box_ahead()), INFO)["objects"]
    stored = vision_types().deserialize_cdr(
        serialize_message(message), "vision_msgs/msg/Detection3DArray"
    )
    for found in (message.detections[0], stored.detections[0]):
        (result,) = found.results
        assert (found.id, result.hypothesis.class_id) == ("1", "unknown")
        assert result.pose.pose.position.z == pytest.approx(10, abs=0.5)
        near_side_m = found.bbox.center.position.z - found.bbox.size.z / 2
        assert near_side_m == pytest.approx(result.pose.pose.position.z, abs=0.05)
        covariance = np.reshape(result.pose.covariance, (6, 6))
        assert np.linalg.eigvalsh(covariance).min() > 0
        assert covariance[0, 0] < covariance[2, 2] < 3**2


@pytest.mark.vision_msgs
def test_a_users_boxes_get_ranges_whether_they_come_before_or_after_the_frame(rig, tiny_model):
    node = rig(["depth"], output_scale=0.5, **MOUNT)
    heard = []
    boxes = node.probe.create_publisher(vision.Detection2DArray, "detections", 5)
    node.probe.create_subscription(
        vision.Detection3DArray, "uq_perception/ranged_detections", heard.append, 5
    )
    until(node.connect() and boxes.get_subscription_count)

    def detect(stamp):
        message = vision.Detection2DArray(header=Header(stamp=stamp))
        for name, x in (("mine", 321.0), ("outside", 2000.0), ("broken", np.nan)):
            one = vision.Detection2D(id=name, results=[vision.ObjectHypothesisWithPose()])
            one.results[0].hypothesis.class_id = "crate"
            one.bbox.center.position.x, one.bbox.center.position.y = x, 136.0
            one.bbox.size_x, one.bbox.size_y = 76.0, 46.0
            message.detections.append(one)
        boxes.publish(message)

    first = node.probe.get_clock().now().to_msg()
    detect(first)
    node.serve(image(box_ahead()), INFO, stamp=first)
    second = node.serve(image(box_ahead(1)), INFO)["depth"].header.stamp
    detect(second)
    until(lambda: len(heard) == 2)
    expected_m = Estimator(tiny_model)(box_ahead(), CAMERA).range_of(283, 113, 359, 159)[0]
    for message, stamp in zip(heard, (first, second), strict=True):
        (found,) = message.detections
        assert message.header == Header(stamp=stamp, frame_id="eye")
        assert (found.id, found.results[0].hypothesis.class_id) == ("mine", "crate")
        assert found.results[0].pose.pose.position.z == pytest.approx(expected_m, rel=0.03)

    def on_another_clock():
        detect(type(first)(sec=5))
        node.serve(image(box_ahead()), INFO)

    node.diagnosis("detections unusable", on_another_clock, 10)
