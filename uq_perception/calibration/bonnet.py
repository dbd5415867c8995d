"""Finds the vehicle's own bonnet: what stays put at the foot of the frame as the road passes."""

import cv2
import numpy as np

from uq_perception.core.view import Outline
from uq_perception.geometry.camera import pixel_rays, resized, to_pixels
from uq_perception.geometry.images import image_size, interpolate, resize_image, size_with
from uq_perception.geometry.road import RoadPlane
from uq_perception.odometry.features import Texture

# All tuned on training drives.
PIXELS = 16_000
COLUMNS = 64
MIN_FRAMES = 6
MEMORY_FRAMES = 40
MIN_HEIGHTS = 6.0  # the distance driven, in camera heights
MIN_STEP_HEIGHTS = 0.15
REACH_HEIGHTS = 6.5  # a bonnet hides no road beyond this
NOISE = 0.5  # grey levels
TOLL = 0.1  # evidence that each row must bring, so that plain road is left alone
MIN_EVIDENCE = 1.5  # in a column
MARGIN_RAD = 0.02  # the network smears a bonnet over the road beside it
FOLLOWING = 0.1  # mean evidence beyond that reach, which means a vehicle ahead
MIN_WIDTH = 0.25  # of the frame


class BonnetFinder:
    """Asks of each pixel whether it is more like the same pixel before, or like the road that came.

    A vehicle that keeps pace stays put as well. But it rises towards the horizon, and nothing is
    learnt in a column where the evidence goes on that far up.
    """

    def __init__(self) -> None:
        self._errors = np.zeros((2, 1, 1), np.float32)  # if it stayed put; if it is road
        self._frames = self._offered = 0  # once there is an outline, one frame in three will do
        self._driven_heights = 0.0
        self.outline: Outline | None = None
        """Empty where there is no bonnet, and None until that is known."""

    def add(self, before: Texture, now: Texture, motion: np.ndarray, road: RoadPlane) -> None:
        """`motion` is the 4 x 4 later camera from the earlier, in the units of `road`."""
        step_heights = float(np.linalg.norm(motion[:3, 3])) / road.camera_height_m
        self._offered += 1
        if step_heights < MIN_STEP_HEIGHTS or (self.outline is not None and self._offered % 3):
            return
        size = size_with(PIXELS, image_size(now.grey))
        camera = resized(now.camera, image_size(now.grey), size)
        rays = pixel_rays(camera, np.arange(size[0]), np.arange(size[1]))
        back = np.linalg.inv(motion)
        if back[2, 3] < 0:  # a rear camera's road comes out from under the boot: run it backwards
            before, now = now, before
            back = motion
        along_road = back[:3, :3] - np.outer(back[:3, 3], road.up) / road.camera_height_m
        then = cv2.transform(rays, along_road)
        places_px = to_pixels(camera, then[..., :2] / then[..., 2:].clip(min=0.1))
        earlier, later = (resize_image(one.grey, size).astype(np.float32) for one in (before, now))
        # Only fine detail counts, since a bright bonnet casts a halo that stays put too.
        changes = (later - one for one in (earlier, interpolate(earlier, places_px)))
        errors = [np.abs(change - cv2.blur(change, (3, 3))) for change in changes]

        if self._errors.shape[1:] != later.shape:
            self._errors = np.zeros((2, *later.shape), np.float32)
            self._frames = 0
        self._frames += 1
        self._driven_heights += step_heights
        share = 1 / min(self._frames, MEMORY_FRAMES)
        self._errors = (1 - share) * self._errors + share * np.array(errors, np.float32)
        if self._driven_heights >= MIN_HEIGHTS and self._frames >= MIN_FRAMES:
            self._driven_heights = 0
            self.outline = self._outline(rays @ -road.up.astype(np.float32), MARGIN_RAD * camera.fy)

    def _outline(self, drop: np.ndarray, margin_rows: float) -> Outline:
        """`drop` is one over the depth of the road at each pixel, in camera heights."""
        rows = len(drop)
        stayed, road, drop = (
            cv2.resize(values, (COLUMNS, rows), interpolation=cv2.INTER_AREA)[::-1]
            for values in (*self._errors, drop)
        )
        evidence = np.log((road + NOISE) / (stayed + NOISE)).clip(-0.5, 1) - TOLL
        totals = np.where(drop > 0, evidence, -1).cumsum(axis=0)
        tops = totals.argmax(axis=0)
        columns = np.arange(COLUMNS)
        found = (totals[tops, columns] > MIN_EVIDENCE) & (drop[tops, columns] > 1 / REACH_HEIGHTS)
        ahead = (drop > 0) & (drop < 1 / REACH_HEIGHTS)
        followed = (evidence * ahead).sum(axis=0) > FOLLOWING * ahead.sum(axis=0)
        before = np.array(self.outline or np.zeros(COLUMNS))
        if np.where(followed, before > 0, found).mean() < MIN_WIDTH:
            return ()
        hidden_rows = cv2.medianBlur(
            np.where(found, tops + 1 + margin_rows, 0).astype(np.float32)[None], 5
        )
        hidden_rows = cv2.dilate(hidden_rows, np.ones((1, 3), np.uint8))[0]
        return tuple(np.where(followed, before, hidden_rows / rows).clip(max=1).round(3).tolist())
