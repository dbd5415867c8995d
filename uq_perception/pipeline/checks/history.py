"""Finds the faults that show only from frame to frame, or against the clock.

Time is the frames' own, never the wall's, so a replay finds the same faults however slow it is.
"""

import zlib
from collections import deque
from collections.abc import Hashable

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.view import View
from uq_perception.pipeline.checks.still import StillPictureDetector

# Both guessed: for how long nothing new may come, at rest or with no speed, and while moving.
FROZEN_S = 1.5
FROZEN_MOVING_S = 0.3
FROZEN_FRAMES = 3
DRIVER_BUFFERS = 32  # the longest cycle of old frames that is noticed


class StuckValueDetector:
    """Notices that a value has stopped changing, or only cycles through earlier ones."""

    def __init__(self) -> None:
        self._recent: deque[Hashable] = deque(maxlen=DRIVER_BUFFERS)
        self._last_new_ns = 0
        self._frames_since = 0

    def stuck(self, value: Hashable, now_ns: int, limit_s: float) -> bool:
        if value not in self._recent:
            self._recent.append(value)
            self._last_new_ns = now_ns
            self._frames_since = 0
        self._frames_since += 1
        waited_s = (now_ns - self._last_new_ns) / NS_PER_S
        return self._frames_since >= FROZEN_FRAMES and waited_s > limit_s


class CameraHistory:
    """Remembers one camera's recent frames. It starts afresh when time jumps back."""

    def __init__(self) -> None:
        self._last_ns = 0
        self._forget()

    def _forget(self) -> None:
        self._pictures = StuckValueDetector()
        self._stamps = StuckValueDetector()
        self._still = StillPictureDetector()
        self._frames = 0
        self._frame_id = ""
        self._own_ns: int | None = None  # when a frame last had that id

    def check(self, view: View, max_age_s: float, seen_m_s: float) -> Faults:
        """`seen_m_s` is the speed that the last pictures showed."""
        frame = view.frame
        if frame.stamp_ns is None:
            return NO_FAULTS
        now_ns = frame.stamp_ns if frame.received_ns is None else frame.received_ns
        if now_ns < self._last_ns:
            self._forget()
        self._last_ns = now_ns
        faults = _timing_faults(frame.stamp_ns, now_ns, max_age_s)
        if not self._is_own(frame.frame_id, now_ns):
            cause = f"the frame_id is {frame.frame_id!r}, but this camera's is {self._frame_id!r}"
            return faults + Fault.MIXED_CAMERAS.because(cause)
        limit_s = FROZEN_MOVING_S if frame.is_moving else FROZEN_S
        if self._stamps.stuck(frame.stamp_ns, now_ns, limit_s):
            faults += Fault.FROZEN.because("the stamp does not advance")
        if self._pictures.stuck(zlib.crc32(frame.rgb[::8].tobytes()), now_ns, limit_s):
            faults += Fault.FROZEN.because("the same pictures keep arriving")
        if self._still.stuck(view, seen_m_s):
            faults += Fault.FROZEN.because("the picture stands still, but the vehicle moves")
        return faults

    def _is_own(self, frame_id: str, now_ns: int) -> bool:
        """The camera's id is the first one, until no frame has had it for a while.

        Some drivers leave it empty on their very first frame.
        """
        self._frames += 1
        gone = self._own_ns is None or now_ns - self._own_ns > FROZEN_S * NS_PER_S
        if gone or (self._frames == 2 and not self._frame_id):
            self._frame_id = frame_id
        if frame_id == self._frame_id:
            self._own_ns = now_ns
        return frame_id == self._frame_id


def _timing_faults(stamp_ns: int, now_ns: int, max_age_s: float) -> Faults:
    age_s = (now_ns - stamp_ns) / NS_PER_S
    if age_s > max_age_s:
        cause = f"frames arrive {age_s:.1f} s old (for a bag, set use_sim_time)"
        return Fault.STALE.because(cause)
    if age_s >= -max_age_s:
        return NO_FAULTS
    if now_ns == 0:
        return Fault.WRONG_CLOCK.because("use_sim_time is set, but nothing has come on /clock")
    return Fault.WRONG_CLOCK.because(f"frames are stamped {-age_s:.1f} s ahead of the clock")
