"""One frame's use of motion: believe it or not, learn from it, and correct the depth by it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.road import RoadFit, RoadPlane, fit_road
from uq_perception.motion.ego_motion import Points, heading_of
from uq_perception.motion.fusion import OUTLIER_SIGMAS, Residuals, compare, spread, steadied
from uq_perception.motion.height import MAX_GAP
from uq_perception.motion.self_calibration import SelfCalibration
from uq_perception.motion.sketch import Sketch, read, to_pixels
from uq_perception.motion.tilt import square_to
from uq_perception.motion.tracker import Keyframe, Measurement, Tracker

LEAST_POINTS, LEAST_AGREEING = 60, 0.7
CLEAR_ROAD = 0.5  # the support of a plane that the mount is measured by
HELD_OUT, HELD_OUT_RAD = 5, 0.08  # one patch in so many checks the intervals, and corrects nothing
MAX_CHECK_SIGMA, LEAST_CHECKS = 0.08, 12
NARROWING = 0.4  # of the network's sigma, in a cell with full support
DAYLIGHT = 65  # mean grey level
FLOOR_SIGMA = 0.02
CARRIED = 0.5  # the say in the distance driven that the depth of the frame before has


class Corrected(NamedTuple):
    sketch: Sketch  # with the whole sigma, as it is to be published
    road: RoadPlane | None
    shared_sigma: float  # the part of the sigma that is common to the frame
    points: Points | None  # in metres, on a keyframe whose scale is known
    turned_deg: float = 0.0  # by which the camera was just found to be knocked


class _Evidence(NamedTuple):
    """What the last keyframe's points said, which serves until the next one."""

    residuals: Residuals
    log_scale: float  # of metres over the network's depth
    road: RoadPlane | None  # in metres
    network_height_m: float | None  # that the network was told


class Corrector:
    """`bounds` are those of the 90 % interval, in sigmas."""

    def __init__(self, calibration: SelfCalibration, bounds: tuple[float, float]) -> None:
        self.calibration = calibration
        self.tracker = Tracker()
        self._bounds = bounds
        self._evidence: _Evidence | None = None
        self._in_daylight = False  # by night it is lamps that are tracked, which are no fair check

    def at_rest(self, net: Sketch, camera_sigma: float) -> Corrected:
        """Corrects a frame for which motion has nothing to say, by the calibration alone."""
        self._evidence = None
        sigma = np.hypot(net.sigma * max(1, self.calibration.conformal.factor), camera_sigma)
        log_depth = net.log_depth + math.log(self.calibration.scale)
        return Corrected(replace(net, log_depth=log_depth, sigma=sigma), None, camera_sigma, None)

    def between_keyframes(self, net: Sketch, camera_sigma: float, time_s: float) -> Corrected:
        evidence, before, motion = self._evidence, self.tracker.keyframe, self.tracker.guess(time_s)
        if evidence is None or before is None or motion is None:
            return self.at_rest(net, camera_sigma)
        if evidence.network_height_m is None and net.camera.height_m:  # the network's scale jumped
            return self.at_rest(net, camera_sigma)
        correction, support = spread(evidence.residuals, net)
        fused = self._fused(net, correction + evidence.log_scale, support, before.sketch, motion)
        return self._finished(fused, net, camera_sigma, evidence.road)

    def at_keyframe(
        self, net: Sketch, camera_sigma: float, seen: Measurement, time_s: float, speed_m_s: float
    ) -> Corrected:
        self._in_daylight = seen.texture.brightness > DAYLIGHT
        corrected, motion = self._measured(net, camera_sigma, seen, time_s, speed_m_s)
        sketch = replace(corrected.sketch, sigma=net.sigma)
        self.tracker.keep(Keyframe(time_s, speed_m_s, seen.texture, sketch), motion)
        return corrected

    def _measured(
        self, net: Sketch, camera_sigma: float, seen: Measurement, time_s: float, speed_m_s: float
    ) -> tuple[Corrected, np.ndarray | None]:
        """Also returns the motion in the corrected depth's units, if it is believed."""
        calibration, (_, before, motion, points) = self.calibration, seen
        if before is None or motion is None or points is None:
            return self.at_rest(net, camera_sigma), None
        points = points.only(net.still[net.cells(points.xy)])
        if len(points.xy) < LEAST_POINTS:
            return self.at_rest(net, camera_sigma), None
        residuals, log_step = compare(points, net)
        if np.mean(residuals.misfit < OUTLIER_SIGMAS) < LEAST_AGREEING:
            return self.at_rest(net, camera_sigma), None

        held_out = _held_out(points, time_s)
        correction, support = spread(residuals.only(~held_out), net)
        fit = _clear_road(net, correction)
        road = fit.plane if fit else None
        carried_m = float(np.linalg.norm(motion[:3, 3]))
        heading = heading_of(motion)
        motion = _with_length(motion, math.exp(log_step))
        turned_deg = calibration.tilt.add(heading, road.up if road else mount_of(net.camera).up)
        if turned_deg:
            calibration.knocked()
        if calibration.tilt.misfits:
            return self.at_rest(net, camera_sigma), motion

        log_scale = math.log(calibration.scale)
        if fit and road:
            height = fit.height_under(square_to(heading, road.up))
            calibration.bonnet.add(before.texture, seen.texture, motion, road)
            heights = math.exp(log_step) / height / (time_s - before.time_s)
            own_m = calibration.heights.add(time_s, (speed_m_s + before.speed_m_s) / 2, heights)
            if calibration.knows_the_scale and own_m:
                log_scale = math.log(own_m / height)
                if net.camera.height_m and abs(math.log(net.camera.height_m / own_m)) < MAX_GAP:
                    calibration.add_scale(log_scale)
        if abs(gap := math.log(carried_m) - log_step - log_scale) < MAX_GAP:
            log_scale += CARRIED * gap

        step_m = math.exp(log_step + log_scale)
        motion = _with_length(motion, step_m)
        earlier = replace(
            before.sketch, log_depth=before.sketch.log_depth + math.log(step_m / carried_m)
        )
        fused = self._fused(net, correction + log_scale, support, earlier, motion)
        points = points._replace(log_depth=points.log_depth + math.log(step_m))
        if calibration.knows_the_scale:
            self._check_intervals(points.only(held_out & (points.sigma < MAX_CHECK_SIGMA)), fused)
        road = road and RoadPlane(road.up, road.camera_height_m * math.exp(log_scale))
        self._evidence = _Evidence(residuals.only(~held_out), log_scale, road, net.camera.height_m)
        corrected = self._finished(fused, net, camera_sigma, road)
        believed = points.only(residuals.misfit < 2 * OUTLIER_SIGMAS)
        scaled = believed if calibration.knows_the_scale else None
        return corrected._replace(points=scaled, turned_deg=turned_deg), motion

    @staticmethod
    def _fused(
        net: Sketch, correction: np.ndarray, support: np.ndarray, before: Sketch, motion: np.ndarray
    ) -> Sketch:
        fused = replace(net, log_depth=net.log_depth + correction)
        sigma = np.hypot(net.sigma * (1 - NARROWING * support), FLOOR_SIGMA)
        return replace(fused, log_depth=steadied(fused, before, motion), sigma=sigma)

    def _check_intervals(self, points: Points, fused: Sketch) -> None:
        if len(points.xy) >= LEAST_CHECKS:
            places_px = to_pixels(fused.camera, points.xy)
            error = points.log_depth - read(fused.log_depth, places_px)
            needed = error / np.where(error < 0, *self._bounds)
            self.calibration.conformal.add(needed / read(fused.sigma, places_px))

    def _finished(
        self, fused: Sketch, net: Sketch, camera_sigma: float, road: RoadPlane | None
    ) -> Corrected:
        """Gives the sigma that was checked, but only where and while the check applies."""
        calibration, factor = self.calibration, self.calibration.conformal.factor
        own, shared = net.sigma * max(1, factor), camera_sigma
        if calibration.calibrated and calibration.knows_the_scale and self._in_daylight:
            own, shared = (
                np.where(net.still, fused.sigma * factor, own),
                calibration.heights.speed_sigma,
            )
        return Corrected(replace(fused, sigma=np.hypot(own, shared)), road, shared, None)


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


def _with_length(motion: np.ndarray, length: float) -> np.ndarray:
    motion = motion.copy()
    motion[:3, 3] *= length / np.linalg.norm(motion[:3, 3])
    return motion
