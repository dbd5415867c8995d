"""One object from frame to frame: where it is, what it is, and whether to believe in it."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.core import classes
from uq_perception.geometry.box import Box, covered_share
from uq_perception.geometry.camera import Camera, to_pixels
from uq_perception.geometry.images import image_size
from uq_perception.objects.detection import MIN_SCORE, NAMES, SURE_SCORE, UNKNOWN, Detection
from uq_perception.objects.ground_filter import MIN_DEPTH_M, PLACE, Fix, GroundFilter
from uq_perception.objects.habits import habit_of
from uq_perception.objects.looming import Looming, follow
from uq_perception.objects.tracked import Body, TrackState
from uq_perception.odometry.own_motion import OwnMotion


@dataclass(frozen=True)
class TrackTuning:
    """All guessed."""

    confirming_frames: int = 3
    confirming_s: float = 0.25  # after which two frames do, from a slow camera
    near_m: float = 12.0  # within which a sure object is confirmed at once
    missed_s: float = 0.35  # for which it coasts in plain view
    hidden_s: float = 1.5  # and behind a nearer object, or under the picture's edge
    hidden_share: float = 0.4  # of its box
    doubted_share: float = 0.4  # of a likeness, for another kind or a growth that misfits
    twin_overlap: float = 0.5
    centre_sigma: float = 0.06  # of a box's middle, in its own widths
    cut_centre_sigma: float = 0.3  # where a part of it does not show
    min_bearing_sigma_rad: float = 0.004
    untrusted_sigma: float = 0.3  # of a range from a frame that is not trusted
    memory: float = 0.8  # the share of its size, heading and kind that a frame leaves


TUNING = TrackTuning()


class Shot(NamedTuple):
    """One frame, as the tracker needs it."""

    time_s: float
    grey: np.ndarray
    camera: Camera
    own: OwnMotion
    trusted: bool


class Track:
    """Starts from one detection. Each later frame goes to `advance`, and then maybe to `update`."""

    def __init__(self, seen: Detection, shot: Shot, others: Sequence[Box]) -> None:
        self.id: int | None = None  # until it is confirmed
        self.box = seen.box  # where it should be in the latest frame
        self._born_s = shot.time_s
        self._is_contradicted = False  # what lay in its box has not grown as it would have
        self._frames = 0  # in which it was seen
        self._kinds = dict.fromkeys(NAMES, 0.0)  # votes
        self._size_m: np.ndarray | None = None
        self._facing = 0j  # the mean of its headings, with the real axis to the right
        self._axis = 0j  # and of their squares, in which front and back are alike
        self._sigma = seen.ranged.sigma
        self._score = seen.score
        self._learn(seen, shot)
        habit = habit_of(seen.kind, self._heading(), shot.own)
        self._filter = GroundFilter(self._fix(shot, others), habit, shot.own)

    @property
    def kind(self) -> int:
        return max(self._kinds, key=self._kinds.__getitem__)

    @property
    def is_seen(self) -> bool:
        """Whether the latest frame shows it. If not, it coasts."""
        return not self._misses

    @property
    def distance_m(self) -> float:
        return math.hypot(*self._filter.place_m)

    def is_twin_of(self, other: "Track") -> bool:
        """Whether the two are in one place, and go the same way."""
        gap = abs(math.log(self.distance_m / other.distance_m))
        is_level = gap < self._sigma + other._sigma and self._filter.keeps_pace_with(other._filter)
        return is_level and self.box.overlap(other.box) > TUNING.twin_overlap

    def is_convincing(self, shot: Shot) -> bool:
        seen = self._seen
        if self._frames == 1:
            is_sure = seen.kind == UNKNOWN or seen.score > SURE_SCORE
            return is_sure and seen.ranged.range_m < TUNING.near_m
        is_old = shot.time_s - self._born_s > TUNING.confirming_s
        return (is_old or self._frames >= TUNING.confirming_frames) and self._score > MIN_SCORE

    def is_lost(self, shot: Shot, detections: Sequence[Detection]) -> bool:
        """Whether it has gone unseen for too long, or has left the camera's front."""
        depth_m = self._face_m(shot)[2]
        if depth_m < MIN_DEPTH_M:
            return True
        if self._misses <= 1:
            return False
        farthest_m = depth_m * math.exp(2 * self._sigma)
        nearer = [one.box for one in detections if one.ranged.range_m < farthest_m]
        width, height = image_size(shot.grey)
        under = Box(0, height - 1, width, math.inf)
        is_hidden = self.id and covered_share(self.box, [*nearer, under]) > TUNING.hidden_share
        return shot.time_s - self._seen_s > (TUNING.hidden_s if is_hidden else TUNING.missed_s)

    def advance(self, before: Shot, shot: Shot, nearer: Sequence[Box]) -> None:
        """Moves on to the next frame, by its own corners unless a `nearer` box has them."""
        looming = self._looming(before, shot, nearer)
        was_m = self._face_m(before)
        seconds = shot.time_s - before.time_s
        has_grown = self._filter.advance(seconds, shot.own, self._rise_m, looming and looming[1:])
        turn = cmath.exp(-1j * (shot.own.turn_rad_s or 0) * seconds)
        self._facing *= turn
        self._axis *= turn**2
        self._misses += 1
        self._is_contradicted = bool(looming) and not has_grown
        if looming and has_grown:
            self.box = looming.box
        else:
            self.box = _moved(self.box, was_m, self._face_m(shot), shot.camera)

    def look_back(self, before: Shot, shot: Shot, nearer: Sequence[Box]) -> None:
        """Gives a new track its speed at once, by how it has grown since the frame before."""
        if looming := self._looming(shot, before, nearer):
            seconds = before.time_s - shot.time_s
            self._filter.grow(seconds, self._rise_m, looming.log_growth, looming.sigma)

    def likeness(self, seen: Detection, shot: Shot) -> float:
        """Returns from 0 to 1 how well a detection goes on from this track."""
        if seen.kind != self.kind and UNKNOWN not in (seen.kind, self.kind):
            return 0.0
        # Widened, as a slim or long-unseen thing may miss its own expected box.
        margin_px = (2 + self._misses) * 0.004 * shot.camera.fx
        overlap = seen.box.widened(margin_px).overlap(self.box.widened(margin_px))
        if not overlap:
            return 0.0
        misfit = self._filter.misfit(_fix_of(seen, shot, 0.0))
        doubts = (seen.kind != self.kind) + self._is_contradicted
        return overlap * max(0, 1 - misfit**2) ** 2 * TUNING.doubted_share**doubts

    def update(self, seen: Detection, shot: Shot, others: Sequence[Box]) -> None:
        self._learn(seen, shot)
        self._filter.update(self._fix(shot, others))

    def state(self, shot: Shot) -> TrackState:
        assert self.id is not None
        beliefs = self._filter.beliefs()
        place_m = np.sum([one.chance * one.state[PLACE] for one in beliefs], axis=0)
        distance_m = math.hypot(*place_m)
        face_m = np.append(place_m, self._rise_m) @ shot.own.axes
        if self.is_seen:  # on the very line of sight that shows it
            face_m = self.box.ray(shot.camera) * max(face_m[2], MIN_DEPTH_M)
        along = place_m / distance_m**2
        of_filter = math.sqrt(along @ beliefs[0].covariance[PLACE, PLACE] @ along)
        return TrackState(
            id=self.id,
            kind=self.kind,
            score=self._score * TUNING.memory**self._misses,
            box=self.box,
            age_s=shot.time_s - self._born_s,
            seen_m=self._seen.ranged.range_m if self.is_seen else None,
            face_m=face_m,
            sigma=self._sigma if self.is_seen else math.hypot(self._sigma, of_filter),
            body=self._body(),
            beliefs=beliefs,
        )

    def _learn(self, seen: Detection, shot: Shot) -> None:
        kept = min(TUNING.memory, self._frames / (self._frames + 1))
        self._frames += 1
        self._misses = 0
        self._seen = seen
        self._seen_s = shot.time_s
        self.box = seen.box
        right, ahead, self._rise_m = shot.own.axes @ seen.box.ray(shot.camera) * seen.ranged.range_m
        self._shown_m = _shown_m(seen, shot)
        self._score += (1 - kept) * (seen.score - self._score)
        # Following an object does not narrow its range.
        self._sigma = max(seen.ranged.sigma, (self._sigma + seen.ranged.sigma) / 2)
        self._kinds = {kind: kept * votes for kind, votes in self._kinds.items()}
        self._kinds[seen.kind] += (1 - kept) * seen.score
        if seen.size_m and seen.alpha_rad is not None:
            before_m = seen.size_m if self._size_m is None else self._size_m
            self._size_m = np.average([before_m, seen.size_m], 0, [kept, 1 - kept])
            heading = cmath.exp(-1j * (seen.alpha_rad + math.atan2(right, ahead)))
            self._facing = kept * self._facing + heading
            self._axis = kept * self._axis + heading**2

    def _looming(self, start: Shot, end: Shot, nearer: Sequence[Box]) -> Looming | None:
        """A person with no outline has a box that is mostly background, and so shows no growth."""
        mask = self._seen.mask
        if not self.is_seen or (self._seen.kind == classes.PERSON and mask.size == 1):
            return None
        return follow(start.grey, end.grey, self.box, mask, nearer)

    def _heading(self) -> np.ndarray | None:
        if self.kind == UNKNOWN or not self._axis:
            return None
        heading = cmath.sqrt(self._axis / abs(self._axis))
        sign = math.copysign(1, (heading * self._facing.conjugate()).real)
        return sign * np.array([heading.real, heading.imag])

    def _body(self) -> Body:
        width_m, height_m = self._shown_m
        heading = self._heading()
        if heading is None or self._size_m is None:
            return Body(np.array([min(width_m, height_m), height_m, width_m]), None, width_m)
        length_m, _, own_m = self._size_m
        across_m = abs(heading[0]) * length_m + abs(heading[1]) * own_m
        # A heading that is a little off would widen a car by more than the picture allows.
        return Body(self._size_m, heading, min(across_m, max(width_m, own_m)))

    def _fix(self, shot: Shot, others: Sequence[Box]) -> Fix:
        box = self._seen.box
        inner = Box.whole(image_size(shot.grey)).widened(-0.05 * box.size[0])
        is_cut = covered_share(box, [inner]) < 0.99 or covered_share(box, others) > 0.1
        share = TUNING.cut_centre_sigma if is_cut else TUNING.centre_sigma
        sigma_rad = math.hypot(share * box.size[0] / shot.camera.fx, TUNING.min_bearing_sigma_rad)
        return _fix_of(self._seen, shot, sigma_rad)

    def _face_m(self, shot: Shot) -> np.ndarray:
        return np.append(self._filter.place_m, self._rise_m) @ shot.own.axes


def _fix_of(seen: Detection, shot: Shot, bearing_sigma_rad: float) -> Fix:
    range_m, sigma = seen.ranged
    place_m = shot.own.axes[:2] @ seen.box.ray(shot.camera) * range_m
    least = 0 if shot.trusted else TUNING.untrusted_sigma
    return Fix(place_m, max(sigma, least), bearing_sigma_rad)


def _shown_m(seen: Detection, shot: Shot) -> tuple[float, float]:
    """Returns the width and the height of a detection's box, however the camera is rolled."""
    sides_m = np.divide(seen.box.size, (shot.camera.fx, shot.camera.fy)) * seen.ranged.range_m
    width_m, height_m = sides_m[:: 1 if abs(shot.own.axes[0, 0]) > math.sqrt(0.5) else -1]
    return float(width_m), float(height_m)


def _moved(box: Box, was_m: np.ndarray, now_m: np.ndarray, camera: Camera) -> Box:
    """Returns the box of an object that has gone from one place to another."""
    was_z, now_z = max(was_m[2], MIN_DEPTH_M), max(now_m[2], MIN_DEPTH_M)
    shift_px = to_pixels(camera, now_m[:2] / now_z) - to_pixels(camera, was_m[:2] / was_z)
    return Box.around(*(box.centre + shift_px), *np.multiply(box.size, was_z / now_z))
