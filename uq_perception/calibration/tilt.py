"""The camera's pitch and roll, from the direction of travel and the road."""

import math
from collections import deque

import numpy as np

KEPT, LEAST, RECENT = 200, 4, 8
MAX_GAP_DEG = 2.0  # a body pitches about half this as it brakes
MAX_SCATTER_DEG = 0.8
MAX_ROLL_GAP_DEG = 5.0  # roads are cambered


def _middle(ups: np.ndarray) -> np.ndarray:
    up = np.median(ups, axis=0)
    return np.asarray(up / np.linalg.norm(up))


def square_to(heading: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Returns the unit vector nearest to `up` that is at right angles to the unit `heading`."""
    up = up - (up @ heading) * heading
    return np.asarray(up / np.linalg.norm(up))


class TiltFilter:
    """Keeps the median of each frame's vertical, and starts afresh when the camera is knocked."""

    def __init__(self) -> None:
        self._ups: deque[np.ndarray] = deque(maxlen=KEPT)
        self.up: np.ndarray | None = None
        """The road's unit normal in the optical frame."""
        self.misfits = 0
        """For how many frames in a row the direction of travel has not lain along that road."""

    def add(self, heading: np.ndarray, road_up: np.ndarray) -> float:
        """Takes a frame. Returns the degrees by which the camera has been turned, mostly 0.

        A vehicle drives along the road, which the tracks show ten times better than the road's
        depth does. So the road only says how the camera is turned about the heading.
        """
        self._ups.append(square_to(heading, road_up))
        ups, turned_deg = np.array(self._ups), 0.0
        if self.up is not None and len(ups) >= 2 * RECENT:
            recent = _middle(ups[-RECENT:])
            across = np.cross(self.up, heading)
            for axis, limit_deg in ((heading, MAX_GAP_DEG), (across, MAX_ROLL_GAP_DEG)):
                gaps = (ups[-RECENT:] - self.up) @ axis / math.sin(math.radians(limit_deg))
                if (gaps > 1).all() or (gaps < -1).all():
                    turned_deg = math.degrees(math.acos(min(1.0, recent @ self.up)))
        if turned_deg:
            self._ups = deque(ups[-RECENT:], maxlen=KEPT)
        ups = np.array(self._ups)
        middle = _middle(ups)
        scatter = np.quantile(np.abs((ups - middle) @ heading), 0.75)
        if len(ups) >= LEAST and scatter < math.sin(math.radians(MAX_SCATTER_DEG)):
            self.up = middle
        off = self.up is not None and abs(heading @ self.up) > math.sin(math.radians(MAX_GAP_DEG))
        self.misfits = self.misfits + 1 if off else 0
        return turned_deg
