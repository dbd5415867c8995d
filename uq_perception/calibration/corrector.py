"""One frame's use of motion: learn from it, and correct the depth by it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uq_perception.calibration.calibrator import SelfCalibration
from uq_perception.calibration.height import MAX_GAP
from uq_perception.calibration.tilt import square_to
from uq_perception.core.depth_field import Sketch, read, to_pixels
from uq_perception.depth.fusion import OUTLIER_SIGMAS, Residuals, spread, steadied
from uq_perception.depth.step import Step, believed_step
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.road import RoadPlane
from uq_perception.odometry.ego_motion import Points, heading_of, with_length
from uq_perception.odometry.keyframes import Keyframe, Measurement, Tracker

ALONG_THE_AXIS = 0.7  # the cosine within which a camera looks forwards or backwards
MAX_CHECK_SIGMA, MIN_CHECKS = 0.08, 12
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
        camera_sigma = self._with_doubt(camera_sigma, net)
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
        step, turned_deg = believed_step(seen, net, time_s), 0.0
        if step:
            turned_deg = self._learn_tilt(step, net)
        if step is None or self.calibration.tilt.misfits:
            corrected, motion = self.at_rest(net, camera_sigma), step.motion if step else None
        else:
            if step.road:
                self.calibration.bonnet.add(
                    step.before.texture, seen.texture, step.motion, step.road.plane
                )
            log_scale = self._learn_scale(step, net, time_s, speed_m_s)
            corrected, motion = self._corrected(step, net, camera_sigma, log_scale)
        sketch = replace(corrected.sketch, sigma=net.sigma)
        self.tracker.keep(Keyframe(time_s, speed_m_s, seen.texture, sketch), motion)
        return corrected._replace(turned_deg=turned_deg)

    def _learn_tilt(self, step: Step, net: Sketch) -> float:
        heading = heading_of(step.motion)
        if step.road is None and abs(heading[2]) < ALONG_THE_AXIS:  # it says nothing of the pitch
            return 0.0
        up = step.road.plane.up if step.road else mount_of(net.camera).up
        if turned_deg := self.calibration.tilt.add(heading, up):
            self.calibration.knocked()
        return turned_deg

    def _learn_scale(self, step: Step, net: Sketch, time_s: float, speed_m_s: float) -> float:
        """Returns the log of metres over the network's depth: by the speed, if that is sound."""
        calibration, before = self.calibration, step.before
        log_scale = math.log(calibration.scale)
        if step.road:
            height = step.road.height_under(square_to(heading_of(step.motion), step.road.plane.up))
            heights_a_second = step.length / height / (time_s - before.time_s)
            mean_m_s = (speed_m_s + before.speed_m_s) / 2
            if own_m := calibration.add_speed(time_s, mean_m_s, heights_a_second):
                log_scale = math.log(own_m / height)
                if net.camera.height_m and abs(math.log(net.camera.height_m / own_m)) < MAX_GAP:
                    calibration.add_scale(log_scale)
        gap = math.log(step.carried_m / step.length) - log_scale
        return log_scale + CARRIED * gap if abs(gap) < MAX_GAP else log_scale

    def _corrected(
        self, step: Step, net: Sketch, camera_sigma: float, log_scale: float
    ) -> tuple[Corrected, np.ndarray]:
        """Also returns the motion in metres."""
        step_m, earlier = step.length * math.exp(log_scale), step.before.sketch
        motion = with_length(step.motion, step_m)
        earlier = replace(earlier, log_depth=earlier.log_depth + math.log(step_m / step.carried_m))
        fused = self._fused(net, step.correction + log_scale, step.support, earlier, motion)
        road = None
        if step.road:
            plane = step.road.plane
            road = RoadPlane(plane.up, plane.camera_height_m * math.exp(log_scale))
        used = step.residuals.only(~step.held_out)
        self._evidence = _Evidence(used, log_scale, road, net.camera.height_m)
        believed = None
        if self.calibration.knows_the_scale:
            points = step.points._replace(log_depth=step.points.log_depth + math.log(step_m))
            precise = points.sigma < MAX_CHECK_SIGMA
            self._check_intervals(points.only(step.held_out & precise), fused)
            believed = points.only(step.residuals.misfit < 2 * OUTLIER_SIGMAS)
        return self._finished(fused, net, camera_sigma, road)._replace(points=believed), motion

    @staticmethod
    def _fused(
        net: Sketch, correction: np.ndarray, support: np.ndarray, before: Sketch, motion: np.ndarray
    ) -> Sketch:
        fused = replace(net, log_depth=net.log_depth + correction)
        sigma = np.hypot(net.sigma * (1 - NARROWING * support), FLOOR_SIGMA)
        return replace(fused, log_depth=steadied(fused, before, motion), sigma=sigma)

    def _with_doubt(self, camera_sigma: float, net: Sketch) -> float:
        return math.hypot(camera_sigma, self.calibration.doubt(net.camera.height_m))

    def _check_intervals(self, points: Points, fused: Sketch) -> None:
        if len(points.xy) >= MIN_CHECKS:
            places_px = to_pixels(fused.camera, points.xy)
            error = points.log_depth - read(fused.log_depth, places_px)
            needed = error / np.where(error < 0, *self._bounds)
            self.calibration.conformal.add(needed / read(fused.sigma, places_px))

    def _finished(
        self, fused: Sketch, net: Sketch, camera_sigma: float, road: RoadPlane | None
    ) -> Corrected:
        """Gives the sigma that was checked, but only where and while the check applies."""
        calibration, factor = self.calibration, self.calibration.conformal.factor
        own = net.sigma * max(1, factor)
        shared = self._with_doubt(camera_sigma, net)
        if calibration.calibrated and calibration.knows_the_scale and self._in_daylight:
            own, shared = (
                np.where(net.still, fused.sigma * factor, own),
                calibration.heights.speed_sigma,
            )
        return Corrected(replace(fused, sigma=np.hypot(own, shared)), road, shared, None)
