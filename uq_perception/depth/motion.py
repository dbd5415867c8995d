"""Matches the camera's motion, and the points that it triangulates, to the network's depth."""

import math
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Fault, Faults
from uq_perception.core.frame import Frame
from uq_perception.core.view import View
from uq_perception.depth.residuals import OUTLIER_SIGMAS, Residuals, compare, propagate_residuals
from uq_perception.depth.scale import ScaleEstimate
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.road import RoadFit, RoadPlane, fit_road
from uq_perception.odometry.ego_motion import Points, with_length
from uq_perception.odometry.keyframes import Keyframe, Odometry, Tracking
from uq_perception.odometry.own_motion import SeenStep

# All tuned on training drives.
MIN_POINTS = 50
MIN_AGREEING_SHARE = 0.7
CLEAR_ROAD = 0.5  # the support of a plane that the mount is measured by
HELD_OUT = 5  # one patch of the view in so many checks the intervals, and corrects nothing
HELD_OUT_RAD = 0.08
USUAL_HEIGHT_M = 1.65  # for the spacing of keyframes, where no road shows


class Step(NamedTuple):
    """The measured way from one keyframe to the next. None of it depends on the speed."""

    now: Keyframe
    length: float  # on the scale of the network's depth, as is all else here
    points: Points  # on static cells
    residuals: Residuals
    held_out: np.ndarray  # bool, for each point
    road: RoadFit | None  # in the depth as the points correct it


class Motion(NamedTuple):
    """What driving shows of one frame."""

    before: Keyframe  # with its corrected depth, in metres
    transform: np.ndarray  # 4 x 4: this camera from that one, in those metres
    log_scale: float  # at which the network's depth agrees with `before`
    correction: np.ndarray  # of log depth, on the coarse field's grid
    support: np.ndarray  # 0 to 1: how well points near each of those cells bear it out
    road: RoadPlane | None  # on the network's scale
    step: Step | None  # None between keyframes, where the last one's points serve again


class MotionMatcher:
    """Follows one camera. Each frame is given to `start`, `match` and `keep`, in that order."""

    def __init__(self) -> None:
        self._odometry = Odometry()
        self._tracking: Future[Tracking] | None = None
        self._keyframe: Keyframe | None = None  # that this frame will become
        self._found: Motion | None = None
        self._used: Motion | None = None  # the last keyframe's, with the scale that it was given

    @property
    def speed_m_s(self) -> float:
        """The camera's latest speed by the pictures alone; 0 if that is not known."""
        return self._odometry.speed

    def start(self, view: View, faults: Faults) -> None:
        """Begins to track the picture, while the network runs."""
        frame = view.frame
        may_move = frame.stamp_ns is not None and not frame.is_at_rest
        usable = may_move and faults.image_is_live and Fault.MIXED_CAMERAS not in faults
        self._tracking = self._odometry.start(view) if usable else None
        if not usable:
            self._odometry.forget()

    def match(self, frame: Frame, depth: DepthField, faults: Faults) -> Motion | None:
        """Returns None at rest, and unless enough points show the scene that the network sees."""
        self._keyframe = self._found = None
        before = self._odometry.keyframe
        if not faults.image_is_live:
            self._odometry.forget()
            return None
        tracking = self._tracking.result() if self._tracking else None
        if tracking and tracking.too_soon:
            self._odometry.moved(frame.time_s, tracking.transform)
        if tracking is None or tracking.too_soon:
            return self._between_keyframes(frame.time_s, depth.coarse) if before else None
        speed_m_s = frame.speed_m_s if frame.is_moving else None
        self._keyframe = Keyframe(
            frame.time_s, speed_m_s, tracking.texture, depth.coarse, faults, USUAL_HEIGHT_M
        )
        if before:
            self._found = _matched(before, self._keyframe, tracking)
        return self._found

    def keep(
        self, depth: DepthField, road: RoadPlane | None, scale: ScaleEstimate, used: Motion | None
    ) -> None:
        """Takes the frame's corrected depth and road, and the motion that corrected them."""
        if self._keyframe is None:
            return
        transform = None
        if self._found:  # also one that was not used is the best guess at the next
            transform = rescaled(self._found, scale)
        self._odometry.moved(self._keyframe.time_s, transform)
        height_m = road.camera_height_m if road else USUAL_HEIGHT_M
        self._odometry.keyframe = self._keyframe._replace(depth=depth.coarse, height=height_m)
        self._used = used._replace(log_scale=scale.log_scale) if used else None

    def _between_keyframes(self, time_s: float, depth: DepthField) -> Motion | None:
        last = self._used
        before = self._odometry.keyframe
        transform = self._odometry.guess(time_s)
        if last is None or last.step is None or before is None or transform is None:
            return None
        if (before.depth.camera.height_m is None) != (depth.camera.height_m is None):
            return None  # the network's scale has jumped
        residuals = last.step.residuals.only(~last.step.held_out)
        correction, support = propagate_residuals(residuals, depth)
        return Motion(before, transform, last.log_scale, correction, support, last.road, None)


def rescaled(motion: Motion, scale: ScaleEstimate) -> np.ndarray:
    """Returns the 4 x 4 transform in the metres of this frame's scale."""
    length_m = float(np.linalg.norm(motion.transform[:3, 3]))
    return with_length(motion.transform, length_m * math.exp(scale.log_scale - motion.log_scale))


def seen_step(frame: Frame, motion: Motion, scale: ScaleEstimate) -> SeenStep:
    return SeenStep(rescaled(motion, scale), frame.time_s - motion.before.time_s)


def _matched(before: Keyframe, now: Keyframe, tracking: Tracking) -> Motion | None:
    transform = tracking.transform
    points = tracking.points
    if transform is None or points is None:
        return None
    depth = now.depth
    points = points.only(depth.static[depth.cells(points.xy)])
    held_out = _held_out(points, now.time_s)
    if np.count_nonzero(~held_out) < MIN_POINTS:
        return None
    residuals, log_length = compare(points, depth)
    if np.mean(residuals.misfit < OUTLIER_SIGMAS) < MIN_AGREEING_SHARE:
        return None
    correction, support = propagate_residuals(residuals.only(~held_out), depth)
    road = _clear_road(depth, correction)
    points = points._replace(log_depth=points.log_depth + log_length)
    step = Step(now, math.exp(log_length), points, residuals, held_out, road)
    log_scale = math.log(np.linalg.norm(transform[:3, 3])) - log_length
    plane = road.plane if road else None
    return Motion(before, transform, log_scale, correction, support, plane, step)


def _held_out(points: Points, time_s: float) -> np.ndarray:
    """Picks whole patches of the view, as a point always agrees with its neighbours."""
    across, down = np.floor(points.xy / HELD_OUT_RAD).T
    return np.asarray((across + 2 * down + round(10 * time_s)) % HELD_OUT == 0)


def _clear_road(depth: DepthField, correction: np.ndarray) -> RoadFit | None:
    every = np.s_[:, ::3]
    cells = depth.static[every]
    xyz = depth.rays[every][cells] * np.exp(depth.log_depth + correction)[every][cells, None]
    fit = fit_road(xyz, depth.error.local[every][cells] ** -2, mount_of(depth.camera))
    return fit if fit and fit.support > CLEAR_ROAD else None
