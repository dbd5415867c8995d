"""Decides whether a height that the speed gives is believed, and says why not."""

import math
from dataclasses import dataclass

from uq_perception.calibration.height import MAX_LATE_S, MAX_SPEED_GAP, HeightFilter
from uq_perception.calibration.size_filter import SizeFilter
from uq_perception.core.faults import Fault, Faults
from uq_perception.geometry.mount import MAX_HEIGHT_M


@dataclass(frozen=True)
class HeightLimits:
    """All guessed, and then tried on drives with simulated wheel slip."""

    min_m: float = 0.15
    # With nothing else to go by. A speed in km/h or mph would put a car's camera above this.
    max_usual_m: float = 2.75
    max_log_gap: float = 0.15  # between two heights that count as the same
    max_factor: float = 1.6  # over a known height, past which it is the speed that is wrong
    max_unconfirmed: float = math.log(1.4)  # a first height further from the expected awaits proof
    steady_frames: int = 12  # that bear a height out, before it is confirmed
    awaited_s: float = 0.75
    awaited_sigma: float = 0.25  # of the log scale, in the moment before the speed says anything
    sure_frames: int = 50  # after these, it is the speed that is wrong if the two part
    max_held_s: float = 2.0


LIMITS = HeightLimits()


def heights_differ(one_m: float | None, other_m: float | None) -> bool:
    """An unknown height differs from none."""
    return bool(one_m and other_m and abs(math.log(one_m / other_m)) > LIMITS.max_log_gap)


class HeightGate:
    """Compares the measured height with the one given, the one saved and the one assumed.

    Slipping wheels err in one direction for seconds on end, so no variance replaces these gates.
    """

    def __init__(
        self, given_m: float | None, saved_m: float | None, assumed_m: float, sizes: SizeFilter
    ) -> None:
        self._filter = HeightFilter()
        self._given_m = given_m
        self._assumed_m = assumed_m
        self._sizes = sizes
        self._moved_s: float | None = None  # when the speed first said so
        self._lowest_m = saved_m  # of all the heights found
        self.settled_m = saved_m
        """One that was saved, or that has held for long. It stands in while the speed is no use."""
        self.is_restored = saved_m is not None
        """Whether that is still the file's, which no steady measurement has replaced."""

    @property
    def height_m(self) -> float | None:
        """The height by the speed, if it is believable.

        No wrong unit and no spinning wheel lowers it, so a saved height is no limit downwards.
        """
        if (height_m := self._filter.height_m) is None:
            return None
        binding_m = self._given_m or (None if self.is_restored else self.settled_m)
        low_m = binding_m / LIMITS.max_factor if binding_m else LIMITS.min_m
        known_m = binding_m or self.settled_m
        high_m = min(known_m * LIMITS.max_factor, MAX_HEIGHT_M) if known_m else LIMITS.max_usual_m
        believable = low_m <= height_m <= high_m or (not binding_m and self._sizes_agree(height_m))
        return height_m if believable else None

    @property
    def is_steady(self) -> bool:
        """Whether there is a height that spinning wheels do not explain."""
        held = self._filter.agreeing >= LIMITS.steady_frames
        return self.height_m is not None and held and not self._spin()

    @property
    def speed_sigma(self) -> float | None:
        """Of the log speed, while that has given a height and still bears it out."""
        sound = self.height_m is not None and self._filter.speed_is_sound
        return self._filter.speed_sigma if sound else None

    @property
    def height_sigma(self) -> float:
        """Of the log height by the speed, which remains when the speed is gone."""
        return self._filter.height_sigma

    def add(self, time_s: float, speed_m_s: float, heights_a_second: float) -> float | None:
        """Takes a frame. Returns the height by it alone, if the speed is believed."""
        own_m = self._filter.add(time_s, speed_m_s, heights_a_second)
        self._lowest_m = min(filter(None, (self._lowest_m, self.height_m)), default=None)
        if (self.settled_m is None or self.is_restored) and self._is_sure and self.height_m:
            self.settled_m = self._lowest_m = self.height_m
            self.is_restored = False
        return own_m if self.speed_sigma else None

    def span(self, in_use_m: float | None) -> float:
        """Returns a sigma of log scale that spans the heights found so far and the expected one.

        Wheels spin most as a vehicle pulls away, which is when the first height is measured.
        Until there is any, the rough one counts.
        """
        awaited_m = None if in_use_m or self.height_m else self._filter.rough_m
        found_m = filter(None, (in_use_m, self.height_m, self._lowest_m, awaited_m))
        return max((abs(math.log(m / self._expected_m)) for m in found_m), default=0.0)

    def awaited(self, time_s: float) -> float:
        """Returns a sigma that allows for any vehicle, as it moves off and has shown no height."""
        self._moved_s = time_s if self._moved_s is None else self._moved_s
        soon = abs(time_s - self._moved_s) < LIMITS.awaited_s
        return LIMITS.awaited_sigma if soon and not self._filter.rough_m else 0.0

    def faults(self, span: float) -> Faults:
        """Says what is wrong with the speed or the height, given the `span` still unconfirmed."""
        height_m = self.height_m
        faults = Fault.SPEED_MISMATCH.because(self._wrong_speed(span))
        faults += Fault.SPEED_UNUSABLE.because(self._poor_speed())
        if heights_differ(height_m, self._given_m):
            faults += Fault.MOUNT_MISMATCH.because(
                f"by the vehicle's speed the camera is {height_m:.2f} m above the road, "
                f"not {self._given_m:.2f} m; correct the height or the speed"
            )
        if heights_differ(height_m, self.settled_m):
            cause = f"the camera is {height_m:.2f} m high, and was {self.settled_m:.2f} m"
            faults += Fault.MOUNT_CHANGED.because(cause + self._from_file)
        return faults

    @property
    def _is_sure(self) -> bool:
        return self._filter.agreeing >= LIMITS.sure_frames

    @property
    def _expected_m(self) -> float:
        by_sizes_m = self._sizes.estimate.height_m if self._sizes.estimate else None
        return self.settled_m or self._given_m or by_sizes_m or self._assumed_m

    @property
    def _from_file(self) -> str:
        file = " by self_calibration_file, which ~/reset_calibration forgets"
        return file if self.is_restored else ""

    def _sizes_agree(self, height_m: float) -> bool:
        estimate = self._sizes.estimate
        gap = abs(math.log(height_m / estimate.height_m)) if estimate else math.inf
        return gap < LIMITS.max_unconfirmed and self._sizes.vetoes(height_m / 2) is not None

    def _wrong_speed(self, span: float) -> str | None:
        """Why either the speed or the depth must be wrong, with no telling which."""
        if measured_m := self._filter.height_m:
            if self.height_m is None:
                was = f", not {self.settled_m:.2f} m{self._from_file}" if self.settled_m else ""
                return (
                    f"by this speed the camera is {measured_m:.1f} m above the road{was}; "
                    "send metres a second, or give the camera's true height"
                )
            if not self._is_sure and (cause := self._spin() or self._slip()):
                return cause
        if span < LIMITS.max_unconfirmed:
            return None
        expected = f"{self._expected_m:.2f} m{self._from_file}"
        return f"the speed gives a height far from {expected}, and that is not confirmed yet"

    def _poor_speed(self) -> str | None:
        """What is wrong with the speed, where that does no harm."""
        if self._filter.held_s > LIMITS.max_held_s:
            return f"the speed has kept exactly one value for {self._filter.held_s:.0f} s"
        if self._filter.height_m and abs(self._filter.late_s) > MAX_LATE_S:
            return f"the speed seems to lag the picture by {self._filter.late_s:.1f} s"
        return self._slip()

    def _slip(self) -> str | None:
        if abs(gap := self._filter.recent_gap) < MAX_SPEED_GAP:
            return None
        return f"the speed is {math.exp(gap):.1f} times what the picture shows; do the wheels slip?"

    def _spin(self) -> str | None:
        """Why a height is not believed yet: wheels that spin raise it."""
        if (height_m := self.height_m) is None or self._is_sure:
            return None
        lower = (self._lowest_m, LIMITS.max_log_gap), (self._expected_m, LIMITS.max_unconfirmed)
        for lower_m, gap in lower:
            if lower_m and height_m > lower_m * math.exp(gap):
                return (
                    f"by this speed the camera is {height_m:.2f} m high, not {lower_m:.2f} m, "
                    "and that is not confirmed yet; do the wheels spin?"
                )
        return None
