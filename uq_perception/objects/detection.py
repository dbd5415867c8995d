"""Finds the vehicles, people and unknown objects on the road in one frame."""

from typing import NamedTuple

import numpy as np

from uq_perception.core import classes
from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.maps import Maps, thinned, thinning_step
from uq_perception.geometry.box import Box, covered_share
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.images import image_size
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.objects.blobs import UNKNOWN, Blob, known_blobs, unknown_blobs
from uq_perception.objects.ranging import RangeEstimate, range_in
from uq_perception.objects.sized import Sized, SizedObjects, range_by_both

NEEDS = ("depth", "anomaly", "classes", "class_confidence")
NAMES = {classes.VEHICLE: "vehicle", classes.PERSON: "person", UNKNOWN: "unknown"}
MAX_PIXELS = 60_000
MAX_OBJECTS = 64
WEAK_SCORE = 0.3  # of an instance that may keep a track going
MIN_SCORE = 0.4  # of one that counts by itself
SURE_SCORE = 0.55  # under which it gives way to an anomaly, as it may be an animal
# The same for one whose box is mostly anomalous. On `road_anomaly_val`, most of those that score
# less are animals, and most of those that score more are people.
SURE_ODD_SCORE = 0.65
ODD_SHARE = 0.5
PART_SHARE = 0.5  # of such a box, in an unknown object's, for it to be a part of that
SAME_OVERLAP = 0.3  # from which on the two are one thing
MIN_CLASS_SHARE = 0.3  # of an instance's box, for its class to outline it


class Detection(NamedTuple):
    """One object in one frame."""

    kind: int  # a key of NAMES
    score: float  # from 0 to 1; 0.5 for an unknown object
    box: Box  # in the maps' pixels
    mask: np.ndarray  # bool, stretched over the box; 1 x 1 where no outline is known
    ranged: RangeEstimate
    size_m: tuple[float, ...] | None = None  # length, height and width, from an object head
    alpha_rad: float | None = None  # likewise, as a `Cuboid`'s


def find_objects(
    maps: Maps,
    error: ErrorBudget,
    sized: SizedObjects | None,
    camera: Camera,
    min_score: float = MIN_SCORE,
) -> list[Detection]:
    """Returns the nearest objects, nearest first. `camera` is the maps'.

    A model with no object head has no `sized` objects, and gets the blobs of its class map.
    """
    step = thinning_step(image_size(maps.depth), MAX_PIXELS)
    small = thinned(maps, step)
    is_known = (small.classes == classes.VEHICLE) | (small.classes == classes.PERSON)
    if sized is None:
        blobs = unknown_blobs(small, is_known * small.class_confidence, camera, step)
        blobs += known_blobs(small, blobs, camera, step)
        found = [_of_blob(blob, maps, error, step) for blob in blobs]
    else:
        instances = sized.on_grid(image_size(maps.depth))
        likely = (one for one in instances if one.instance.score > min_score)
        found = [_of_instance(one, maps, error, sized.gap.sigma) for one in likely]
        sure: list[Detection] = []
        unsure: list[Detection] = []
        for one in found:
            (sure if _is_sure(one, maps) else unsure).append(one)
        boxed = np.zeros_like(is_known)
        for one in sure:
            boxed[_window(one.box, step)] = True
        blobs = unknown_blobs(small, boxed & is_known, camera, step)
        unknown = _apart([_of_blob(blob, maps, error, step) for blob in blobs], sure)
        unsure = [one for one in _apart(unsure, unknown) if not _is_part(one, unknown, maps)]
        found = sure + unknown + unsure
    in_range = (one for one in found if one.ranged.range_m < MAX_DEPTH_M)
    return sorted(in_range, key=lambda one: one.ranged.range_m)[:MAX_OBJECTS]


def _is_odd(seen: Detection, maps: Maps) -> bool:
    anomaly = maps.anomaly[_window(seen.box, 1)]
    return bool(np.count_nonzero(anomaly) > ODD_SHARE * anomaly.size)


def _is_sure(seen: Detection, maps: Maps) -> bool:
    return seen.score > (SURE_ODD_SCORE if _is_odd(seen, maps) else SURE_SCORE)


def _is_part(seen: Detection, unknown: list[Detection], maps: Maps) -> bool:
    """Whether an instance is a piece of an unknown object, such as an animal's legs."""
    inside = any(covered_share(seen.box, [one.box]) > PART_SHARE for one in unknown)
    return inside and _is_odd(seen, maps)


def _apart(these: list[Detection], others: list[Detection]) -> list[Detection]:
    return [a for a in these if all(a.box.overlap(b.box) < SAME_OVERLAP for b in others)]


def _of_instance(sized: Sized, maps: Maps, error: ErrorBudget, gap_sigma: float) -> Detection:
    instance, box, *_, size_m = sized
    mask = maps.classes[_window(box, 1)] == instance.kind
    if not mask.size or mask.mean() < MIN_CLASS_SHARE:
        mask = np.ones((1, 1), bool)
    ranged = range_by_both(maps, error, sized, gap_sigma)
    return Detection(instance.kind, instance.score, box, mask, ranged, size_m, instance.alpha_rad)


def _of_blob(blob: Blob, maps: Maps, error: ErrorBudget, step: int) -> Detection:
    rows, columns = blob.window
    edges = columns.start, rows.start, columns.stop, rows.stop
    box = Box(*(step * edge - 0.5 for edge in edges))
    return Detection(blob.kind, blob.score, box, blob.mask, range_in(maps, error, box, blob.mask))


def _window(box: Box, step: int) -> tuple[slice, slice]:
    """Returns the rows and columns of a box, in maps that were thinned by `step`."""
    left, top, right, bottom = (max(0, round((edge + 0.5) / step)) for edge in box)
    return slice(top, bottom), slice(left, right)
