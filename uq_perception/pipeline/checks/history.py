"""Finds the faults that show only from frame to frame, or against the clock.

Time is the frames' own, never the wall's, so a replay finds the same faults however slow it is.
"""

import zlib
from collections import deque
from collections.abc import Hashable

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import NS_PER_S, Frame

FROZEN_S = 1.5  # guessed
FROZEN_FRAMES = 3
DRIVER_BUFFERS = 32  # the longest cycle of old frames that is noticed


class StuckValueDetector:
    """Notices that a value has stopped changing, or only cycles through earlier ones."""

    def __init__(self) -> None:
        self._recent: deque[Hashable] = deque(maxlen=DRIVER_BUFFERS)
        self._last_new_ns = 0
        self._frames_since = 0

    def stuck(self, value: Hashable, now_ns: int) -> bool:
        if value not in self._recent:
            self._recent.append(value)
            self._last_new_ns = now_ns
            self._frames_since = 0
        self._frames_since += 1
        waited_s = (now_ns - self._last_new_ns) / NS_PER_S
        return self._frames_since >= FROZEN_FRAMES and waited_s > FROZEN_S


class CameraHistory:
    """Remembers one camera's recent frames. It starts afresh when time jumps back."""

    def __init__(self) -> None:
        self._last_ns = 0
        self._forget()

    def _forget(self) -> None:
        self._pictures = StuckValueDetector()
        self._stamps = StuckValueDetector()
        self._frame_id: str | None = None

    def check(self, frame: Frame, max_age_s: float) -> Faults:
        if frame.stamp_ns is None:
            return NO_FAULTS
        now_ns = frame.stamp_ns if frame.received_ns is None else frame.received_ns
        if now_ns < self._last_ns:
            self._forget()
        self._last_ns = now_ns
        faults = _timing_faults(frame.stamp_ns, now_ns, max_age_s)
        if self._frame_id is None:
            self._frame_id = frame.frame_id
        if frame.frame_id != self._frame_id:
            cause = f"the frame_id is {frame.frame_id!r}, but this camera's is {self._frame_id!r}"
            return faults + Fault.MIXED_CAMERAS.because(cause)
        if self._stamps.stuck(frame.stamp_ns, now_ns):
            faults += Fault.FROZEN.because("the stamp does not advance")
        if self._pictures.stuck(zlib.crc32(frame.rgb[::8].tobytes()), now_ns):
            faults += Fault.FROZEN.because("the same pictures keep arriving")
        return faults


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
