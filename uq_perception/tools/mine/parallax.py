"""Holds one frame's depth against the parallax from the frame before it.

Self-calibration does more, but its result depends on all that came earlier, and a drive must give
the same scores wherever it is split.
"""

import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.core.view import rectify
from uq_perception.io.sample import Sample
from uq_perception.odometry.ego_motion import find_motion, triangulate
from uq_perception.odometry.features import Tracks, texture_of, track
from uq_perception.odometry.keyframes import MAX_STEP_S, MIN_SPEED_M_S
from uq_perception.pipeline.result import Result
from uq_perception.tools.mine.signals import share_wrong

MAX_POINT_SIGMA = 0.1  # of the log depth of a point that counts


def against_motion(before: Sample, sample: Sample, result: Result) -> float:
    """Returns the share of still points whose depth is wrong, or NaN if motion cannot tell."""
    step_s = ((sample.stamp_ns or 0) - (before.stamp_ns or 0)) / NS_PER_S
    speed_m_s = sample.speed_m_s or 0
    alike = len({(s.drive, s.camera_name, s.rgb.shape) for s in (before, sample)}) == 1
    if not (alike and 0 < step_s <= MAX_STEP_S and speed_m_s >= MIN_SPEED_M_S):
        return np.nan
    view = result.view
    field = result.depth.coarse
    textures = (texture_of(rgb, view.camera) for rgb in (view.rgb, rectify(before.frame()).rgb))
    tracks = track(next(textures), next(textures), field, None)  # backwards in time
    if (back := find_motion(tracks, field, None, -speed_m_s * step_s)) is None:
        return np.nan
    points = triangulate(Tracks(tracks.now, tracks.before, tracks.covariance), np.linalg.inv(back))
    points = points.only(field.static[field.cells(points.xy)] & (points.sigma < MAX_POINT_SIGMA))
    return share_wrong(field.log_depth[field.cells(points.xy)] - points.log_depth)
