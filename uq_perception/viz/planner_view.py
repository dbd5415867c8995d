"""Draws what a planner gets: labelled objects in the picture, and the grid and scan from above."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from uq_perception.geometry.images import resize_image
from uq_perception.pipeline.result import Result
from uq_perception.planning.top_down import BASE_FROM_CELL, UNKNOWN, TopDownView
from uq_perception.viz.preview import OBJECT_RGB, TILE_WIDTH_PX, titled

HEIGHT_PX = 360
MAP_WIDTH_PX = 400
PIXELS_PER_M = 8.5
RING_M = 10
MAX_LABELS = 6
UNSEEN_RGB = (45, 45, 50)
SCAN_RGB = (0, 230, 255)
RING_RGB = (110, 110, 110)
_FREE_TO_OCCUPIED = np.array([[(30, 130, 60), (235, 170, 40), (255, 50, 40)]], np.uint8)
GRID_RGB = cv2.resize(_FREE_TO_OCCUPIED, (101, 1))[0]  # by per cent
MOUNT_WORDS = {"measured_height_m": (2, "m high"), "measured_pitch_deg": (1, "degrees down")}
FONT = (cv2.FONT_HERSHEY_SIMPLEX, 0.42)


def planner_view(result: Result, ground: TopDownView) -> np.ndarray:
    """Returns a uint8 RGB panel that is as wide as the preview."""
    if faults := ", ".join(result.prediction.faults).upper():
        picture = titled(_labelled(result), f"{faults}: do not trust", (255, 70, 70))
    else:
        picture = titled(_labelled(result), f"trusted{_settling(result)}")
    legend = "grid: green free, red occupied; scan: blue; rings: 10 m"
    return np.hstack([picture, titled(_from_above(result, ground), legend)])


def measured_mount(status: Mapping[str, Any]) -> list[str]:
    """Puts into words the height and the pitch that a status has."""
    return [
        f"{round(float(status[key]), digits) + 0:.{digits}f} {words}"  # + 0: never "-0.0"
        for key, (digits, words) in MOUNT_WORDS.items()
        if key in status
    ]


def _settling(result: Result) -> str:
    """Says what self-calibration has found so far, if it runs."""
    if not (values := result.calibration.values):
        return ""
    found = measured_mount(values)
    if "interval_factor" in values:
        found.append(f"intervals x {values['interval_factor']:.2f}")
    return ", ".join([f"; {values['self_calibration']}", *found])


def _labelled(result: Result) -> np.ndarray:
    tile = np.zeros((HEIGHT_PX, 2 * TILE_WIDTH_PX - MAP_WIDTH_PX, 3), np.uint8)
    zoom = min(tile.shape[1] / result.size[0], HEIGHT_PX / result.size[1])
    width, height = (max(1, int(zoom * side)) for side in result.size)
    indent = (tile.shape[1] - width) // 2
    margin = HEIGHT_PX - height
    tile[margin:, indent : indent + width] = resize_image(result.rgb, (width, height))
    for number, tracked in enumerate(one for one in result.objects if one.track.seen_m):
        edges = np.round(tracked.track.box.resized(result.size, (width, height))).astype(int)
        left, top, right, bottom = np.add(edges, (indent, margin) * 2).tolist()
        rgb = OBJECT_RGB[tracked.track.kind]
        cv2.rectangle(tile, (left, top), (right, bottom), rgb, 2 if number < MAX_LABELS else 1)
        if number < MAX_LABELS:  # each on a line of its own, so that none hides another
            text = f"#{tracked.track.id} {tracked.label}"
            (length, _), _ = cv2.getTextSize(text, *FONT, 1)
            x, y = min(left, tile.shape[1] - length), 14 + 17 * number
            cv2.line(tile, (left, y), (left, top), rgb)
            cv2.rectangle(tile, (x, y - 12), (x + length, y + 3), rgb, cv2.FILLED)
            cv2.putText(tile, text, (x, y), *FONT, (255, 255, 255), 1, cv2.LINE_AA)
    return tile


def _from_above(result: Result, ground: TopDownView) -> np.ndarray:
    """Draws the bird's-eye view. The camera is at the bottom, and looks up the page."""
    foot = (MAP_WIDTH_PX // 2, HEIGHT_PX - 8)
    page_from_road = np.array([[0, -PIXELS_PER_M, 0, foot[0]], [-PIXELS_PER_M, 0, 0, foot[1]]])
    page_from_rectified = page_from_road @ ground.road_from_rectified
    page_from_base = page_from_rectified @ np.linalg.inv(ground.base_from_rectified)
    cells = GRID_RGB[ground.occupancy]
    cells[ground.occupancy == UNKNOWN] = UNSEEN_RGB
    warp = page_from_base @ BASE_FROM_CELL
    size = MAP_WIDTH_PX, HEIGHT_PX
    tile = cv2.warpAffine(cells, warp, size, flags=cv2.INTER_NEAREST, borderValue=UNSEEN_RGB)
    for range_m in range(RING_M, 5 * RING_M, RING_M):
        cv2.circle(tile, foot, round(range_m * PIXELS_PER_M), RING_RGB)
    if scan := ground.scan:
        for x_m, y_m in scan.points_m():
            x, y = (page_from_base @ (x_m, y_m, 0, 1)).round().astype(int).tolist()
            cv2.circle(tile, (x, y), 1, SCAN_RGB, cv2.FILLED)
    for tracked in result.objects:
        ray = tracked.track.face_m / tracked.range_m.value
        near, far = (
            (page_from_rectified @ (*(ray * one), 1)).round().astype(int).tolist()
            for one in tracked.range_m[1:]
        )
        cv2.line(tile, near, far, OBJECT_RGB[tracked.track.kind], 2)
    return tile
