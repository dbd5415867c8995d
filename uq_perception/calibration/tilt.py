"""The camera's pitch and roll, from the direction of travel and the road."""

import math
from collections import deque

import numpy as np

from uq_perception.geometry.mount import Mount

# All tuned on training drives.
KEPT_FRAMES = 200
MIN_FRAMES = 4
RECENT_FRAMES = 8
MAX_PITCH_GAP_DEG = 2.0  # a body pitches about half this as it brakes
MAX_PITCH_GAP = math.sin(math.radians(MAX_PITCH_GAP_DEG))
MAX_SCATTER_DEG = 0.8
MAX_ROLL_GAP_DEG = 5.0  # roads are cambered


def _middle(ups: np.ndarray) -> np.ndarray:
    up = np.median(ups, axis=0)
    return np.asarray(up / np.linalg.norm(up))


def orthogonal_to(heading: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Returns the unit vector nearest to `up` that is at right angles to the unit `heading`."""
    up = up - (up @ heading) * heading
    return np.asarray(up / np.linalg.norm(up))


def tilts_differ(one: Mount, other: Mount) -> bool:
    """Compares only the angles that both mounts have."""
    angles_deg = (
        (one.pitch_deg, other.pitch_deg, MAX_PITCH_GAP_DEG),
        (one.roll_deg, other.roll_deg, MAX_ROLL_GAP_DEG),
    )
    return any(
        abs(math.remainder(a - b, 360)) > limit
        for a, b, limit in angles_deg
        if a is not None and b is not None
    )


class TiltFilter:
    """Keeps the median of each frame's vertical, and starts afresh when the camera is knocked."""

    def __init__(self) -> None:
        self._ups: deque[np.ndarray] = deque(maxlen=KEPT_FRAMES)
        self.up: np.ndarray | None = None
        """The road's unit normal in the optical frame."""
        self.misfits = 0
        """For how many frames in a row the direction of travel has not lain along that road."""

    def add(self, heading: np.ndarray, road_up: np.ndarray, told_up: np.ndarray | None) -> float:
        """Takes a frame. Returns the degrees by which the camera has been knocked, mostly 0.

        A vehicle drives along the road, which the tracks show ten times better than the road's
        depth does. So the road only says how the camera is rotated about the heading. `told_up`
        is that of the mount in use, which the heading is compared with until there is a median.
        """
        self._ups.append(orthogonal_to(heading, road_up))
        ups = np.array(self._ups)
        knock_deg = 0.0
        if self.up is not None and len(ups) >= 2 * RECENT_FRAMES:
            recent = _middle(ups[-RECENT_FRAMES:])
            across = np.cross(self.up, heading)
            for axis, limit_deg in ((heading, MAX_PITCH_GAP_DEG), (across, MAX_ROLL_GAP_DEG)):
                gaps = (ups[-RECENT_FRAMES:] - self.up) @ axis / math.sin(math.radians(limit_deg))
                if (gaps > 1).all() or (gaps < -1).all():
                    knock_deg = math.degrees(math.acos(min(1.0, recent @ self.up)))
        if knock_deg:
            self._ups = deque(ups[-RECENT_FRAMES:], maxlen=KEPT_FRAMES)
        ups = np.array(self._ups)
        middle = _middle(ups)
        scatter = np.quantile(np.abs((ups - middle) @ heading), 0.75)
        if len(ups) >= MIN_FRAMES and scatter < math.sin(math.radians(MAX_SCATTER_DEG)):
            self.up = middle
        in_use = told_up if self.up is None else self.up
        off = in_use is not None and abs(heading @ in_use) > MAX_PITCH_GAP
        self.misfits = self.misfits + 1 if off else 0
        return knock_deg
