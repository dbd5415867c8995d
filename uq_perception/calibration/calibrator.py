"""Online calibration: what one camera learns of its mount, bonnet and intervals by driving.

It estimates, and corrects nothing itself. It learns only from frames that have been judged.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from uq_perception.calibration.bonnet import BonnetFinder
from uq_perception.calibration.height_gate import heights_differ
from uq_perception.calibration.report import CalibrationReport, State
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.calibration.scale_sources import ScaleSources
from uq_perception.calibration.tilt import TiltFilter, orthogonal_to, tilts_differ
from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Fault, Faults
from uq_perception.core.frame import Frame
from uq_perception.core.view import View
from uq_perception.depth.conformal import (
    CONFIDENCE,
    GroupedConformal,
)
from uq_perception.depth.motion import Motion, Step
from uq_perception.depth.residuals import OUTLIER_SIGMAS
from uq_perception.depth.scale import ScaleEstimate, ScaleEvidence, ScaleMeasurement, ScalePrior
from uq_perception.geometry.camera import mount_of, mounted, view_angles_rad
from uq_perception.geometry.mount import MAX_PITCH_DEG, Mount, tilt_deg
from uq_perception.geometry.road import RoadFit
from uq_perception.model.outputs import NetworkOutput
from uq_perception.model.prior import ModelPrior
from uq_perception.odometry.ego_motion import Points, heading_of, with_length
from uq_perception.odometry.keyframes import Keyframe


@dataclass(frozen=True)
class CalibratorTuning:
    # Tuned on training drives.
    daylight_grey: float = 65  # by night it is lamps that are tracked, which are no fair check
    max_misfit_frames: int = 3  # off the road's plane, in a row; a bump takes fewer
    # Guessed.
    same_view_rad: float = 0.005
    along_the_axis: float = 0.7  # the cosine within which a camera looks forwards or backwards
    roll_step_deg: float = 2.0  # less is not worth rotating every frame for
    silence_s: float = 1.0
    knock_notice_s: float = 10.0


TUNING = CalibratorTuning()


class OnlineCalibrator:
    """Belongs to the field of view and the given mount of `view`, and to one model.

    Each frame is given to `begin`, `learn_mount`, `scale_prior` and `learn_errors`, in that order.
    """

    def __init__(self, view: View, prior: ModelPrior, saved: SavedCalibration | None) -> None:
        self._prior = prior
        self._view_rad = view_angles_rad(view.camera, *view.size)
        self._given = view.given_mount
        self._saved = saved if saved and self._is_for(saved.view_rad, saved.given) else None
        self._scale = ScaleSources(prior, self._given.height_m, self._saved)
        self._height = self._scale.height
        self._tilt = TiltFilter()
        self._bonnet = BonnetFinder(self._saved.bonnet if self._saved else (), self._view_rad)
        self._conformal = GroupedConformal()
        if self._saved and self._saved.model == prior.weights_id:
            self._conformal = GroupedConformal(max(1.0, self._saved.interval_factor))
        self._heard_s: float | None = None  # the time of the last speed
        self._knock: tuple[float, float] | None = None  # when, and by how many degrees
        self._state = State.OFF
        if saved:
            self._update_state()

    def serves(self, view: View) -> bool:
        return self._is_for(view_angles_rad(view.camera, *view.size), view.given_mount)

    def begin(self, view: View) -> View:
        """Returns the view on the mount, and with the bonnet, that have been measured so far."""
        if view.frame.has_speed:
            self._heard_s = view.frame.time_s
            self._update_state()
        if self._state is State.OFF:
            return view
        given = view.given_mount
        mount = self._measured_mount()
        if mount.roll_deg is not None:  # in steps, since each roll has its own warp
            given_deg = given.roll_deg or 0
            steps = math.trunc(
                math.remainder(mount.roll_deg - given_deg, 360) / TUNING.roll_step_deg
            )
            roll_deg = math.remainder(given_deg + steps * TUNING.roll_step_deg, 360)
            mount = replace(mount, roll_deg=roll_deg)
        camera = mounted(view.camera, mount.with_defaults(given))
        return replace(view, camera=camera, outline=() if view.bonnet else self._bonnet.outline)

    def learn_mount(self, view: View, motion: Motion | None) -> tuple[Motion | None, ScaleEvidence]:
        """Returns the motion, unless it does not run along the road, and what it says of scale."""
        if motion is None:
            return None, ScaleEvidence()
        if (step := motion.step) is None:
            return motion, ScaleEvidence(motion.log_scale, held=True)
        speed = None
        if _teaches(motion):
            self._learn_tilt(motion, step)
            if not self._tilt.misfits and step.road:
                transform = with_length(motion.transform, step.length)
                self._bonnet.add(motion.before, step.now, transform, step.road.plane, view)
                speed = self._learn_height(motion.before, step, transform, step.road)
            self._update_state()
        if self._tilt.misfits:
            return None, ScaleEvidence()
        return motion, ScaleEvidence(motion.log_scale, speed)

    def scale_prior(
        self, frame: Frame, output: NetworkOutput, depth: DepthField, up: np.ndarray, faults: Faults
    ) -> ScalePrior:
        """Learns from the sizes in a frame, and returns what is known of the scale of `depth`."""
        self._scale.learn_sizes(frame, output, depth, up, faults)
        return self._scale.scale_prior(frame, output, depth, confirmed=self._is_confirmed)

    def size_gap(self, depth: DepthField) -> ScaleMeasurement:
        return self._scale.size_gap(depth)

    def learn_errors(
        self,
        view: View,
        depth: DepthField,
        motion: Motion | None,
        scale: ScaleEstimate,
        faults: Faults,
    ) -> CalibrationReport:
        """Compares the corrected depth with the points that were held out of it, and reports."""
        points = None
        if motion and motion.step and _teaches(motion):
            points = self._check_depth(depth, motion, motion.step, scale)
            self._update_state()
        own_faults = self._scale.faults(depth, confirmed=self._is_confirmed)
        own_faults += self._tilt_faults() + self._notices(view.frame.time_s)
        if self._state is State.OFF:
            return CalibrationReport(faults=own_faults)
        checked = faults.may_learn and self._is_level and self._conformal.checked
        narrows = checked and own_faults.trusted and self._prior.knows_classes
        support = motion.support if narrows and motion and _in_daylight(motion) else None
        # A height is saved only while the speed bears it out. Without one, the rest is saved.
        sound = self._height.speed_sigma and self._state is State.CALIBRATED
        saves = checked and own_faults.trusted and (sound or not self._height.height_m)
        return CalibrationReport(
            state=self._state,
            intervals=self._conformal.check(support),
            faults=own_faults,
            values=self._values(view, points),
            points=points,
            to_save=self._to_save() if saves else None,
        )

    @property
    def _is_level(self) -> bool:
        return self._tilt.up is not None and self._tilt.misfits < TUNING.max_misfit_frames

    @property
    def _is_confirmed(self) -> bool:
        return self._state in (State.OFF, State.CALIBRATED)

    def _update_state(self) -> None:
        if self._is_level and self._scale.is_checked and self._conformal.checked:
            self._state = State.CALIBRATED
        else:
            self._state = State.RESTORED if self._saved else State.CALIBRATING

    def _learn_tilt(self, motion: Motion, step: Step) -> None:
        heading = heading_of(motion.transform)
        if motion.road is None and abs(heading[2]) < TUNING.along_the_axis:
            return  # it says nothing of the pitch
        up = motion.road.up if motion.road else mount_of(step.now.depth.camera).up
        told = mount_of(step.now.depth.camera)
        if knock_deg := self._tilt.add(heading, up, None if told.pitch_deg is None else told.up):
            # The rest was measured through the camera as it pointed before.
            self._knock = step.now.time_s, knock_deg
            self._scale.forget_offset()
            self._bonnet = BonnetFinder((), self._view_rad)
            self._conformal = GroupedConformal()

    def _learn_height(
        self, before: Keyframe, step: Step, transform: np.ndarray, road: RoadFit
    ) -> float | None:
        """Returns the log scale by the speed, where there is a sound one."""
        now = step.now
        if not (now.speed_m_s and before.speed_m_s and now.speed_m_s * before.speed_m_s > 0):
            return None
        height = road.height_under(orthogonal_to(heading_of(transform), road.plane.up))
        heights_a_second = step.length / height / (now.time_s - before.time_s)
        speed_m_s = abs(now.speed_m_s + before.speed_m_s) / 2
        height_m = self._height.add(now.time_s, speed_m_s, heights_a_second)
        return math.log(height_m / height) if height_m else None

    def _check_depth(
        self, depth: DepthField, motion: Motion, step: Step, scale: ScaleEstimate
    ) -> Points:
        """Learns the scale's offset and the conformal factors. Returns the points, in metres.

        The points share the frame's scale, so they check its shape whatever that rests on.
        """
        self._scale.learn_offset(scale.log_offset, depth.camera.height_m)
        points = step.points._replace(log_depth=step.points.log_depth + scale.log_scale)
        bounds = self._prior.intervals.bounds(CONFIDENCE)
        self._conformal.add(points.only(step.held_out), depth, motion.support, bounds)
        return points.only(step.residuals.misfit < 2 * OUTLIER_SIGMAS)

    def _is_for(self, view_rad: tuple[float, ...], given: Mount) -> bool:
        same_view = np.abs(np.subtract(view_rad, self._view_rad)).max() < TUNING.same_view_rad
        known = [[value is None for value in vars(one).values()] for one in (given, self._given)]
        raised = heights_differ(given.height_m, self._given.height_m)
        return bool(
            same_view and known[0] == known[1] and not (raised or tilts_differ(given, self._given))
        )

    def _measured_mount(self) -> Mount:
        """Returns what was measured since the start, or else what was saved."""
        mount = Mount(self._height.height_m or self._height.settled_m)
        if self._tilt.up is not None:
            pitch_deg, roll_deg = tilt_deg(self._tilt.up)
            pitch_deg = max(-MAX_PITCH_DEG, min(pitch_deg, MAX_PITCH_DEG))
            mount = Mount(mount.height_m, pitch_deg, roll_deg)
        return mount.with_defaults(self._saved.mount) if self._saved else mount

    def _tilt_faults(self) -> Faults:
        if self._tilt.misfits < TUNING.max_misfit_frames:
            return Faults()
        cause = "the direction of travel does not fit the camera's pitch, which is being measured"
        return Fault.MOUNT_MISMATCH.because(cause)

    def _notices(self, time_s: float) -> Faults:
        faults = Faults()
        if self._heard_s is not None and time_s - self._heard_s >= TUNING.silence_s:
            cause = f"no speed has been stamped near a frame for {time_s - self._heard_s:.0f} s"
            faults += Fault.SPEED_UNUSABLE.because(cause)
        if self._knock and 0 <= time_s - self._knock[0] < TUNING.knock_notice_s:
            cause = f"the camera has turned by {self._knock[1]:.1f} degrees, and is measured again"
            faults += Fault.MOUNT_CHANGED.because(cause)
        mount = self._measured_mount()
        for other, word in ((self._given, "given"), (self._saved and self._saved.mount, "saved")):
            if other and tilts_differ(mount, other):
                faults += Fault.MOUNT_CHANGED.because(
                    f"driving shows a pitch of {mount.pitch_deg:.1f} and a roll of "
                    f"{mount.roll_deg:.1f} degrees, which is not the mount that was {word}"
                )
        return faults

    def _values(self, view: View, points: Points | None) -> dict[str, object]:
        mount = self._measured_mount().rotated(view.lens.rotation_matrix.T)
        figures = {f"measured_{name}": value for name, value in vars(mount).items()} | {
            "measured_scale": math.exp(self._scale.log_offset),
            "bonnet_share": float(np.mean(view.outline or 0)),
            "interval_factor": self._conformal.factor,
            "motion_coverage": self._conformal.coverage,
        }
        return {
            "self_calibration": self._state.value,
            **{name: round(value, 3) for name, value in figures.items() if value is not None},
            "motion_points": len(points.xy) if points else 0,
        }

    def _to_save(self) -> SavedCalibration:
        return SavedCalibration(
            view_rad=self._view_rad,
            given=self._given,
            mount=self._measured_mount(),
            bonnet=self._bonnet.outline,
            model=self._prior.weights_id,
            scale=float(np.clip(math.exp(self._scale.log_offset), 0.1, 10)),
            interval_factor=self._conformal.factor,
        )


def _teaches(motion: Motion) -> bool:
    """Whether the frames at both ends of a measured step were judged fit to learn from."""
    return motion.step is not None and (motion.before.faults + motion.step.now.faults).may_learn


def _in_daylight(motion: Motion) -> bool:
    keyframe = motion.step.now if motion.step else motion.before
    return keyframe.texture.brightness > TUNING.daylight_grey
