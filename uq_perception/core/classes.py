"""The six classes that a model tells apart, and the Cityscapes label ids that make up each."""

import numpy as np

NAMES = ("other", "road", "roadside", "vehicle", "person", "sky")
OTHER, ROAD, ROADSIDE, VEHICLE, PERSON, SKY = range(len(NAMES))
UNLABELLED = 255  # in truth that has no label there, and from a model with no class head
GROUND = (ROAD, ROADSIDE)

_LABEL_IDS = {
    OTHER: range(11, 22),  # buildings, barriers, poles, signs and vegetation
    ROAD: (7,),
    ROADSIDE: (8, 22),  # pavement and terrain
    VEHICLE: range(26, 34),
    PERSON: (24, 25),
    SKY: (23,),
}


def may_be_road(numbers: np.ndarray) -> np.ndarray:
    """Marks what a map of classes does not rule out as road."""
    return (numbers == ROAD) | (numbers == UNLABELLED)


def from_label_ids(label_ids: np.ndarray) -> np.ndarray:
    """Turns a uint8 map of Cityscapes label ids into classes, or UNLABELLED where there is none."""
    table = np.full(256, UNLABELLED, np.uint8)
    for number, ids in _LABEL_IDS.items():
        table[list(ids)] = number
    return table[label_ids]
