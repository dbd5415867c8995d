"""Objects as vision_msgs detections, as RViz markers, and as a cloud of tracks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header

from uq_perception.objects.box3d import Box3D, box3d_of
from uq_perception.objects.detection import NAMES
from uq_perception.objects.tracker import TrackedObject
from uq_perception.pipeline.result import Result
from uq_perception.ros.optional import messages_of
from uq_perception.viz.preview import OBJECT_RGB

TRACK = np.dtype(
    [(name, "<f4") for name in "xyz"]
    + [("id", "<u4"), ("class", "<u4"), ("trusted", "<u4")]
    + [
        (name + end, "<f4")
        for name in ("range", "closing_speed", "time_to_collision")
        for end in ("", "_lower", "_upper")
    ]
)
ANY_ANGLE_RAD2 = math.pi**2 / 3  # the variance of an angle that is not known
MARKER_LIFE_S, TEXT_HEIGHT_M, SHOWN_COLLISION_S = 2, 0.6, 10.0


def _solid(result: Result, thing: TrackedObject) -> Box3D:
    return box3d_of(thing.box, thing.ranged, result.camera, result.view.lens)


def _pose(xyz_m: np.ndarray) -> Pose:
    return Pose(position=Point(**dict(zip("xyz", xyz_m.tolist(), strict=True))))


def _size(solid: Box3D) -> Vector3:
    return Vector3(**dict(zip("xyz", solid.size_m.tolist(), strict=True)))


def detection(header: Header, name: str, hypotheses: Sequence[Any], solid: Box3D) -> Any:
    """Returns a Detection3D, in which each ObjectHypothesis has the solid's pose."""
    vision = messages_of("vision_msgs")
    message = vision.Detection3D(header=header, id=name)
    message.bbox.center, message.bbox.size = _pose(solid.centre_m), _size(solid)
    covariance = ANY_ANGLE_RAD2 * np.eye(6)
    covariance[:3, :3] = solid.covariance_m2
    for hypothesis in hypotheses:
        result = vision.ObjectHypothesisWithPose(hypothesis=hypothesis)
        result.pose.pose, result.pose.covariance = _pose(solid.centre_m), covariance.ravel()
        message.results.append(result)
    return message


def detections_message(header: Header, result: Result) -> Any:
    vision = messages_of("vision_msgs")
    message = vision.Detection3DArray(header=header)
    for thing in result.objects:
        hypothesis = vision.ObjectHypothesis(class_id=NAMES[thing.kind], score=thing.score)
        message.detections.append(
            detection(header, str(thing.id), [hypothesis], _solid(result, thing))
        )
    return message


def markers_message(header: Header, result: Result) -> Any:
    """Each object gets a box, a label and an error bar, after one marker that deletes the old."""
    kinds = messages_of("visualization_msgs")
    marker = kinds.Marker
    markers = [marker(header=header, action=marker.DELETEALL)]
    for thing in result.objects:
        solid, (range_m, lower_m, upper_m) = _solid(result, thing), thing.range_m
        red, green, blue = (level / 255 for level in OBJECT_RGB[thing.kind])
        own = {"header": header, "id": thing.id, "lifetime": Duration(sec=MARKER_LIFE_S)}
        tint, white = (
            ColorRGBA(r=red, g=green, b=blue, a=0.5),
            ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0),
        )
        text = thing.label
        if not result.prediction.trusted:
            text += "\nnot trusted"
        elif thing.time_to_collision_s.upper < SHOWN_COLLISION_S:
            text += "\nlevel in {:.1f} s ({:.1f} to {:.1f})".format(*thing.time_to_collision_s)
        above = _pose(
            solid.centre_m
            + result.road.up
            @ result.view.lens.rotation_matrix
            * (solid.size_m[1] / 2 + TEXT_HEIGHT_M)
        )
        ends = [_pose(solid.centre_m * one / range_m).position for one in (lower_m, upper_m)]
        markers += [
            marker(
                ns="box",
                type=marker.CUBE,
                pose=_pose(solid.centre_m),
                scale=_size(solid),
                color=tint,
                **own,
            ),
            marker(
                ns="label",
                type=marker.TEXT_VIEW_FACING,
                pose=above,
                text=text,
                scale=Vector3(z=TEXT_HEIGHT_M),
                color=white,
                **own,
            ),
            marker(
                ns="interval",
                type=marker.LINE_LIST,
                points=ends,
                scale=Vector3(x=0.08),
                color=white,
                **own,
            ),
        ]
    return kinds.MarkerArray(markers=markers)


def track_points(result: Result) -> np.ndarray:
    """Returns one `TRACK` for each object."""
    rows = [
        (
            *_solid(result, thing).centre_m,
            *(thing.id, thing.kind, result.prediction.trusted),
            *(*thing.range_m, *thing.closing_m_s, *thing.time_to_collision_s),
        )
        for thing in result.objects
    ]
    return np.array(rows, TRACK)
