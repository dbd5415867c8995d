"""Draws the input beside every output, on fixed colour scales."""

from functools import cache

import cv2
import numpy as np

from uq_perception.core.maps import Maps
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.pipeline.prediction import Prediction
from uq_perception.viz import style
from uq_perception.viz.style import BASELINE_PX, MARGIN_PX, STRIP_PX, Rgb

TILE_WIDTH_PX = style.PANEL_WIDTH_PX // 2
NEAR_M, FAR_M = 2.0, MAX_DEPTH_M
SIGMA_SHARES = (0.03, 1.0)  # of the depth, at the ends of their log scale
COLOUR_BAR_PX = 96
MASK_OPACITY = 0.9
SHOWN = ("sky", "anomaly, unknown thing", "vehicle", "person", "road", "roadside", "not known")


@cache
def _palette(colormap: int) -> np.ndarray:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], colormap)[0, :, ::-1].copy()


def coloured(fraction: np.ndarray, colormap: int) -> np.ndarray:
    levels = (np.nan_to_num(fraction).clip(0, 1) * 255).astype(np.uint8)
    tile = _palette(colormap).take(levels, axis=0)
    tile[np.isnan(fraction)] = style.UNSEEN_RGB
    return tile


def titled(tile: np.ndarray, title: str, strip_rgb: Rgb = style.PAGE_RGB) -> np.ndarray:
    strip = style.filled(tile.shape[1], STRIP_PX, strip_rgb)
    style.write(strip, title, MARGIN_PX, BASELINE_PX)
    return np.vstack([strip, tile])


def tile_size(rgb: np.ndarray, width_px: int = TILE_WIDTH_PX) -> Size:
    height = round(width_px * rgb.shape[0] / rgb.shape[1])
    return width_px, min(max(height, 8), 2 * width_px)


def depth_colours(maps: Maps, size: Size) -> np.ndarray:
    """Colours depth on a log scale, from red when near to blue when far."""
    farness = np.log(_sampled(maps.depth, size) / NEAR_M) / np.log(FAR_M / NEAR_M)
    colours = coloured(1 - farness, cv2.COLORMAP_TURBO)
    colours[_sampled(maps.sky, size)] = style.SKY_RGB
    return colours


def depth_tile(colours: np.ndarray) -> np.ndarray:
    """Gives `depth_colours` their title and their scale."""
    palette = _palette(cv2.COLORMAP_TURBO)[::-1]
    return _with_scale(colours, "Depth", palette, f"{NEAR_M:g} m", f"{FAR_M:g} m")


def uncertainty_tile(maps: Maps, size: Size) -> np.ndarray:
    share = _sampled(maps.uncertainty, size) / _sampled(maps.depth, size)
    least, most = SIGMA_SHARES
    fraction = np.log(share.clip(min=least) / least) / np.log(most / least)
    colours = coloured(fraction, cv2.COLORMAP_INFERNO)
    palette = _palette(cv2.COLORMAP_INFERNO)
    ends = (f"{100 * end:g} %" for end in SIGMA_SHARES)
    return _with_scale(colours, "Depth uncertainty", palette, *ends)


def masks_tile(maps: Maps, image: np.ndarray, class_opacity: float = 0.5) -> np.ndarray:
    """Lays the classes, the sky and the anomalies over a grey copy of an image of any size."""
    size = image_size(image)
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tile = grey.copy()

    def tint(where: np.ndarray, rgb: Rgb, opacity: float) -> None:
        tinted = cv2.addWeighted(grey, 1 - opacity, style.filled(*size, rgb), opacity, 0)
        cv2.copyTo(tinted, where.view(np.uint8), tile)

    if maps.classes is not None:
        numbers = _sampled(maps.classes, size)
        for number, rgb in style.CLASS_RGB.items():
            tint(numbers == number, rgb, class_opacity)
    tint(_sampled(maps.sky, size), style.SKY_RGB, MASK_OPACITY)
    tint(_sampled(maps.anomaly, size), style.ANOMALY_RGB, MASK_OPACITY)
    return titled(tile, "Sky mask, anomaly mask and classes")


def preview(rgb: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Draws a uint8 RGB panel of six tiles, sized by the frame's aspect ratio alone."""
    size = tile_size(rgb)
    image = resize_image(rgb, size)
    novelty = f"novelty {prediction.novelty:.2f}"
    if prediction.trusted:
        first = titled(image, f"Trusted, {novelty}")
    else:
        faults = ", ".join(prediction.faults)
        first = titled(image, f"NOT TRUSTED: {faults}; {novelty}", style.ALARM_RGB)
    epistemic = _sampled(prediction.epistemic, size)
    anomaly_score = _sampled(prediction.anomaly_score, size)
    rows = [
        [first, masks_tile(prediction, image)],
        [depth_tile(depth_colours(prediction, size)), uncertainty_tile(prediction, size)],
        [
            _score_tile(epistemic, cv2.COLORMAP_VIRIDIS, "Epistemic uncertainty"),
            _score_tile(anomaly_score, cv2.COLORMAP_MAGMA, "Anomaly score"),
        ],
    ]
    return np.vstack([*map(np.hstack, rows), style.legend(SHOWN)])


def _sampled(values: np.ndarray, size: Size) -> np.ndarray:
    """Resizes a map or a mask without mixing its values."""
    numbers = values.view(np.uint8) if values.dtype == bool else values
    return cv2.resize(numbers, size, interpolation=cv2.INTER_NEAREST).view(values.dtype)


def _score_tile(scores: np.ndarray, colormap: int, title: str) -> np.ndarray:
    return _with_scale(coloured(scores, colormap), title, _palette(colormap), "0", "1")


def _with_scale(
    colours: np.ndarray, title: str, palette: np.ndarray, low: str, high: str
) -> np.ndarray:
    """Puts a title over a tile, and after it a colour bar."""
    tile = titled(colours, title)
    x = style.text_width_px(title) + 3 * MARGIN_PX
    x = style.write(tile, low, x, BASELINE_PX, style.FAINT_RGB) + 5
    tile[9:18, x : x + COLOUR_BAR_PX] = cv2.resize(palette[None].copy(), (COLOUR_BAR_PX, 1))
    style.write(tile, high, x + COLOUR_BAR_PX + 5, BASELINE_PX, style.FAINT_RGB)
    return tile
