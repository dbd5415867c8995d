"""Finds the frame that a camera really sits in, where its images name another."""

import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import BODY_FROM_OPTICAL

SAME_HOUSING_M, SAME_AXES_DEG, SAME_PLACE_M = 0.5, 10.0, 0.002
RIGHT_SUFFIX = "_right"


def optical_frame(
    named: str, parents: Mapping[str, str], pose_in_named: Callable[[str], np.ndarray], hint: str
) -> str:
    """Returns the optical frame below `named` if that is a body frame (REP 103), or else `named`.

    `parents` is the TF tree, by child. Of several lenses in one housing, it takes the one whose
    name shares most words with `hint`.
    """
    if "optical" in named:
        return named
    places_m = {}
    for frame in _descendants(named, parents):
        pose = pose_in_named(frame)
        cosine = (np.trace(BODY_FROM_OPTICAL.T @ pose[:3, :3]) - 1) / 2
        near = np.linalg.norm(pose[:3, 3]) < SAME_HOUSING_M
        if near and cosine > math.cos(math.radians(SAME_AXES_DEG)):
            places_m[frame] = pose[:3, 3]
    if not places_m:
        return named
    shared = {frame: len(_words(frame) & _words(hint)) for frame in places_m}
    best = sorted(frame for frame in places_m if shared[frame] == max(shared.values()))
    if np.ptp([places_m[frame] for frame in best], axis=0).max() > SAME_PLACE_M:
        raise PerceptionError(
            f"the images name {named}, which has x forward; have the driver name the optical "
            f"frame, which is one of {', '.join(best)}"
        )
    return best[0]


def is_left_frame(frame: str, baseline_m: float) -> bool:
    """Whether a camera that lies this far right of its pair's first has that one's frame."""
    return baseline_m > 0 and "left" in _words(frame) and "right" not in _words(frame)


def beside(baseline_m: float) -> np.ndarray:
    """Returns the 4 x 4 pose of a pair's second camera in the optical frame of its first."""
    pose = np.eye(4)
    pose[0, 3] = baseline_m
    return pose


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", name.lower()))


def _descendants(frame: str, parents: Mapping[str, str]) -> list[str]:
    found = [frame]
    for above in found:
        found += [child for child, parent in parents.items() if parent == above and child != frame]
    return found[1:]
