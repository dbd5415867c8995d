"""Finds the vehicle's own bonnet: what stays put at the foot of the frame as the road passes."""

import math
from collections import deque

import cv2
import numpy as np

from uq_perception.calibration.bonnet_shape import COLUMNS, as_bonnet
from uq_perception.core.view import Outline, View, outline_shares
from uq_perception.geometry.camera import pixel_rays, resized, to_pixels
from uq_perception.geometry.images import image_size, interpolate, resize_image, size_with
from uq_perception.geometry.road import RoadPlane
from uq_perception.odometry.keyframes import Keyframe

# All tuned on training drives.
PIXELS = 16_000
MIN_FRAMES = 6
MEMORY_FRAMES = 40
MIN_HEIGHTS = 6.0  # the distance driven, in camera heights
MIN_STEP_HEIGHTS = 0.12
REACH_HEIGHTS = 6.5  # a bonnet hides no road beyond this
NOISE = 0.5  # grey levels
TOLL = 0.1  # evidence that each row must bring, so that plain road is left alone
MIN_EVIDENCE = 1.5  # in a column
MARGIN_RAD = 0.02  # the network smears a bonnet over the road beside it
FOLLOWING = 0.1  # mean evidence beyond that reach, which means a vehicle ahead
# Guessed: the changes of heading and of speed through which a narrow bonnet must stay put.
MIN_TURN_RAD = math.radians(10)
MIN_SPEED_RATIO = 1.25


class BonnetFinder:
    """Asks of each pixel whether it is more like the same pixel before, or like the road that came.

    A vehicle that keeps pace stays put as well. Nothing is learnt in a column where the evidence
    rises towards the horizon, and the rest must have a bonnet's shape. So must a `saved` outline,
    which serves until driving has shown better.
    """

    def __init__(self, saved: Outline, view_rad: tuple[float, ...]) -> None:
        self._view_rad = view_rad
        self._errors = np.zeros((2, 1, 1), np.float32)  # if it stayed put; if it is road
        self._frames = 0
        self._offered = 0
        self._looked = False  # after that, one frame in three will do
        self._driven_heights = 0.0
        self._blank_share = 1.0  # the least of the frame's foot that was blank, over that distance
        self._heading_rad = 0.0
        self._course: deque[tuple[float, float]] = deque(maxlen=MEMORY_FRAMES)  # heading, speed
        self.outline = as_bonnet(saved, view_rad, manoeuvred=True)
        """Empty while no bonnet is proven."""

    def add(
        self, start: Keyframe, end: Keyframe, motion: np.ndarray, road: RoadPlane, view: View
    ) -> None:
        """`motion` is the 4 x 4 later camera from the earlier, in the units of `road`."""
        step_heights = float(np.linalg.norm(motion[:3, 3])) / road.camera_height_m
        self._heading_rad += float(cv2.Rodrigues(motion[:3, :3])[0].ravel() @ road.up)
        self._blank_share = min(self._blank_share, view.blank.bottom / view.size[1])
        self._offered += 1
        if step_heights < MIN_STEP_HEIGHTS or (self._looked and self._offered % 3):
            return
        self._course.append((self._heading_rad, step_heights / (end.time_s - start.time_s)))
        before = start.texture
        now = end.texture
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
            drop = rays @ -road.up.astype(np.float32)
            self.outline = self._proven(self._candidate(drop, MARGIN_RAD * camera.fy))
            self._looked = True
            self._driven_heights = 0
            self._blank_share = 1.0

    def _proven(self, candidate: Outline) -> Outline:
        """Returns as much of a candidate as is proven now, or was before."""
        headings_rad, speeds = np.array(self._course).T
        slow, fast = np.quantile(speeds, (0.2, 0.8))
        manoeuvred = np.ptp(headings_rad) > MIN_TURN_RAD and fast > MIN_SPEED_RATIO * slow
        if outline := as_bonnet(candidate, self._view_rad, manoeuvred=bool(manoeuvred)):
            return outline
        if not self.outline:
            return ()
        kept = np.minimum(candidate, outline_shares(self.outline, COLUMNS))
        return as_bonnet(tuple(kept.tolist()), self._view_rad, manoeuvred=True)

    def _candidate(self, drop: np.ndarray, margin_rows: float) -> Outline:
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
        heights = np.where(found, tops + 1 + margin_rows, 0).astype(np.float32)[None]
        hidden_rows = cv2.dilate(cv2.medianBlur(heights, 5), np.ones((1, 3), np.uint8))[0]
        shares = np.where(followed, outline_shares(self.outline, COLUMNS), hidden_rows / rows)
        # No wall stays right ahead of a vehicle that drives, so a lasting blank strip is its own.
        return tuple(shares.clip(self._blank_share, 1).round(3).tolist())
