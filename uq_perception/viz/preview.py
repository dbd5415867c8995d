"""Draws the input beside every output, on fixed colour scales."""

from functools import cache

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import resize_image
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.pipeline.prediction import Prediction

TILE_WIDTH_PX = 620
LEGEND_PX = 24
NEAR_M, FAR_M = 2.0, MAX_DEPTH_M
MAX_RELATIVE_SIGMA = 0.4
SKY_RGB = (150, 200, 255)
ANOMALY_RGB = (255, 0, 160)
NO_ANSWER_RGB = (70, 70, 70)
CLASS_RGB = {
    classes.ROAD: (40, 200, 90),
    classes.ROADSIDE: (240, 220, 60),
    classes.VEHICLE: (130, 70, 255),
    classes.PERSON: (255, 40, 20),
}
OBJECT_RGB = CLASS_RGB | {classes.OTHER: ANOMALY_RGB}


@cache
def _palette(colormap: int) -> np.ndarray:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], colormap)[0, :, ::-1].copy()


def coloured(fraction: np.ndarray, colormap: int) -> np.ndarray:
    tile = _palette(colormap)[(np.nan_to_num(fraction).clip(0, 1) * 255).astype(np.uint8)]
    tile[np.isnan(fraction)] = NO_ANSWER_RGB
    return tile


def _text(strip: np.ndarray, text: str, x: int, rgb: tuple[int, ...] = (255, 255, 255)) -> None:
    cv2.putText(strip, text, (x, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.45, rgb, 1, cv2.LINE_AA)


def titled(tile: np.ndarray, title: str, rgb: tuple[int, ...] = (255, 255, 255)) -> np.ndarray:
    strip = np.zeros((LEGEND_PX, tile.shape[1], 3), np.uint8)
    _text(strip, title, 6, rgb)
    return np.vstack([strip, tile])


def _scaled(fraction: np.ndarray, colormap: int, title: str, low: str, high: str) -> np.ndarray:
    tile = titled(coloured(fraction, colormap), title)
    tile[6:18, 430:558] = _palette(colormap)[::2]
    _text(tile, low, 424 - 9 * len(low))
    _text(tile, high, 564)
    return tile


def tile_size(rgb: np.ndarray) -> Size:
    height = round(TILE_WIDTH_PX * rgb.shape[0] / rgb.shape[1])
    return TILE_WIDTH_PX, min(max(height, 8), 2 * TILE_WIDTH_PX)


def preview(rgb: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Draws a uint8 RGB panel of six tiles, sized by the frame's aspect ratio alone."""
    size = tile_size(rgb)

    def small(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST)

    image = resize_image(rgb, size)
    depth = small(prediction.depth)
    sky, anomaly = (small(m.view(np.uint8)) > 0 for m in (prediction.sky, prediction.anomaly))
    masks = image.copy()
    legend = "sky blue, anomaly pink"
    if prediction.classes is not None:
        legend += ", road green, roadside yellow, vehicle violet, person red"
        numbers = small(prediction.classes)
        for number, tint in CLASS_RGB.items():
            masks[numbers == number] = image[numbers == number] // 2 + np.array(tint, np.uint8) // 2
    masks[sky] = image[sky] // 4 + np.array(SKY_RGB, np.uint8) // 4 * 3
    masks[anomaly] = image[anomaly] // 2 + np.array(ANOMALY_RGB, np.uint8) // 2
    farness = np.log(depth / NEAR_M) / np.log(FAR_M / NEAR_M)
    ends = f"{FAR_M:g} m", f"{NEAR_M:g} m"
    depth_tile = _scaled(1 - farness, cv2.COLORMAP_TURBO, "depth (log scale)", *ends)
    depth_tile[LEGEND_PX:][sky] = SKY_RGB
    sigma = small(prediction.uncertainty) / depth / MAX_RELATIVE_SIGMA
    title = f"input (novelty {prediction.novelty:.2f})"
    warning = (f"{title}  {', '.join(prediction.faults).upper()}: do not trust", (255, 70, 70))
    tiles = [
        titled(image, title) if prediction.trusted else titled(image, *warning),
        titled(masks, legend),
        depth_tile,
        _scaled(sigma, cv2.COLORMAP_INFERNO, "uncertainty (sigma / depth)", "0", "40 %"),
        _scaled(small(prediction.epistemic), cv2.COLORMAP_VIRIDIS, "epistemic", "0", "1"),
        _scaled(small(prediction.anomaly_score), cv2.COLORMAP_MAGMA, "anomaly score", "0", "1"),
    ]
    return np.vstack([np.hstack(tiles[i : i + 2]) for i in (0, 2, 4)])
