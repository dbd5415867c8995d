"""The six classes that a model tells apart, and the Cityscapes label ids that make up each."""

import numpy as np

NAMES = ("other", "road", "roadside", "vehicle", "person", "sky")
OTHER, ROAD, ROADSIDE, VEHICLE, PERSON, SKY = range(len(NAMES))
UNLABELLED = 255

_LABEL_IDS = {
    OTHER: range(11, 22),  # buildings, barriers, poles, signs and vegetation
    ROAD: (7,),
    ROADSIDE: (8, 22),  # pavement and terrain
    VEHICLE: range(26, 34),
    PERSON: (24, 25),
    SKY: (23,),
}


def from_label_ids(label_ids: np.ndarray) -> np.ndarray:
    """Turns a uint8 map of Cityscapes label ids into classes, or UNLABELLED where there is none."""
    table = np.full(256, UNLABELLED, np.uint8)
    for number, ids in _LABEL_IDS.items():
        table[list(ids)] = number
    return table[label_ids]
