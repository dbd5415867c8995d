"""The camera's motion between two frames, by robust Gauss-Newton, and triangulation by it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.odometry.features import Tracks, inverses

# All tuned on training drives.
MIN_TRACKS = 40
MAX_TRACKS = 400
# What moves less, as an angle or against the distance driven, is on the vehicle or keeps pace.
MIN_FLOW_RAD = 0.001
MIN_FLOW_SHARE = 0.1
CAUCHY_SCALES = (10.0, 3.0, 1.5, 1.5)  # of the robust loss, in sigmas, for each step
CLEAR_INLIER_SHARE = 0.85  # with which no other start is tried
INLIER_SIGMAS = 3.0
MIN_INLIER_SHARE = 0.55
MIN_DEPTH_SIGMA = 0.08
MAX_POINT_SIGMA = 0.25
MIN_POINT_SIGMA = 0.02


class Points(NamedTuple):
    """N triangulated points in the later frame, with the distance driven as the unit of length."""

    xy: np.ndarray  # N x 2, on the plane z = 1
    log_depth: np.ndarray
    sigma: np.ndarray  # of `log_depth`

    def only(self, keep: np.ndarray) -> "Points":
        return Points(*(part[keep] for part in self))


def scaled_motion(motion: np.ndarray, share: float) -> np.ndarray:
    """Returns this share of a small 4 x 4 motion."""
    return _motion(share * cv2.Rodrigues(motion[:3, :3])[0], share * motion[:3, 3])


def with_length(motion: np.ndarray, length: float) -> np.ndarray:
    """Returns the same 4 x 4 motion in other units."""
    motion = motion.copy()
    motion[:3, 3] *= length / np.linalg.norm(motion[:3, 3])
    return motion


def heading_of(motion: np.ndarray) -> np.ndarray:
    """Returns the unit direction of travel, midway between the two cameras' frames."""
    heading = -motion[:3, :3].T @ motion[:3, 3] - motion[:3, 3]
    return np.asarray(heading / np.linalg.norm(heading))


def find_motion(
    tracks: Tracks, field: DepthField, guess: np.ndarray | None, driven_m: float
) -> np.ndarray | None:
    """Returns the 4 x 4 later camera from the earlier, in the units of the earlier's `field`.

    An essential matrix alone can explain lights at night by a car that goes backwards. Here each
    track must also fit its depth, as far as that is known. It is None unless most tracks agree.
    """
    cells = field.cells(tracks.before)
    depth = np.exp(field.log_depth[cells]).astype(float)
    flow_rad = np.linalg.norm(tracks.now - tracks.before, axis=1)
    step = driven_m if guess is None else np.linalg.norm(guess[:3, 3])
    moves = (flow_rad > MIN_FLOW_RAD) & (flow_rad * depth > MIN_FLOW_SHARE * step)
    chosen = np.flatnonzero(field.static[cells] & moves)
    if len(chosen) < MIN_TRACKS:
        return None
    chosen = chosen[:: math.ceil(len(chosen) / MAX_TRACKS)]
    tracks = tracks.only(chosen)
    depth = depth[chosen]
    xyz = np.c_[tracks.before * depth[:, None], depth]
    sigma = np.hypot(field.error.local[cells][chosen], MIN_DEPTH_SIGMA)

    best = None
    most = max(MIN_TRACKS, MIN_INLIER_SHARE * len(chosen))
    for start in _starts(xyz, tracks.now, guess, driven_m):
        motion = start
        for cauchy_scale in CAUCHY_SCALES:
            motion, misfit = _refined(motion, xyz, sigma, tracks, cauchy_scale)
        if (agreeing := np.count_nonzero(misfit < INLIER_SIGMAS)) >= most and motion[:3, 3].any():
            best = motion
            most = int(agreeing)
        if most >= CLEAR_INLIER_SHARE * len(chosen):
            break
    return best


def _starts(
    xyz: np.ndarray, now: np.ndarray, guess: np.ndarray | None, driven_m: float
) -> Iterator[np.ndarray]:
    """Yields the guess, straight ahead and, for a camera that looks elsewhere, RANSAC's motion."""
    if guess is not None:
        yield guess
    yield _motion(np.zeros(3), np.array([0, 0, -driven_m]))
    found, rotation_rad, translation, _ = cv2.solvePnPRansac(
        xyz,
        now,
        np.eye(3),
        None,
        iterationsCount=30,
        reprojectionError=0.01,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if found and np.isfinite([rotation_rad, translation]).all():
        yield _motion(rotation_rad, translation)


def _motion(rotation_rad: np.ndarray, translation: np.ndarray) -> np.ndarray:
    motion = np.eye(4)
    motion[:3, :3] = cv2.Rodrigues(rotation_rad)[0]
    motion[:3, 3] = translation.ravel()
    return motion


def _refined(
    motion: np.ndarray, xyz: np.ndarray, sigma: np.ndarray, tracks: Tracks, cauchy_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Takes one robust Gauss-Newton step. Also returns each track's misfit, in sigmas."""
    moved = xyz @ motion[:3, :3].T + motion[:3, 3]
    nearness = 1 / moved[:, 2:].clip(min=0.1)
    seen = moved[:, :2] * nearness
    # A wrong depth moves a point along its epipolar line, and that way alone.
    slide = (motion[:2, 3] - seen * motion[2, 3]) * nearness * sigma[:, None]
    information = inverses(tracks.covariance + slide[:, :, None] * slide[:, None])
    error = tracks.now - seen
    pull = (information @ error[..., None])[..., 0]
    square = (pull * error).sum(axis=1)
    weight = 1 / (1 + square / cauchy_scale**2)

    x, y = seen.T
    w = nearness[:, 0]
    zero = np.zeros(len(seen))
    by_motion = [[-x * y, 1 + x * x, -y, w, zero, -x * w], [-1 - y * y, x * y, x, zero, w, -y * w]]
    jacobian = np.array(by_motion).transpose(2, 0, 1)
    weighted = (jacobian * weight[:, None, None]).reshape(-1, 6).T
    normal = weighted @ (information @ jacobian).reshape(-1, 6)
    step = np.linalg.solve(normal + 1e-6 * np.eye(6), weighted @ pull.ravel())
    return _motion(step[:3], step[3:]) @ motion, np.sqrt(square.clip(min=0))


def triangulate(tracks: Tracks, motion: np.ndarray) -> Points:
    """Returns the tracks that move as a static point would, and enough to be placed."""
    translation = motion[:3, 3] / np.linalg.norm(motion[:3, 3])
    rotated = np.c_[tracks.before, np.ones(len(tracks.before))] @ motion[:3, :3].T
    at_infinity = rotated[:, :2] / rotated[:, 2:]
    # A point is seen this far from where infinity is, times one over its depth.
    parallax = translation[:2] - at_infinity * translation[2]
    information = inverses(tracks.covariance)
    pull = (information @ parallax[..., None])[..., 0]
    precision = (pull * parallax).sum(axis=1) + 1e-9
    nearness = (pull * (tracks.now - at_infinity)).sum(axis=1) / precision
    aside = tracks.now - at_infinity - nearness[:, None] * parallax
    square = np.einsum("ni,nij,nj->n", aside, information, aside)
    kept = (nearness * np.sqrt(precision) > 1 / MAX_POINT_SIGMA) & (square < INLIER_SIGMAS**2)
    sigma = np.hypot(1 / (nearness[kept] * np.sqrt(precision[kept])), MIN_POINT_SIGMA)
    return Points(tracks.now[kept], -np.log(nearness[kept]), sigma)
