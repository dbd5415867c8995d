"""A stream's side of self-calibration: it turns frames and maps into what `motion` works on."""

import math
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field, replace

import cv2
import numpy as np

from uq_perception.calibration.calibrator import MAX_DOUBT, SelfCalibration
from uq_perception.calibration.corrector import Corrected, Corrector
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.core import faults as trust
from uq_perception.core.depth_field import CELLS, FAR_M, Sketch, size_with
from uq_perception.core.frame import NS_PER_S, Frame
from uq_perception.core.view import Margins, View
from uq_perception.depth.conformal import CONFIDENCE
from uq_perception.geometry.camera import mount_of, mounted, resized, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.geometry.levelling import Levelling
from uq_perception.geometry.road import RoadPlane
from uq_perception.inference.loaded_model import Inference, sketch_maps
from uq_perception.model.folder import SHORTCUT, WEIGHTS
from uq_perception.model.graph import Tensors
from uq_perception.model.manifest import Manifest
from uq_perception.odometry.ego_motion import Points
from uq_perception.odometry.keyframes import MIN_SPEED_M_S, Measurement
from uq_perception.pipeline.checks.road import RoadCheck

NOTICE_S = 10.0  # for which a knock is reported
SILENCE_S = 1.0
# A model's doubt of an unknown height was measured on cars alone. Allowing for any vehicle costs
# little while the height is about to be measured.
AWAITED_HEIGHT_SIGMA = 0.15


@dataclass(frozen=True, eq=False)
class MotionReport:
    """What self-calibration says with one frame."""

    calibrated: bool
    values: dict[str, object]  # for a status
    faults: trust.Faults
    warnings: trust.Faults  # these leave the frame trusted
    points: Points | None = None  # triangulated in this frame, in log metres
    to_save: SavedCalibration | None = field(default=None, repr=False)


class Driving:
    """Does nothing until a frame has a speed, unless it starts from a `saved` calibration."""

    def __init__(self, manifest: Manifest, saved: SavedCalibration | None = None) -> None:
        self._manifest = manifest
        self._saved = saved
        self._corrector: Corrector | None = None
        self._pending: Future[Measurement] | None = None
        self._moving = False
        self._heard_s: float | None = None
        self._knock: tuple[float, float] | None = None  # when, and by how many degrees

    @property
    def active(self) -> bool:
        return self._corrector is not None

    def begin(self, frame: Frame, view: View, *, clear: bool) -> View:
        """Starts to track a `clear` picture, and returns the view as it has been measured."""
        has_speed = frame.speed_m_s is not None and frame.stamp_ns is not None
        if not (has_speed or self._saved or self._corrector):
            return view
        corrector, given = self._corrector_for(view), mount_of(view.camera)
        speed_m_s = frame.speed_m_s or 0
        self._moving = has_speed and clear and speed_m_s >= MIN_SPEED_M_S
        self._heard_s = _time_s(frame) if has_speed else self._heard_s
        if self._moving:
            self._pending = corrector.tracker.start(
                view.rgb, view.camera, _time_s(frame), speed_m_s
            )
        else:
            corrector.tracker.forget()
        return replace(
            view,
            camera=mounted(view.camera, corrector.calibration.mount_over(given)),
            outline=() if view.bonnet else corrector.calibration.outline,
        )

    def correct(
        self, frame: Frame, view: View, net: Sketch, camera_sigma: float, maps: Tensors
    ) -> tuple[Corrected, MotionReport]:
        """Corrects the depth and uncertainty in `maps`, in place, from those of `net`."""
        corrector, time_s = self._corrector, _time_s(frame)
        assert corrector is not None
        if self._moving and view.camera.height_m is None and not self._manifest.fitted:
            camera_sigma = math.hypot(camera_sigma, AWAITED_HEIGHT_SIGMA)
        if not self._moving:
            corrected = corrector.at_rest(net, camera_sigma)
        elif self._pending is None:
            corrected = corrector.between_keyframes(net, camera_sigma, time_s)
        else:
            seen, speed_m_s = self._pending.result(), frame.speed_m_s or 0
            corrected = corrector.at_keyframe(net, camera_sigma, seen, time_s, speed_m_s)
        _apply(corrected.sketch, net, maps)
        if corrected.turned_deg:
            self._knock = time_s, corrected.turned_deg
        return corrected, self._report(corrector.calibration, view, time_s, corrected.points)

    def _corrector_for(self, view: View) -> Corrector:
        view_rad, given = view_angles_rad(view.camera, *view.size), mount_of(view.camera)
        if self._corrector is None or not self._corrector.calibration.is_for(view_rad, given):
            model = "".join(self._manifest.checksums.get(n, "") for n in (WEIGHTS, SHORTCUT))
            calibration = SelfCalibration(
                view_rad, given, model, self._manifest.height_m, self._saved
            )
            bounds = self._manifest.calibration.bounds(CONFIDENCE)
            self._corrector = Corrector(calibration, bounds)
        return self._corrector

    def _report(
        self, calibration: SelfCalibration, view: View, time_s: float, points: Points | None
    ) -> MotionReport:
        mount = calibration.measured.rotated(view.lens.rotation_matrix.T)
        figures = {f"measured_{name}": value for name, value in asdict(mount).items()} | {
            "measured_scale": calibration.scale,
            "bonnet_share": float(np.mean(view.outline or 0)),
            "interval_factor": calibration.conformal.factor,
            "motion_coverage": calibration.conformal.coverage,
        }
        values: dict[str, object] = {
            "self_calibration": calibration.state,
            **{name: round(value, 3) for name, value in figures.items() if value is not None},
            "motion_points": len(points.xy) if points else 0,
        }
        faults = {
            trust.SPEED_MISMATCH: calibration.wrong_speed or self._unconfirmed(calibration, view),
            trust.MOUNT_MISMATCH: calibration.wrong_height,
        }
        warnings = {
            trust.SPEED_UNUSABLE: self._silence(time_s) or calibration.poor_speed,
            trust.MOUNT_CHANGED: self._knocked(time_s) or calibration.change,
        }
        return MotionReport(
            calibrated=calibration.calibrated,
            values=values,
            faults={kind: cause for kind, cause in faults.items() if cause},
            warnings={kind: cause for kind, cause in warnings.items() if cause},
            points=points,
            to_save=calibration.to_save(),
        )

    def _unconfirmed(self, calibration: SelfCalibration, view: View) -> str | None:
        if calibration.doubt(view.camera.height_m) < MAX_DOUBT:
            return None
        return "the speed gives a height far from the assumed one, and that is not confirmed yet"

    def _silence(self, time_s: float) -> str | None:
        if self._heard_s is None or time_s - self._heard_s < SILENCE_S:
            return None
        return f"no speed has been stamped near a frame for {time_s - self._heard_s:.0f} s"

    def _knocked(self, time_s: float) -> str | None:
        if self._knock is None or not 0 <= time_s - self._knock[0] < NOTICE_S:
            return None
        return f"the camera has turned by {self._knock[1]:.1f} degrees, and is measured again"


def sketch_of(
    view: View, level: Levelling, inference: Inference, blank: Margins, scale: float
) -> Sketch:
    """Returns the network's depth, times `scale`, on a small grid over the view."""
    size = size_with(CELLS, view.size)
    upright = sketch_maps(inference, level.upright_map_size(size))
    log_depth, sigma, sky, movable = cv2.split(level.restore(upright, size))
    solid = (sky <= 0) & (sigma > 0)
    if (hidden := view.hidden(size, blank)) is not None:
        solid &= ~hidden
    log_depth = (log_depth + math.log(scale)).clip(math.log(0.1), math.log(FAR_M))
    camera = resized(view.camera, view.size, size)
    return Sketch(camera, log_depth, sigma.clip(min=1e-3), solid, solid & (movable <= 0))


def corrected_road(road: RoadCheck, corrected: Corrected, net: Sketch) -> RoadCheck:
    """Returns the road as it lies in the corrected depth."""
    change = corrected.sketch.log_depth - net.log_depth
    scale = math.exp(np.median(change[::3, ::3]))
    if corrected.road and not road.faults:
        return road._replace(scale=road.scale * scale, road=corrected.road, seen=True)
    if road.road and road.seen:
        road = road._replace(road=RoadPlane(road.road.up, road.road.camera_height_m * scale))
    return road._replace(scale=road.scale * scale)


def _time_s(frame: Frame) -> float:
    return (frame.stamp_ns or 0) / NS_PER_S


def _apply(corrected: Sketch, net: Sketch, maps: Tensors) -> None:
    if "depth" in maps:
        size = image_size(maps["depth"])
        maps["depth"] *= cv2.resize(np.exp(corrected.log_depth - net.log_depth), size)
        if "uncertainty" in maps:
            unanswered = np.isnan(maps["uncertainty"])
            sigma = cv2.resize(corrected.sigma, size)
            maps["uncertainty"] = np.multiply(sigma, maps["depth"], out=sigma)
            np.copyto(sigma, np.nan, where=unanswered)
