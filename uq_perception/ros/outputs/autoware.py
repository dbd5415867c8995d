"""Tracks as Autoware's TrackedObjects."""

import uuid
from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3
from std_msgs.msg import Header

from uq_perception.core import classes
from uq_perception.objects.box3d import box_of_track
from uq_perception.objects.ground_filter import TUNING
from uq_perception.objects.tracked import TrackedObject
from uq_perception.odometry.own_motion import OwnMotion
from uq_perception.pipeline.result import Result
from uq_perception.ros.optional import autoware
from uq_perception.ros.outputs.objects import ANY_ANGLE_RAD2, pose_of, xyz

LABELS = {classes.VEHICLE: "CAR", classes.PERSON: "PEDESTRIAN"}
# A box's own right, down and forward, to Autoware's forward, left and up.
BODY_AXES = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
HEADING_SIGMA_RAD = 0.3  # guessed
STANDING_CHANCE = 0.9
RUN = uuid.uuid4()  # so that no id of an earlier start comes again


def tracked_objects_message(header: Header, result: Result, from_rectified: np.ndarray) -> Any:
    """`from_rectified` is the 4 x 4 transform to the frame that the header names."""
    message = autoware.TrackedObjects(header=header)
    for found in result.objects:
        one = _tracked_object(found, result.own_motion, from_rectified)
        name = f"{result.view.frame.frame_id} {found.track.id}"
        one.object_id.uuid = np.frombuffer(uuid.uuid5(RUN, name).bytes, np.uint8)
        message.objects.append(one)
    return message


def _tracked_object(found: TrackedObject, own: OwnMotion, from_rectified: np.ndarray) -> Any:
    track = found.track
    seen = box_of_track(found, own.axes)
    box = seen.transformed(from_rectified)
    message = autoware.TrackedObject(existence_probability=track.score)
    label = getattr(autoware.ObjectClassification, LABELS.get(track.kind, "UNKNOWN"))
    message.classification.append(autoware.ObjectClassification(label=label, probability=1.0))
    message.shape.type = autoware.Shape.BOUNDING_BOX
    message.shape.dimensions = xyz(Vector3, box.size_m[[2, 0, 1]])

    kinematics = message.kinematics
    has_heading = track.body.heading is not None
    kinematics.orientation_availability = (
        kinematics.SIGN_UNKNOWN if has_heading else kinematics.UNAVAILABLE
    )
    kinematics.pose_with_covariance.pose = pose_of(box.centre_m, box.axes @ BODY_AXES)
    covariance = (HEADING_SIGMA_RAD**2 if has_heading else ANY_ANGLE_RAD2) * np.eye(6)
    covariance[:3, :3] = box.covariance_m2
    kinematics.pose_with_covariance.covariance = covariance.ravel()

    # A twist is over the ground, and along the object's own axes.
    from_ground = (seen.axes @ BODY_AXES).T[:2] @ own.axes[:2].T
    covariance = np.eye(6)
    covariance[:2, :2] = from_ground @ track.velocity_covariance @ from_ground.T
    if own.velocity_m_s is None:
        covariance[:2, :2] += TUNING.own_speed_m_s**2 * np.eye(2)
    else:
        velocity_m_s = from_ground @ (track.velocity_m_s + own.velocity_m_s)
        kinematics.twist_with_covariance.twist.linear = xyz(Vector3, np.append(velocity_m_s, 0))
    kinematics.twist_with_covariance.covariance = covariance.ravel()
    kinematics.is_stationary = bool(track.standing_chance > STANDING_CHANCE)
    return message
