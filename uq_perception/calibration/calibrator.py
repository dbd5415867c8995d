"""All that one camera has measured of itself, and what that says of its mount and its speed."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from uq_perception.calibration.bonnet import BonnetFinder, Outline
from uq_perception.calibration.height import MAX_GAP, MAX_LATE_S, HeightFilter
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.calibration.tilt import MAX_GAP_DEG, MAX_ROLL_GAP_DEG, TiltFilter
from uq_perception.depth.conformal import OnlineConformal
from uq_perception.geometry.mount import MAX_HEIGHT_M, MAX_PITCH_DEG, Mount, tilt_deg

# With nothing else to go by. A speed in km/h or mph would put a car's camera above this.
USUAL_HEIGHT_M = 0.7, 2.75
MAX_HEIGHT_GAP, MAX_HEIGHT_FACTOR = 0.15, 1.6  # past the first a height is wrong; then the speed
MAX_DOUBT = math.log(1.4)  # a first height further than this from the expected one awaits proof
SURE_FRAMES = 50  # after these, it is the speed that is wrong if the two part
MAX_HELD_S = 2.0
MIN_ROLL_DEG = 2.0  # less is not worth turning every frame for
SCALE_FRAMES = 30
DOUBTING_FRAMES = 3  # a bump takes fewer
SAME_VIEW_RAD = 0.005


class SelfCalibration:
    """Belongs to one field of view, on the mount that was `given` for it, with one `model`.

    `assumed_m` is the height that the model takes when it is told none.
    """

    def __init__(
        self,
        view_rad: tuple[float, ...],
        given: Mount,
        model: str,
        assumed_m: float,
        saved: SavedCalibration | None,
    ) -> None:
        self._assumed_m = assumed_m
        self._view_rad, self._given, self._model = view_rad, given, model
        self._saved = saved if saved and self.is_for(saved.view_rad, saved.given) else None
        # One that was saved, or that has held for long. It stands in while the speed is no use.
        self._settled_m = self._saved.mount.height_m if self._saved else None
        self._lowest_m = self._settled_m  # of all the heights found
        self._log_scales: deque[float] = deque(maxlen=SCALE_FRAMES)
        self.heights, self.tilt = HeightFilter(), TiltFilter()
        self.bonnet, self.conformal = BonnetFinder(), OnlineConformal()
        if self._saved and self._saved.model == model:
            self._log_scales.append(math.log(self._saved.scale))
            self.conformal.factor = max(1.0, self._saved.interval_factor)

    def is_for(self, view_rad: tuple[float, ...], given: Mount) -> bool:
        same_view = np.abs(np.subtract(view_rad, self._view_rad)).max() < SAME_VIEW_RAD
        known = [[value is None for value in vars(one).values()] for one in (given, self._given)]
        moved = _tilt_gap(given, self._given) or _height_gap(given, self._given)
        return bool(same_view) and known[0] == known[1] and not moved

    @property
    def state(self) -> str:
        if self.calibrated:
            return "calibrated"
        return "restored" if self._saved else "calibrating"

    @property
    def knows_the_scale(self) -> bool:
        """Whether the speed has given a height, and still bears it out."""
        return self._height_m is not None and self.heights.speed_is_sound

    @property
    def calibrated(self) -> bool:
        in_place = self.tilt.up is not None and self.tilt.misfits < DOUBTING_FRAMES
        has_height = self._height_m is not None and not self._spin
        return in_place and has_height and self.conformal.checked

    @property
    def measured(self) -> Mount:
        """What was measured since the start, or else what was saved."""
        mount = Mount(self._height_m or self._settled_m)
        if self.tilt.up is not None:
            pitch_deg, roll_deg = tilt_deg(self.tilt.up)
            pitch_deg = max(-MAX_PITCH_DEG, min(pitch_deg, MAX_PITCH_DEG))
            mount = Mount(mount.height_m, pitch_deg, roll_deg)
        return mount.with_defaults(self._saved.mount) if self._saved else mount

    def mount_over(self, given: Mount) -> Mount:
        """Returns the mount to run the network with."""
        measured = self.measured
        if measured.roll_deg is not None:
            gap_deg = math.remainder(measured.roll_deg - (given.roll_deg or 0), 360)
            # In steps, since each roll has its own warp.
            roll_deg = (given.roll_deg or 0) + MIN_ROLL_DEG * math.trunc(gap_deg / MIN_ROLL_DEG)
            measured = replace(measured, roll_deg=math.remainder(roll_deg, 360))
        return measured.with_defaults(given)

    @property
    def outline(self) -> Outline:
        if self.bonnet.outline is None:
            return self._saved.bonnet if self._saved else ()
        return self.bonnet.outline

    @property
    def scale(self) -> float:
        """By which the network's depth is still off, once it is told the measured mount."""
        usable = self._log_scales and self.measured.height_m
        return math.exp(np.median(self._log_scales)) if usable else 1.0

    def doubt(self, in_use_m: float | None) -> float:
        """Returns a sigma of log depth that spans the heights found so far and the expected one.

        Wheels spin most as a vehicle pulls away, which is when the first height is measured.
        """
        if self.calibrated:
            return 0.0
        found_m = filter(None, (in_use_m, self._height_m, self._lowest_m))
        return max((abs(math.log(m / self._expected_m)) for m in found_m), default=0.0)

    def add_speed(self, time_s: float, speed_m_s: float, heights_a_second: float) -> float | None:
        """Takes a frame. Returns the height by it alone, if the speed is believed."""
        own_m = self.heights.add(time_s, speed_m_s, heights_a_second)
        self._lowest_m = min(filter(None, (self._lowest_m, self._height_m)), default=None)
        if self._settled_m is None and self.heights.agreeing >= SURE_FRAMES:
            self._settled_m = self._height_m
        return own_m if self.knows_the_scale else None

    def add_scale(self, log_scale: float) -> None:
        self._log_scales.append(log_scale)

    def knocked(self) -> None:
        """Forgets what was measured through the camera as it pointed before."""
        self._saved = self._saved and self._saved.model_copy(update={"bonnet": ()})
        self._log_scales.clear()
        self.bonnet, self.conformal = BonnetFinder(), OnlineConformal()

    def to_save(self) -> SavedCalibration | None:
        if not (self.calibrated and self.knows_the_scale) or self.wrong_height:
            return None
        return SavedCalibration(
            view_rad=self._view_rad,
            given=self._given,
            mount=self.measured,
            bonnet=self.outline,
            model=self._model,
            scale=float(np.clip(self.scale, 0.1, 10)),
            interval_factor=self.conformal.factor,
        )

    @property
    def wrong_speed(self) -> str | None:
        """Why either the speed or the depth must be wrong, with no telling which."""
        if (height_m := self.heights.height_m) is None:
            return None
        if self._height_m is None:
            return (
                f"by this speed the camera is {height_m:.1f} m above the road; "
                "send metres a second, or give the camera's true height"
            )
        return self._spin or (self._parting if self.heights.agreeing < SURE_FRAMES else None)

    @property
    def poor_speed(self) -> str | None:
        """What is wrong with the speed, where that does no harm."""
        if self.heights.held_s > MAX_HELD_S:
            return f"the speed has kept exactly one value for {self.heights.held_s:.0f} s"
        if self.heights.height_m and abs(self.heights.late_s) > MAX_LATE_S:
            return f"the speed seems to lag the picture by {self.heights.late_s:.1f} s"
        return self._parting

    @property
    def wrong_height(self) -> str | None:
        if not _height_gap(Mount(self._height_m), self._given):
            return None
        return (
            f"by the vehicle's speed the camera is {self._height_m:.2f} m above the road, "
            f"not {self._given.height_m:.2f} m; correct the height or the speed"
        )

    @property
    def change(self) -> str | None:
        """How the mount differs from that given or found before. The measured one is in use."""
        if _height_gap(Mount(self._height_m), Mount(self._settled_m)):
            return f"the camera is {self._height_m:.2f} m high, and was {self._settled_m:.2f} m"
        measured, saved = self.measured, self._saved and self._saved.mount
        for other, word in ((self._given, "given"), (saved, "saved")):
            if other and _tilt_gap(measured, other):
                return (
                    f"driving shows a pitch of {measured.pitch_deg:.1f} and a roll of "
                    f"{measured.roll_deg:.1f} degrees, which is not the mount that was {word}"
                )
        return None

    @property
    def _parting(self) -> str | None:
        if abs(gap := self.heights.recent_gap) < MAX_GAP:
            return None
        return f"the speed is {math.exp(gap):.1f} times what the picture shows; do the wheels slip?"

    @property
    def _spin(self) -> str | None:
        """Why a height is not believed yet: wheels that spin raise it, for seconds on end."""
        height_m = self._height_m
        if height_m is None or self.heights.agreeing >= SURE_FRAMES:
            return None
        for lower_m, gap in (self._lowest_m, MAX_HEIGHT_GAP), (self._expected_m, MAX_DOUBT):
            if lower_m and height_m > lower_m * math.exp(gap):
                return (
                    f"by this speed the camera is {height_m:.2f} m high, not {lower_m:.2f} m, "
                    "and that is not confirmed yet; do the wheels spin?"
                )
        return None

    @property
    def _expected_m(self) -> float:
        return self._settled_m or self._given.height_m or self._assumed_m

    @property
    def _height_m(self) -> float | None:
        """The height by the speed, if it is believable."""
        low_m, high_m = USUAL_HEIGHT_M
        if known_m := self._given.height_m or self._settled_m:
            low_m, high_m = (
                known_m / MAX_HEIGHT_FACTOR,
                min(known_m * MAX_HEIGHT_FACTOR, MAX_HEIGHT_M),
            )
        height_m = self.heights.height_m
        return height_m if height_m and low_m <= height_m <= high_m else None


def _height_gap(one: Mount, other: Mount) -> bool:
    if one.height_m is None or other.height_m is None:
        return False
    return abs(math.log(one.height_m / other.height_m)) > MAX_HEIGHT_GAP


def _tilt_gap(one: Mount, other: Mount) -> bool:
    angles_deg = (
        (one.pitch_deg, other.pitch_deg, MAX_GAP_DEG),
        (one.roll_deg, other.roll_deg, MAX_ROLL_GAP_DEG),
    )
    return any(
        abs(math.remainder(a - b, 360)) > limit
        for a, b, limit in angles_deg
        if a is not None and b is not None
    )
