"""Places each object's label against its box, so that no label hides another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.box import Box, covered_share
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size
from uq_perception.viz.style import PAGE_RGB, Rgb, text_width_px, write

MAX_LABELS = 6
LINE_PX = 18
PADDING_PX = 5
GAP_PX = 2  # between two labels

Lines = tuple[str, ...]


class Label(NamedTuple):
    """What is to be said of one object."""

    box: Box  # the object's, in whole pixels
    wordings: tuple[Lines, ...]  # from the fullest to the shortest
    rgb: Rgb


class PlacedLabel(NamedTuple):
    label: Label
    lines: Lines
    plate: Box  # on which they are written


def place_labels(labels: Sequence[Label], size: Size) -> list[PlacedLabel]:
    """Takes the most important label first. One with no room is shortened, or else left out."""
    placed: list[PlacedLabel] = []
    for number, label in enumerate(labels):
        if len(placed) == MAX_LABELS:
            break
        taken = [one.plate.widened(GAP_PX) for one in placed]
        taken += [one.box.widened(GAP_PX) for one in labels[:number]]
        options = [
            PlacedLabel(label, lines, plate)
            for lines in label.wordings
            for plate in _plates(label.box, lines, size)
            if not any(map(plate.within, taken))
        ]
        # It may lie on an object that matters less than its own, but only as a last resort.
        lesser = [one.box for one in labels[number + 1 :]]
        fullest = (one for one in options if one.lines == options[0].lines)
        placed += sorted(fullest, key=lambda one: covered_share(one.plate, lesser))[:1]
    return placed


def draw_labels(picture: np.ndarray, labels: Sequence[Label]) -> None:
    """Draws every box on a uint8 RGB picture, and the labels for which there is room."""
    placed = place_labels(labels, image_size(picture))
    named = [one.label for one in placed]
    for label in reversed(labels):
        left, top, right, bottom = map(int, label.box)
        corners = (left, top), (right, bottom)
        if label in named:  # edged, so that it shows on any colour
            cv2.rectangle(picture, *corners, PAGE_RGB, 3)
        cv2.rectangle(picture, *corners, label.rgb, 2 if label in named else 1)
    for label, lines, plate in placed:
        left, top, right, bottom = map(int, plate)
        picture[top:bottom, left:right] = label.rgb
        for number, line in enumerate(lines, 1):
            write(picture, line, left + PADDING_PX, top + number * LINE_PX - 4, PAGE_RGB)


def _plates(box: Box, lines: Lines, size: Size) -> Iterator[Box]:
    """Yields the places in the picture at which a text touches a box, the best first."""
    width = max(map(text_width_px, lines)) + 2 * PADDING_PX
    height = len(lines) * LINE_PX + 1
    if width > size[0]:
        return
    lefts = box.left, box.right + 1 - width, (box.left + box.right - width) // 2
    for top in (box.top - height, box.bottom, box.top):
        if 0 <= top <= size[1] - height:
            for wanted in lefts:
                left = min(max(wanted, 0), size[0] - width)
                yield Box(left, top, left + width, top + height)
