"""Online calibration: what one camera learns of its mount, bonnet and intervals by driving.

It estimates, and corrects nothing itself. It learns only from frames that have been judged.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from uq_perception.calibration.bonnet import BonnetFinder
from uq_perception.calibration.height_gate import HeightGate, heights_differ
from uq_perception.calibration.report import CalibrationReport, State
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.calibration.tilt import TiltFilter, orthogonal_to, tilts_differ
from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Fault, Faults
from uq_perception.core.frame import Frame
from uq_perception.core.view import Outline, View
from uq_perception.depth.conformal import CONFIDENCE, OnlineConformal, needed_factors
from uq_perception.depth.motion import Motion, Step
from uq_perception.depth.residuals import OUTLIER_SIGMAS
from uq_perception.depth.scale import ScaleEstimate, ScaleEvidence, ScalePrior
from uq_perception.depth.uncertainty import IntervalCheck, fused_sigma, height_sigma
from uq_perception.geometry.camera import mount_of, mounted, view_angles_rad
from uq_perception.geometry.mount import MAX_PITCH_DEG, Mount, tilt_deg
from uq_perception.model.prior import ModelPrior
from uq_perception.odometry.ego_motion import Points, heading_of, with_length
from uq_perception.odometry.keyframes import is_moving


@dataclass(frozen=True)
class CalibratorTuning:
    # Tuned on training drives.
    daylight_grey: float = 65  # by night it is lamps that are tracked, which are no fair check
    offset_frames: int = 30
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

    Each frame is given to `begin`, `learn_mount` and `learn_errors`, in that order.
    """

    def __init__(self, view: View, prior: ModelPrior, saved: SavedCalibration | None) -> None:
        self._prior = prior
        self._view_rad = view_angles_rad(view.camera, *view.size)
        self._given = view.given_mount
        self._saved = saved if saved and self._is_for(saved.view_rad, saved.given) else None
        saved_m = self._saved.mount.height_m if self._saved else None
        self._height = HeightGate(self._given.height_m, saved_m, prior.assumed_height_m)
        self._tilt = TiltFilter()
        self._bonnet = BonnetFinder()
        self._conformal = OnlineConformal()
        self._log_offsets: deque[float] = deque(maxlen=TUNING.offset_frames)
        if self._saved and self._saved.model == prior.weights_id:
            self._log_offsets.append(math.log(self._saved.scale))
            self._conformal.factor = max(1.0, self._saved.interval_factor)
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
        return replace(view, camera=camera, outline=() if view.bonnet else self._outline())

    def learn_mount(self, motion: Motion | None) -> tuple[Motion | None, ScaleEvidence]:
        """Returns the motion, unless it does not run along the road, and what it says of scale."""
        if motion is None:
            return None, ScaleEvidence()
        if (step := motion.step) is None:
            return motion, ScaleEvidence(motion.log_scale, held=True)
        speed = None
        if _teaches(motion):
            self._learn_tilt(motion, step)
            if not self._tilt.misfits:
                speed = self._learn_from_road(motion, step)
            self._update_state()
        if self._tilt.misfits:
            return None, ScaleEvidence()
        return motion, ScaleEvidence(motion.log_scale, speed)

    def scale_prior(self, frame: Frame, depth: DepthField) -> ScalePrior:
        """Returns what is known of the scale of `depth`, which is still the network's own."""
        moving = is_moving(frame)
        sigma = height_sigma(
            unknown_mount=depth.error.scale,
            unconfirmed=self._unconfirmed(depth),
            speed=(self._height.speed_sigma or 0) if moving else 0,
            awaited=moving and self._prior.needs_mount and depth.camera.height_m is None,
        )
        return ScalePrior(self._log_offset(), self._prior.max_scale_sigma, sigma)

    def learn_errors(
        self,
        view: View,
        depth: DepthField,
        motion: Motion | None,
        scale: ScaleEstimate,
        faults: Faults,
    ) -> CalibrationReport:
        """Compares the corrected depth with the points that were held out of it, and reports."""
        if self._state is State.OFF:
            return CalibrationReport()
        sound = self._height.speed_sigma is not None and faults.may_learn
        points = None
        if sound and motion and motion.step and _teaches(motion):
            points = self._check_depth(depth, motion, motion.step, scale)
            self._update_state()
        checked = sound and self._state is State.CALIBRATED
        support = None
        if checked and motion and self._prior.knows_classes and _in_daylight(motion):
            support = motion.support
        own_faults = self._height.faults(self._unconfirmed(depth)) + self._notices(
            view.frame.time_s
        )
        return CalibrationReport(
            state=self._state,
            intervals=IntervalCheck(self._conformal.factor, support),
            faults=own_faults,
            values=self._values(view, points),
            points=points,
            to_save=self._to_save() if checked and own_faults.trusted else None,
        )

    def _update_state(self) -> None:
        level = self._tilt.up is not None and self._tilt.misfits < TUNING.max_misfit_frames
        if level and self._height.is_steady and self._conformal.checked:
            self._state = State.CALIBRATED
        else:
            self._state = State.RESTORED if self._saved else State.CALIBRATING

    def _learn_tilt(self, motion: Motion, step: Step) -> None:
        heading = heading_of(motion.transform)
        if motion.road is None and abs(heading[2]) < TUNING.along_the_axis:
            return  # it says nothing of the pitch
        up = motion.road.up if motion.road else mount_of(step.now.depth.camera).up
        if knock_deg := self._tilt.add(heading, up):
            # The rest was measured through the camera as it pointed before.
            self._knock = step.now.time_s, knock_deg
            self._saved = self._saved and self._saved.model_copy(update={"bonnet": ()})
            self._log_offsets.clear()
            self._bonnet = BonnetFinder()
            self._conformal = OnlineConformal()

    def _learn_from_road(self, motion: Motion, step: Step) -> float | None:
        """Learns the bonnet and the height. Returns the log scale by a sound speed."""
        if (road := step.road) is None:
            return None
        before, now = motion.before, step.now
        transform = with_length(motion.transform, step.length)
        self._bonnet.add(before.texture, now.texture, transform, road.plane)
        height = road.height_under(orthogonal_to(heading_of(transform), road.plane.up))
        heights_a_second = step.length / height / (now.time_s - before.time_s)
        speed_m_s = (now.speed_m_s + before.speed_m_s) / 2
        height_m = self._height.add(now.time_s, speed_m_s, heights_a_second)
        return math.log(height_m / height) if height_m else None

    def _check_depth(
        self, depth: DepthField, motion: Motion, step: Step, scale: ScaleEstimate
    ) -> Points:
        """Learns the scale's offset and the conformal factor. Returns the points, in metres."""
        told_m = depth.camera.height_m
        on_measured_mount = told_m and not heights_differ(told_m, self._height.height_m)
        if scale.log_offset is not None and on_measured_mount:
            self._log_offsets.append(scale.log_offset)
        points = step.points._replace(log_depth=step.points.log_depth + scale.log_scale)
        sigma = fused_sigma(depth.error.local, motion.support)
        bounds = self._prior.intervals.bounds(CONFIDENCE)
        self._conformal.add(needed_factors(points.only(step.held_out), depth, sigma, bounds))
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

    def _outline(self) -> Outline:
        if self._bonnet.outline is None:
            return self._saved.bonnet if self._saved else ()
        return self._bonnet.outline

    def _log_offset(self) -> float:
        usable = self._log_offsets and (self._height.height_m or self._height.settled_m)
        return float(np.median(self._log_offsets)) if usable else 0.0

    def _unconfirmed(self, depth: DepthField) -> float:
        settled = self._state in (State.OFF, State.CALIBRATED)
        return 0.0 if settled else self._height.span(depth.camera.height_m)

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
            "measured_scale": math.exp(self._log_offset()),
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
            bonnet=self._outline(),
            model=self._prior.weights_id,
            scale=float(np.clip(math.exp(self._log_offset()), 0.1, 10)),
            interval_factor=self._conformal.factor,
        )


def _teaches(motion: Motion) -> bool:
    """Whether the frames at both ends of a measured step were judged fit to learn from."""
    return motion.step is not None and (motion.before.faults + motion.step.now.faults).may_learn


def _in_daylight(motion: Motion) -> bool:
    keyframe = motion.step.now if motion.step else motion.before
    return keyframe.texture.brightness > TUNING.daylight_grey
