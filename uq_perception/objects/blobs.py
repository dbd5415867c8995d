"""Objects as connected parts of a mask: of the anomalies, or of a class map."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.maps import Maps
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.limits import MAX_DEPTH_M

UNKNOWN = classes.OTHER
KNOWN = (classes.VEHICLE, classes.PERSON)
MIN_PIXELS = 12
MIN_UNKNOWN_PIXELS = 4
# The least width and height of each kind, and its greatest length along the line of sight.
MIN_SIZE_M = {classes.VEHICLE: (0.5, 0.6), classes.PERSON: (0.15, 0.5), UNKNOWN: (0.1, 0.1)}
LENGTH_M = {classes.VEHICLE: 4.5, classes.PERSON: 1.5}
LENGTH_SHARE = 0.25  # of its range is allowed in any case, as depth is no better than that
EXPLAINED_SHARE = 0.5  # from which on an anomaly is a part of a vehicle or a person
ROAD_SHARE = 0.25  # of what lies right under an unknown object
UNKNOWN_SCORE = 0.5
GAP = np.ones((3, 3), np.uint8)  # pieces this near to each other are one thing


class Blob(NamedTuple):
    kind: int
    score: float  # the mean probability of its class
    window: tuple[slice, slice]
    mask: np.ndarray  # bool, over the window


def unknown_blobs(maps: Maps, explained: np.ndarray, camera: Camera, step: int) -> list[Blob]:
    """Returns each anomaly on the road whole, unless it is a part of a vehicle or a person.

    `explained` says from 0 to 1 how surely each pixel is one. The maps are every `step`-th pixel
    of the camera's.
    """
    anomaly = maps.anomaly & (maps.depth < MAX_DEPTH_M)
    if not anomaly.any():
        return []
    joined = cv2.morphologyEx(anomaly.view(np.uint8), cv2.MORPH_CLOSE, GAP)
    labels = cv2.connectedComponents(joined)[1][anomaly]
    is_part = np.bincount(labels, explained[anomaly]) >= EXPLAINED_SHARE * np.bincount(labels)
    if is_part.any():
        anomaly[anomaly] = ~(is_part[labels] & (explained[anomaly] > 0))
        joined = cv2.morphologyEx(anomaly.view(np.uint8), cv2.MORPH_CLOSE, GAP)

    _, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    found = []
    for label in 1 + np.flatnonzero(boxes[1:, 4] >= MIN_UNKNOWN_PIXELS):
        left, top, columns, rows, _ = boxes[label].tolist()
        window = slice(top, top + rows), slice(left, left + columns)
        blob = Blob(UNKNOWN, UNKNOWN_SCORE, window, (labels[window] == label) & anomaly[window])
        if _is_large(blob, maps, camera, step) and _on_the_road(
            maps.classes, top + rows, window[1]
        ):
            found.append(blob)
    return found


def known_blobs(maps: Maps, unknown: Sequence[Blob], camera: Camera, step: int) -> list[Blob]:
    """Returns the vehicles and people of the class map, apart from the `unknown` objects.

    That map has no class for an animal, and spreads weak votes for the others over it.
    """
    usable = maps.depth < MAX_DEPTH_M
    log_depth = np.log(np.where(usable, maps.depth, MAX_DEPTH_M))
    for blob in unknown:
        usable[blob.window] &= ~blob.mask
    found = []
    for kind in KNOWN:
        for left, top, part in _parts((maps.classes == kind) & usable, log_depth, LENGTH_M[kind]):
            window = slice(top, top + part.shape[0]), slice(left, left + part.shape[1])
            found.append(
                Blob(kind, float(maps.class_confidence[window][part].mean()), window, part)
            )
    return [blob for blob in found if _is_large(blob, maps, camera, step)]


def _is_large(blob: Blob, maps: Maps, camera: Camera, step: int) -> bool:
    if not blob.mask.any():
        return False
    rows, columns = blob.mask.shape
    metres_a_pixel = step * np.median(maps.depth[blob.window][blob.mask])
    size_m = columns * metres_a_pixel / camera.fx, rows * metres_a_pixel / camera.fy
    return bool(np.greater_equal(size_m, MIN_SIZE_M[blob.kind]).all())


def _parts(
    mask: np.ndarray, log_depth: np.ndarray, length_m: float
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yields the left, top and mask of each connected part, cut where it is too long for one."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    for label in 1 + np.flatnonzero(boxes[1:, 4] >= MIN_PIXELS):
        left, top, columns, rows, _ = boxes[label].tolist()
        window = np.s_[top : top + rows, left : left + columns]
        part = labels[window] == label
        ordered = np.sort(log_depth[window][part])
        near_m, far_m = np.exp(ordered[[len(ordered) // 10, -1 - len(ordered) // 10]])
        if far_m - near_m <= max(length_m, LENGTH_SHARE * near_m):
            yield left, top, part
            continue
        nearer = log_depth[window] <= _otsu_threshold(ordered)
        for side in (part & nearer, part & ~nearer):
            # The ramp that the network draws along an outline is no object of its own.
            solid = cv2.morphologyEx(side.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
            for x, y, piece in _parts(solid.view(bool), log_depth[window], length_m):
                yield left + x, top + y, piece


def _otsu_threshold(ordered: np.ndarray) -> float:
    """Returns Otsu's threshold of sorted log depths."""
    below = np.arange(1, len(ordered))
    sums = np.cumsum(ordered - ordered.mean(), dtype=float)[:-1]
    apart = sums**2 / (below * (len(ordered) - below)) * (np.diff(ordered) > 0)
    return float(ordered[apart.argmax()])


def _on_the_road(numbers: np.ndarray, bottom: int, columns: slice) -> bool:
    """Whether road lies under an object. Where that is out of view or not known, it counts so."""
    if bottom >= len(numbers):
        return True
    return bool(np.mean(classes.may_be_road(numbers[bottom : bottom + 3, columns])) >= ROAD_SHARE)
