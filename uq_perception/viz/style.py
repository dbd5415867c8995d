"""The colours, the lettering and the one legend that all pictures share."""

from functools import cache

import cv2
import numpy as np

from uq_perception.core import classes

Rgb = tuple[int, int, int]

PANEL_WIDTH_PX = 1240
STRIP_PX = 26  # the height of a title, and of the legend
MARGIN_PX = 8
PAGE_RGB = (16, 18, 22)
TEXT_RGB = (232, 234, 238)
FAINT_RGB = (150, 156, 168)
ALARM_RGB = (200, 36, 36)
SKY_RGB = (150, 200, 255)
ANOMALY_RGB = (255, 70, 180)
SCAN_RGB = (226, 228, 232)
OCCUPIED_RGB = (78, 83, 95)
UNSEEN_RGB = (30, 33, 40)
CLASS_RGB = {
    classes.ROAD: (46, 160, 110),
    classes.ROADSIDE: (176, 166, 120),
    classes.VEHICLE: (170, 145, 255),
    classes.PERSON: (255, 150, 50),
}
OBJECT_RGB = CLASS_RGB | {classes.OTHER: ANOMALY_RGB}
LEGEND = {
    "sky": SKY_RGB,
    "anomaly, unknown thing": ANOMALY_RGB,
    "vehicle": CLASS_RGB[classes.VEHICLE],
    "person": CLASS_RGB[classes.PERSON],
    "road": CLASS_RGB[classes.ROAD],
    "roadside": CLASS_RGB[classes.ROADSIDE],
    "occupied": OCCUPIED_RGB,
    "scan": SCAN_RGB,
    "not known": UNSEEN_RGB,
}
FONT = cv2.FONT_HERSHEY_SIMPLEX
FONT_SCALE = 0.48
BASELINE_PX = 18  # in a strip


def text_width_px(text: str) -> int:
    """Measures a text, as the font differs between OpenCV's versions."""
    return int(cv2.getTextSize(text, FONT, FONT_SCALE, 1)[0][0])


def write(picture: np.ndarray, text: str, x: int, y: int, rgb: Rgb = TEXT_RGB) -> int:
    """Writes ASCII from the left end of its baseline, and returns the x at which it ends."""
    cv2.putText(picture, text, (x, y), FONT, FONT_SCALE, rgb, 1, cv2.LINE_AA)
    return x + text_width_px(text)


def filled(width: int, height: int, rgb: Rgb = PAGE_RGB) -> np.ndarray:
    return np.tile(np.array(rgb, np.uint8), (height, width, 1))


@cache
def legend(names: tuple[str, ...] = tuple(LEGEND)) -> np.ndarray:
    """Returns the strip that ends a panel. It is shared, so it may not be drawn on."""
    strip = filled(PANEL_WIDTH_PX, STRIP_PX)
    x = MARGIN_PX
    for name in names:
        corners = (x, 7), (x + 12, 19)
        cv2.rectangle(strip, *corners, LEGEND[name], cv2.FILLED)
        if LEGEND[name] == UNSEEN_RGB:
            cv2.rectangle(strip, *corners, FAINT_RGB)
        x = write(strip, name, x + 19, BASELINE_PX) + 22
    strip.flags.writeable = False
    return strip
