"""Objects as vision_msgs detections, as RViz markers, and as a cloud of tracks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from scipy.spatial.transform import Rotation
from std_msgs.msg import ColorRGBA, Header

from uq_perception.objects.box3d import Box3D, box_of_track, unrectified
from uq_perception.objects.detection import NAMES
from uq_perception.objects.tracked import TrackedObject
from uq_perception.pipeline.result import Result
from uq_perception.ros.conversions import cloud_message
from uq_perception.ros.optional import vision, visualization
from uq_perception.viz.style import OBJECT_RGB

TRACK = np.dtype(
    [(name, "<f4") for name in "xyz"]
    + [("id", "<u4"), ("class", "<u4"), ("trusted", "<u4")]
    + [
        (name + end, "<f4")
        for name in ("range", "closing_speed", "time_to_collision")
        for end in ("", "_lower", "_upper")
    ]
    + [(name, "<f4") for name in ("width", "height", "lateral_speed", "age", "score", "seen")]
)
ANY_ANGLE_RAD2 = math.pi**2 / 3  # the variance of an angle that is not known
MARKER_LIFE = Duration(sec=2)
TEXT_HEIGHT_M = 0.6
SHOWN_COLLISION_S = 10.0
WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)


def _boxed(result: Result) -> Iterator[tuple[TrackedObject, Box3D]]:
    for found in result.objects:
        yield found, unrectified(box_of_track(found, result.own_motion.axes), result.view.lens)


def xyz(kind: Any, xyz_m: np.ndarray) -> Any:
    return kind(**dict(zip("xyz", xyz_m.tolist(), strict=True)))


def pose_of(place_m: np.ndarray, axes: np.ndarray) -> Pose:
    """`axes` is 3 x 3, with the pose's own as columns."""
    x, y, z, w = Rotation.from_matrix(axes).as_quat().tolist()
    return Pose(position=xyz(Point, place_m), orientation=Quaternion(x=x, y=y, z=z, w=w))


def detection(header: Header, name: str, hypotheses: Sequence[Any], box: Box3D) -> Any:
    """Returns a Detection3D, in which each ObjectHypothesis is at the side that is in view."""
    message = vision.Detection3D(header=header, id=name)
    message.bbox.center = pose_of(box.centre_m, box.axes)
    message.bbox.size = xyz(Vector3, box.size_m)
    covariance = ANY_ANGLE_RAD2 * np.eye(6)
    covariance[:3, :3] = box.covariance_m2
    for hypothesis in hypotheses:
        result = vision.ObjectHypothesisWithPose(hypothesis=hypothesis)
        result.pose.pose = pose_of(box.face_m, box.axes)
        result.pose.covariance = covariance.ravel()
        message.results.append(result)
    return message


def detections_message(header: Header, result: Result) -> Any:
    message = vision.Detection3DArray(header=header)
    for found, box in _boxed(result):
        track = found.track
        hypothesis = vision.ObjectHypothesis(class_id=NAMES[track.kind], score=track.score)
        message.detections.append(detection(header, str(track.id), [hypothesis], box))
    return message


def markers_message(header: Header, result: Result) -> Any:
    """Gives each object a box, a label and an error bar, after a marker that deletes the old."""
    marker = visualization.Marker
    markers = [marker(header=header, action=marker.DELETEALL)]
    up = result.road.up @ result.view.lens.rotation_matrix
    for found, box in _boxed(result):
        own = {"header": header, "id": found.track.id, "lifetime": MARKER_LIFE}
        red, green, blue = (level / 255 for level in OBJECT_RGB[found.track.kind])
        cube = marker(ns="box", type=marker.CUBE, scale=xyz(Vector3, box.size_m), **own)
        cube.pose = pose_of(box.centre_m, box.axes)
        cube.color = ColorRGBA(r=red, g=green, b=blue, a=0.5 if found.track.seen_m else 0.2)

        label = marker(ns="label", type=marker.TEXT_VIEW_FACING, color=WHITE, **own)
        label.pose.position = xyz(Point, box.centre_m + up * (box.size_m[1] / 2 + TEXT_HEIGHT_M))
        label.scale.z = TEXT_HEIGHT_M
        label.text = found.label
        if not result.trusted:
            label.text += "\nnot trusted"
        elif found.time_to_collision_s.upper < SHOWN_COLLISION_S:
            label.text += "\nlevel in {:.1f} s ({:.1f} to {:.1f})".format(
                *found.time_to_collision_s
            )

        range_m, *ends_m = found.range_m
        bar = marker(ns="interval", type=marker.LINE_LIST, color=WHITE, **own)
        bar.points = [xyz(Point, box.face_m * end_m / range_m) for end_m in ends_m]
        bar.scale.x = 0.08
        markers += [cube, label, bar]
    return visualization.MarkerArray(markers=markers)


def tracks_message(header: Header, result: Result) -> Any:
    """Returns a PointCloud2 with one `TRACK` for each object."""
    rows = []
    for found, box in _boxed(result):
        track = found.track
        bounded = *found.range_m, *found.closing_m_s, *found.time_to_collision_s
        extent_m = track.body.across_m, track.body.size_m[1]
        life = track.age_s, track.score, track.seen_m is not None
        names = track.id, track.kind, result.trusted
        rows.append((*box.face_m, *names, *bounded, *extent_m, track.velocity_m_s[0], *life))
    return cloud_message(header, np.array(rows, TRACK))
