"""The six classes that a model tells apart, and the Cityscapes label ids that make up each."""

import numpy as np

NAMES = ("other", "road", "roadside", "vehicle", "person", "sky")
OTHER, ROAD, ROADSIDE, VEHICLE, PERSON, SKY = range(len(NAMES))
UNLABELLED = 255  # in truth that has no label there, and from a model with no class head
GROUND = (ROAD, ROADSIDE)
# Intervals are calibrated apart for each of these groups of classes.
GROUPS = ("ground", "standing", "movable")
ON_GROUND, STANDING, MOVABLE = range(len(GROUPS))
_GROUP_OF = np.full(256, STANDING, np.uint8)
_GROUP_OF[list(GROUND)] = ON_GROUND
_GROUP_OF[[VEHICLE, PERSON]] = MOVABLE

_LABEL_IDS = {
    OTHER: range(11, 22),  # buildings, barriers, poles, signs and vegetation
    ROAD: (7,),
    ROADSIDE: (8, 22),  # pavement and terrain
    VEHICLE: range(26, 34),
    PERSON: (24, 25),
    SKY: (23,),
}


def groups_of(numbers: np.ndarray) -> np.ndarray:
    """Returns the uint8 group of each class. What has none counts as standing."""
    return _GROUP_OF.take(numbers)


def is_ground(numbers: np.ndarray) -> np.ndarray:
    return (numbers == ROAD) | (numbers == ROADSIDE)


def may_be_road(numbers: np.ndarray) -> np.ndarray:
    """Marks what a map of classes does not rule out as road."""
    return (numbers == ROAD) | (numbers == UNLABELLED)


def from_label_ids(label_ids: np.ndarray) -> np.ndarray:
    """Turns a uint8 map of Cityscapes label ids into classes, or UNLABELLED where there is none."""
    table = np.full(256, UNLABELLED, np.uint8)
    for number, ids in _LABEL_IDS.items():
        table[list(ids)] = number
    return table[label_ids]
