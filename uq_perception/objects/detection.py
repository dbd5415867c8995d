"""Finds the vehicles, people and unknown objects on the road in one frame's maps."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.maps import Maps, thinned, thinning_step
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.images import image_size
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.objects.ranging import RangeEstimate, range_in

NEEDS = ("depth", "anomaly", "classes", "class_confidence")
UNKNOWN = classes.OTHER
KNOWN = (classes.VEHICLE, classes.PERSON)
NAMES = {classes.VEHICLE: "vehicle", classes.PERSON: "person", UNKNOWN: "unknown"}
MAX_PIXELS = 60_000
MAX_OBJECTS = 64
MIN_PIXELS = 12
# The least width and height of each kind, and its greatest length along the line of sight.
MIN_SIZE_M = {classes.VEHICLE: (0.5, 0.6), classes.PERSON: (0.15, 0.5), UNKNOWN: (0.1, 0.1)}
LENGTH_M = {classes.VEHICLE: 4.5, classes.PERSON: 1.5, UNKNOWN: 3.0}
LENGTH_SHARE = 0.25  # of its range is allowed in any case, as depth is no better than that
KNOWN_SHARE = 0.5  # the mean probability of one class, at which an anomaly is a part of that object
ROAD_SHARE = 0.25  # of what lies right under an unknown object


class Detection(NamedTuple):
    """One object in one frame."""

    kind: int  # a key of NAMES
    score: float  # the mean probability of that class; 0.5 for an unknown object
    box: Box  # in the maps' pixels
    mask: np.ndarray  # bool, stretched over the box
    ranged: RangeEstimate


def find_objects(maps: Maps, error: ErrorBudget, camera: Camera) -> list[Detection]:
    """Returns the nearest objects, nearest first. `camera` is the maps'."""
    step = thinning_step(image_size(maps.depth), MAX_PIXELS)
    small = thinned(maps, step)
    in_range = small.depth < MAX_DEPTH_M
    log_depth = np.log(np.where(in_range, small.depth, MAX_DEPTH_M))
    known = {kind: (small.classes == kind) & in_range for kind in KNOWN}
    unknown = _unexplained(small.anomaly & in_range, list(known.values()), small.class_confidence)
    masks = {UNKNOWN: unknown, **known}

    found = []
    for kind, mask in masks.items():
        for left, top, part in _parts(mask, log_depth, LENGTH_M[kind]):
            rows, columns = part.shape
            window = np.s_[top : top + rows, left : left + columns]
            metres_a_pixel = step * math.exp(np.median(log_depth[window][part]))
            size_m = columns * metres_a_pixel / camera.fx, rows * metres_a_pixel / camera.fy
            if np.less(size_m, MIN_SIZE_M[kind]).any():
                continue
            if kind == UNKNOWN and not _on_the_road(small.classes, top + rows, window[1]):
                continue
            score = 0.5 if kind == UNKNOWN else small.class_confidence[window][part].mean()
            box = Box(*(step * edge - 0.5 for edge in (left, top, left + columns, top + rows)))
            ranged = range_in(maps, error, box, part)
            if math.isfinite(ranged.range_m):
                found.append(Detection(kind, float(score), box, part, ranged))
                for other in known.values() if kind == UNKNOWN else ():
                    other[window] &= ~part
    return sorted(found, key=lambda one: one.ranged.range_m)[:MAX_OBJECTS]


def _unexplained(anomaly: np.ndarray, known: list[np.ndarray], sure: np.ndarray) -> np.ndarray:
    """Keeps each anomalous patch whole, unless the class head is sure what it is a part of.

    That head has no class for an animal, and spreads weak votes for the others over it.
    """
    if not anomaly.any():
        return anomaly
    labels = cv2.connectedComponents(anomaly.view(np.uint8))[1][anomaly]
    votes = np.max([np.bincount(labels, sure[anomaly] * one[anomaly]) for one in known], axis=0)
    explained = (votes >= KNOWN_SHARE * np.bincount(labels))[labels]
    left = anomaly.copy()
    left[anomaly] = ~(explained & np.any([one[anomaly] for one in known], axis=0))
    return left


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
