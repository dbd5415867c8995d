"""Draws the grid, the scan and the objects from above, with the camera looking up the page."""

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.geometry.camera import Size
from uq_perception.objects.box3d import box_of_track
from uq_perception.pipeline.result import Result
from uq_perception.planning.top_down import BASE_FROM_CELL, OCCUPIED, UNKNOWN, TopDownView
from uq_perception.viz import style

SHOWN_M = 40.0  # ahead, unless that would take fewer than MIN_PX_PER_M
MIN_PX_PER_M = 8.0
FOOT_PX = 14  # from the camera to the lower edge
RING_M = 10
RING_RGB = (62, 67, 78)
BRIDGED_CELLS = 11  # gaps between beams up to this wide are drawn as occupied
JOINED_M = 1.0  # returns of the scan up to this far apart are drawn as one outline
SUBPIXEL_BITS = 4
CORNERS = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]) / 2
CAMERA_PX = np.array([[0, -7], [6, 7], [0, 3], [-6, 7]])


def birds_eye(result: Result, ground: TopDownView, size: Size) -> np.ndarray:
    """Returns a uint8 RGB tile. Only what the grid has as free is drawn as road."""
    foot = size[0] // 2, size[1] - FOOT_PX
    px_per_m = max(MIN_PX_PER_M, foot[1] / (SHOWN_M + 2))
    page_from_road = np.array([[0, -px_per_m, 0, foot[0]], [-px_per_m, 0, 0, foot[1]]])
    page_from_rectified = page_from_road @ ground.road_from_rectified
    page_from_base = page_from_rectified @ np.linalg.inv(ground.base_from_rectified)

    tile = grid_picture(ground.occupancy, page_from_base @ BASE_FROM_CELL, size)
    _draw_rings(tile, foot, px_per_m)
    if scan := ground.scan:
        _draw_scan(tile, scan.points_m(), page_from_base)
    _draw_objects(tile, result, page_from_rectified)
    cv2.fillPoly(tile, [CAMERA_PX + foot], style.TEXT_RGB, cv2.LINE_AA)
    return tile


def grid_picture(occupancy: np.ndarray, page_from_cell: np.ndarray, size: Size) -> np.ndarray:
    """Paints a grid through a 2 x 3 transform. Smoothing may take road away, and never adds any."""

    def on_page(cells: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        return cv2.warpAffine(cells, page_from_cell, size, flags=interpolation)

    def smooth(cells: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(cells, (5, 5), 0)

    free = np.uint8(255) * ((occupancy != UNKNOWN) & (occupancy < OCCUPIED))
    occupied = np.uint8(255) * (occupancy >= OCCUPIED)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (BRIDGED_CELLS, BRIDGED_CELLS))
    bridged = cv2.morphologyEx(occupied, cv2.MORPH_CLOSE, disc)
    tile = style.filled(*size, style.UNSEEN_RGB)
    tile = _painted(tile, style.OCCUPIED_RGB, on_page(smooth(bridged)) / np.float32(255))
    # The road fades as the chance rises that something stands on it.
    percent = cv2.dilate(occupancy.clip(0, OCCUPIED).view(np.uint8), np.ones((3, 3), np.uint8))
    clear = 1 - on_page(smooth(percent)) / np.float32(2.5 * OCCUPIED)
    inside = (on_page(smooth(free)) / np.float32(64) - 2).clip(0, 1)
    road = clear * inside * (on_page(free, cv2.INTER_NEAREST) > 0)
    return _painted(tile, style.CLASS_RGB[classes.ROAD], road)


def _painted(tile: np.ndarray, rgb: style.Rgb, opacity: np.ndarray) -> np.ndarray:
    paint = style.filled(tile.shape[1], tile.shape[0], rgb)
    return cv2.blendLinear(paint, tile, opacity, 1 - opacity)


def _draw_rings(tile: np.ndarray, foot: tuple[int, int], px_per_m: float) -> None:
    for range_m in range(RING_M, int((foot[1] - 12) / px_per_m) + 1, RING_M):
        radius_px = round(range_m * px_per_m)
        cv2.circle(tile, foot, radius_px, RING_RGB, 1, cv2.LINE_AA)
        text = f"{range_m} m"
        aside_px = min(0.8 * radius_px, foot[0] - style.text_width_px(text) / 2 - 6)
        x = foot[0] - aside_px - style.text_width_px(text) / 2
        y = foot[1] - np.sqrt(radius_px**2 - aside_px**2)
        style.write(tile, text, round(x), round(y) + 4, style.FAINT_RGB)


def _draw_scan(tile: np.ndarray, points_m: np.ndarray, page_from_base: np.ndarray) -> None:
    points = _fine(points_m @ page_from_base[:, :2].T + page_from_base[:, 3])
    breaks = np.flatnonzero(np.linalg.norm(np.diff(points_m, axis=0), axis=1) > JOINED_M) + 1
    # Its first point is doubled, so that a lone return is a dot.
    outlines = [np.vstack([part[:1], part]) for part in np.split(points, breaks) if len(part)]
    cv2.polylines(tile, outlines, False, style.SCAN_RGB, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def _draw_objects(tile: np.ndarray, result: Result, page_from_rectified: np.ndarray) -> None:
    """Draws each object's footprint, and the interval of its range along the line of sight."""

    def on_page(points_m: np.ndarray) -> np.ndarray:
        return _fine(points_m @ page_from_rectified[:, :3].T + page_from_rectified[:, 3])

    for found in reversed(result.objects):
        rgb = style.OBJECT_RGB[found.track.kind]
        box = box_of_track(found, result.own_motion.axes)
        outline = on_page(box.centre_m + CORNERS * box.size_m @ box.axes.T)
        x, y = outline.mean(axis=0) / 2**SUBPIXEL_BITS
        if not (0 <= x < tile.shape[1] and y >= 0):
            continue
        if found.track.seen_m:
            ends = on_page(np.outer(found.range_m[1:], box.face_m / found.range_m.value))
            cv2.polylines(tile, [ends], False, rgb, 1, cv2.LINE_AA, SUBPIXEL_BITS)
            cv2.fillConvexPoly(tile, outline, rgb, cv2.LINE_AA, SUBPIXEL_BITS)
            cv2.polylines(tile, [outline], True, rgb, 2, cv2.LINE_AA, SUBPIXEL_BITS)
        else:
            cv2.polylines(tile, [outline], True, rgb, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def _fine(xy_px: np.ndarray) -> np.ndarray:
    """Returns points in OpenCV's fixed point, which a wild range must not overflow."""
    return np.rint(xy_px.clip(-(2**15), 2**15) * 2**SUBPIXEL_BITS).astype(np.int32)
