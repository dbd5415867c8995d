"""The step from one keyframe to the next, held against the network's depth of the later."""

import math
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import Sketch
from uq_perception.depth.fusion import OUTLIER_SIGMAS, Residuals, compare, spread
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.road import RoadFit, fit_road
from uq_perception.odometry.ego_motion import Points, with_length
from uq_perception.odometry.keyframes import Keyframe, Measurement

MIN_POINTS, MIN_AGREEING = 50, 0.7
CLEAR_ROAD = 0.5  # the support of a plane that the mount is measured by
HELD_OUT, HELD_OUT_RAD = 5, 0.08  # one patch in so many checks the intervals, and corrects nothing


class Step(NamedTuple):
    """Lengths are on the network's scale, and none of this depends on the speed."""

    before: Keyframe
    motion: np.ndarray  # 4 x 4
    length: float
    carried_m: float  # the length again, by the corrected depth of `before`
    points: Points  # on still things
    residuals: Residuals
    held_out: np.ndarray  # bool, for each point
    correction: np.ndarray  # h x w, of log depth
    support: np.ndarray
    road: RoadFit | None  # in the depth so corrected


def believed_step(seen: Measurement, net: Sketch, time_s: float) -> Step | None:
    """Returns None unless enough points show the scene that the network sees."""
    _, before, motion, points = seen
    if before is None or motion is None or points is None:
        return None
    points = points.only(net.still[net.cells(points.xy)])
    held_out = _held_out(points, time_s)
    if np.count_nonzero(~held_out) < MIN_POINTS:
        return None
    residuals, log_length = compare(points, net)
    if np.mean(residuals.misfit < OUTLIER_SIGMAS) < MIN_AGREEING:
        return None
    correction, support = spread(residuals.only(~held_out), net)
    return Step(
        before=before,
        motion=with_length(motion, math.exp(log_length)),
        length=math.exp(log_length),
        carried_m=float(np.linalg.norm(motion[:3, 3])),
        points=points,
        residuals=residuals,
        held_out=held_out,
        correction=correction,
        support=support,
        road=_clear_road(net, correction),
    )


def _held_out(points: Points, time_s: float) -> np.ndarray:
    """Picks whole patches of the view, as a point always agrees with its neighbours."""
    across, down = np.floor(points.xy / HELD_OUT_RAD).T
    return np.asarray((across + 2 * down + round(10 * time_s)) % HELD_OUT == 0)


def _clear_road(net: Sketch, correction: np.ndarray) -> RoadFit | None:
    every = np.s_[:, ::3]
    cells = net.still[every]
    xyz = net.rays[every][cells] * np.exp(net.log_depth + correction)[every][cells, None]
    fit = fit_road(xyz, net.sigma[every][cells] ** -2, mount_of(net.camera))
    return fit if fit and fit.support > CLEAR_ROAD else None
