"""Finds a picture that stands still while the vehicle moves, whatever is drawn over it."""

from dataclasses import dataclass

import cv2
import numpy as np

from uq_perception.core.view import View

SAMPLED_SIZE = (256, 128)
BLOCKS = (32, 16)


@dataclass(frozen=True)
class StillLimits:
    """All guessed, and then tried on training drives."""

    min_contrast: float = 2.0  # grey levels, of a block that would show motion
    min_blocks: int = 20
    changed_contrasts: float = 0.5  # by which such a block must change
    min_changed_share: float = 0.1  # of those blocks; a clock is less
    still_s: float = 0.25
    still_m: float = 0.15
    max_braking_m_s2: float = 10.0


LIMITS = StillLimits()


class StillPictureDetector:
    """Compares each frame with the last one that showed a change."""

    def __init__(self) -> None:
        self._grey: np.ndarray | None = None
        self._contrast = np.zeros(BLOCKS[::-1], np.float32)
        self._changed_s = 0.0
        self._last_s = 0.0
        self._seen_m_s = 0.0
        self.driven_m = 0.0
        """The least that the vehicle has gone since the picture last changed."""

    def stuck(self, view: View, seen_m_s: float) -> bool:
        """`seen_m_s` is the speed that earlier pictures showed, for a frame that has none.

        No vehicle stops from one frame to the next, so that speed is let fall no faster than brakes
        allow.
        """
        time_s = view.frame.time_s
        grey = cv2.cvtColor(cv2.resize(view.rgb, SAMPLED_SIZE), cv2.COLOR_RGB2GRAY)
        if time_s < self._last_s or self._has_changed(grey, view.hidden(BLOCKS)):
            self._grey = grey
            self._contrast = _block_means(cv2.absdiff(grey, cv2.blur(grey, (5, 5))))
            self._changed_s = time_s
            self._seen_m_s = seen_m_s
            self.driven_m = 0.0
        else:
            coasting_m_s = self._seen_m_s - LIMITS.max_braking_m_s2 * (time_s - self._changed_s)
            speed_m_s = view.frame.speed_m_s
            speed_m_s = abs(speed_m_s) if speed_m_s is not None else max(0.0, coasting_m_s)
            self.driven_m += speed_m_s * (time_s - self._last_s)
        self._last_s = time_s
        return self.driven_m > LIMITS.still_m and time_s - self._changed_s > LIMITS.still_s

    def _has_changed(self, grey: np.ndarray, hidden: np.ndarray | None) -> bool:
        if self._grey is None:
            return True
        change = _block_means(cv2.absdiff(grey, self._grey))
        shown = np.ones(change.shape, bool) if hidden is None else ~hidden
        textured = shown & (self._contrast > LIMITS.min_contrast)
        if np.count_nonzero(textured) < LIMITS.min_blocks:  # in the dark, only noise shows life
            return bool(np.mean(change > 0.25) > LIMITS.min_changed_share)
        changed = change > LIMITS.changed_contrasts * self._contrast
        return bool(changed[textured].mean() > LIMITS.min_changed_share)


def _block_means(levels: np.ndarray) -> np.ndarray:
    return cv2.resize(levels.astype(np.float32), BLOCKS, interpolation=cv2.INTER_AREA)
