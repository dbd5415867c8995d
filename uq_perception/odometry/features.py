"""Feature tracking by pyramidal Lucas-Kanade, with a covariance for each track."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.geometry.camera import Camera, projected_map, resized, to_plane
from uq_perception.geometry.images import image_size, interpolate, size_with

PIXELS = 130_000
PATCHES = 900  # cells of the frame, each of which gives at most one
WINDOW_PX = 9  # a smaller one is slower, as OpenCV works on eight pixels at a time
MIN_CONTRAST = 1.5  # grey levels a pixel
MAX_RETURN_PX = 0.7  # by which a patch that is followed back may miss its start
MIN_NOISE = 1.5  # grey levels
NOISE_GAIN = 3.0  # for errors that a window's pixels share
FLOOR_PX = 0.1


@dataclass(frozen=True, eq=False)
class Texture:
    """A small uint8 grey frame with its shading taken out, so that headlights do not count."""

    grey: np.ndarray
    camera: Camera
    brightness: float  # the frame's mean grey level


def texture_of(rgb: np.ndarray, camera: Camera) -> Texture:
    size = size_with(PIXELS, image_size(rgb))
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    while grey.shape[1] >= 2 * size[0]:  # halving is several times quicker than any other ratio
        grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2))
    grey = cv2.resize(grey, size)
    detail = cv2.addWeighted(grey, 1, cv2.blur(grey, (25, 25)), -1, 128)
    return Texture(detail, resized(camera, image_size(rgb), size), cv2.mean(grey)[0])


class Tracks(NamedTuple):
    """Where N patches were and are, on the plane z = 1."""

    before: np.ndarray  # N x 2
    now: np.ndarray  # N x 2
    covariance: np.ndarray  # N x 2 x 2, of `now`; it is long where a patch may slide along an edge

    def only(self, keep: np.ndarray) -> "Tracks":
        return Tracks(*(part[keep] for part in self))


NO_TRACKS = Tracks(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros((0, 2, 2)))


def track(before: Texture, now: Texture, field: DepthField, guess: np.ndarray | None) -> Tracks:
    """Follows the valid parts of the earlier frame, whose depth `field` is.

    The near road grows too fast for a patch to be recognised. So the later frame is first warped
    back by that depth and a `guess` at the 4 x 4 motion, and only what is left is searched for.
    """
    size = image_size(before.grey)
    camera = before.camera
    starts_px, structure = _patches(before, field)
    if not len(starts_px):
        return NO_TRACKS
    expected_px = None if guess is None else cv2.resize(_expected_px(field, guess, camera), size)
    target = now.grey if expected_px is None else interpolate(now.grey, expected_px)
    levels = 4 if guess is None else 2
    ends_px, missed_px, mismatch = follow_patches(before.grey, target, starts_px, WINDOW_PX, levels)
    kept = missed_px < MAX_RETURN_PX
    if expected_px is not None:
        ends_px = interpolate(expected_px, np.nan_to_num(ends_px))
    margin_px = WINDOW_PX // 2
    kept &= ((ends_px > margin_px) & (ends_px < np.subtract(size, margin_px + 1))).all(axis=1)

    noise = NOISE_GAIN * np.hypot(mismatch[kept], MIN_NOISE)
    covariance_px = inverses(structure[kept] + np.eye(2)) * noise[:, None, None] ** 2
    covariance_px += (FLOOR_PX**2 + missed_px[kept, None, None] ** 2) * np.eye(2)
    focal_px = np.array([camera.fx, camera.fy])
    return Tracks(
        to_plane(camera, starts_px[kept]),
        to_plane(camera, ends_px[kept]),
        covariance_px / np.outer(focal_px, focal_px),
    )


def follow_patches(
    before: np.ndarray, now: np.ndarray, starts_px: np.ndarray, window_px: int, levels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Finds the patches at N x 2 places of one grey picture in another, and follows them back.

    Returns where they are, by how much each then misses its start (infinity if it was lost), and
    their mismatch in grey levels. The way back begins at the start, and so needs no pyramid.
    """
    search: dict[str, Any] = {
        "winSize": (window_px, window_px),
        "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.05),
        "minEigThreshold": 1e-5,
    }
    ends_px, found, mismatch = cv2.calcOpticalFlowPyrLK(
        before, now, starts_px, None, maxLevel=levels, **search
    )
    search |= {"maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    back_px, found_back, _ = cv2.calcOpticalFlowPyrLK(
        now, before, ends_px, starts_px.copy(), **search
    )
    missed_px = np.linalg.norm(back_px - starts_px, axis=1)
    missed_px[~np.logical_and(found, found_back).ravel()] = np.inf
    return ends_px, missed_px, mismatch.ravel()


def inverses(matrices: np.ndarray) -> np.ndarray:
    """Inverts N symmetric 2 x 2 matrices, ten times quicker than NumPy does."""
    determinant = matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] ** 2
    return matrices[:, ::-1, ::-1] * [[1, -1], [-1, 1]] / determinant[:, None, None]


def _patches(texture: Texture, field: DepthField) -> tuple[np.ndarray, np.ndarray]:
    """Returns the N x 2 best pixel of each valid cell, and its N x 2 x 2 structure tensor."""
    width, height = image_size(texture.grey)
    side = max(4, round(np.sqrt(width * height * field.valid.mean() / PATCHES)))
    rows, columns = height // side, width // side
    strength = np.abs(cv2.Laplacian(cv2.blur(texture.grey, (3, 3)), cv2.CV_16S, ksize=3))
    strength = strength[: rows * side, : columns * side]
    best = strength.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(-1, side**2).argmax(1)
    cell_rows, cell_columns = np.divmod(np.arange(rows * columns), columns)
    xy = np.c_[cell_columns * side + best % side, cell_rows * side + best // side]
    reach = WINDOW_PX // 2 + 1
    xy = xy[((xy >= reach) & (xy < np.subtract((width, height), reach))).all(axis=1)]
    xy = xy[field.valid[field.cells(to_plane(texture.camera, xy))]]
    if not len(xy):
        return xy, np.zeros((0, 2, 2))

    windows = np.lib.stride_tricks.sliding_window_view(texture.grey, (2 * reach + 1,) * 2)
    patches = windows[xy[:, 1] - reach, xy[:, 0] - reach].astype(np.float32)
    across = patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]
    down = patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]
    slopes = np.stack([across, down], axis=1).reshape(len(xy), 2, -1) / 2
    structure = slopes @ slopes.swapaxes(1, 2)
    clear = np.trace(structure, axis1=1, axis2=2) > (MIN_CONTRAST * WINDOW_PX) ** 2
    return xy[clear].astype(np.float32), structure[clear]


def _expected_px(field: DepthField, motion: np.ndarray, camera: Camera) -> np.ndarray:
    """Returns where each cell would be seen if it stood still, blurred so as to tear no patch."""
    nearness = cv2.blur(np.exp(-field.log_depth) * field.valid, (7, 3))
    motion = motion.astype(np.float32)
    moved = cv2.transform(cv2.merge([field.rays, nearness]), motion[:3])
    return projected_map(camera, moved, nearest=0.2)[0]
