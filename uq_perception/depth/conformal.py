"""Widens or narrows the intervals until they hold the promised share of triangulated points."""

from collections import deque

import numpy as np

from uq_perception.depth.fusion import weighted_quantile

FRAMES, MIN_FRAMES = 50, 8
CONFIDENCE = 0.9
LIMITS = 0.55, 4.0  # what can be tracked is easier than the rest, so the lower one often binds


class OnlineConformal:
    """Split conformal prediction over a sliding window, in which every frame counts the same."""

    def __init__(self) -> None:
        self._scores: deque[np.ndarray] = deque(maxlen=FRAMES)
        self._held: deque[float] = deque(maxlen=FRAMES)
        self.factor = 1.0
        """By which to multiply the sigma."""

    @property
    def checked(self) -> bool:
        return len(self._scores) >= MIN_FRAMES

    @property
    def coverage(self) -> float | None:
        """The share of the recent points that the 90 % interval held, before it knew of them."""
        return float(np.mean(self._held)) if self._held else None

    def add(self, scores: np.ndarray) -> None:
        """Takes one frame's points, as the factor that each would have needed to be held."""
        self._held.append(float(np.mean(scores <= self.factor)))
        self._scores.append(scores)
        weights = np.concatenate([np.full(len(one), 1 / len(one)) for one in self._scores])
        needed = weighted_quantile(np.concatenate(self._scores), weights, CONFIDENCE)
        self.factor = float(np.clip(needed, LIMITS[0] if self.checked else 1, LIMITS[1]))
