"""Draws what a planner gets: labelled objects in the picture, and the grid and scan from above."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uq_perception.core.classes import VEHICLE
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.objects.detection import NAMES
from uq_perception.objects.tracked import TrackedObject
from uq_perception.pipeline.result import Result
from uq_perception.planning.top_down import TopDownView
from uq_perception.viz import style
from uq_perception.viz.birds_eye import birds_eye
from uq_perception.viz.labels import Label, draw_labels
from uq_perception.viz.preview import titled

PICTURE_WIDTH_PX = 930
HEIGHTS_PX = (280, 524)  # the least and the most; the latter fits 16 : 9
MAP_WIDTH_PX = style.PANEL_WIDTH_PX - PICTURE_WIDTH_PX
LABELLED_M = 40.0  # beyond which an object has only its box
FULL_LABELS = 3  # the rest give only their range, as do vehicles past FULL_M
FULL_M = 25.0
PATH_WIDTH_M = 1.8
SOON_S = 6.0


def planner_view(result: Result, ground: TopDownView) -> np.ndarray:
    """Returns a uint8 RGB panel that is as wide as the preview, and ends in the legend."""
    zoom = min(PICTURE_WIDTH_PX / result.size[0], HEIGHTS_PX[1] / result.size[1])
    width, height = (max(1, round(zoom * side)) for side in result.size)
    picture = resize_image(result.rgb, (width, height))
    draw_labels(picture, object_labels(result, image_size(picture)))

    tile = style.filled(PICTURE_WIDTH_PX, max(height, HEIGHTS_PX[0]))
    left = (tile.shape[1] - width) // 2
    top = (tile.shape[0] - height) // 2
    tile[top : top + height, left : left + width] = picture
    above = birds_eye(result, ground, (MAP_WIDTH_PX, len(tile)))
    tiles = _with_verdict(tile, result), titled(above, "From above")
    return np.vstack([np.hstack(tiles), style.legend()])


def explain_brackets(tile: np.ndarray, result: Result) -> None:
    """Says at the right of a tile's title what the labels' brackets hold."""
    note = f"in brackets: {100 * result.settings.confidence:g} % interval"
    x = tile.shape[1] - style.text_width_px(note) - style.MARGIN_PX
    style.write(tile, note, x, style.BASELINE_PX, style.FAINT_RGB)


def object_labels(result: Result, size: Size) -> list[Label]:
    """Labels the objects in view on a picture of `size`: what is in the way, then the nearest."""
    in_view = [found for found in result.objects if found.track.seen_m]
    labels: list[Label] = []
    for found in sorted(in_view, key=lambda one: not _is_threat(one)):
        edges = np.rint(found.track.box.resized(result.size, size))
        box = Box(*edges.clip(0, np.subtract(size * 2, 1)).tolist())
        wordings = _wordings(found, trusted=result.trusted)
        if len(labels) >= FULL_LABELS:
            wordings = wordings[-1:]
        labels.append(Label(box, wordings, style.OBJECT_RGB[found.track.kind]))
    return labels


def is_in_the_way(right_m: float, width_m: float, latest_collision_s: float) -> bool:
    """Whether a car that went straight ahead would surely soon meet a thing."""
    return abs(right_m) < (PATH_WIDTH_M + width_m) / 2 and latest_collision_s < SOON_S


def measured_mount(status: Mapping[str, Any]) -> list[str]:
    """Puts into words the height and the pitch that a status has."""
    words = []
    if "measured_height_m" in status:
        words.append(f"{float(status['measured_height_m']):.2f} m high")
    if "measured_pitch_deg" in status:
        pitch_deg = round(float(status["measured_pitch_deg"]), 1)
        words.append(f"tilted {abs(pitch_deg):.1f} degrees {'up' if pitch_deg < 0 else 'down'}")
    return words


def _is_threat(found: TrackedObject) -> bool:
    track = found.track
    return is_in_the_way(track.face_m[0], track.body.across_m, found.time_to_collision_s.upper)


def _wordings(found: TrackedObject, *, trusted: bool) -> tuple[tuple[str, ...], ...]:
    """An untrusted frame gets no figures, as their bounds say nothing."""
    name = NAMES[found.track.kind]
    range_m, lower_m, upper_m = found.range_m
    is_threat = _is_threat(found)
    if range_m > LABELLED_M and not is_threat:
        return ()
    if not trusted:
        return ((name,),)
    digits = 1 if range_m < 10 else 0
    short = f"{range_m:.{digits}f} m"
    full = f"{name} {short} ({lower_m:.{digits}f}-{upper_m:.{digits}f})"
    if is_threat:
        soon = f"collision in {found.time_to_collision_s.value:.1f} s"
        return (full, soon), (soon,)
    if found.track.kind == VEHICLE and range_m > FULL_M:
        return ((short,),)
    return (full,), (short,)


def _with_verdict(tile: np.ndarray, result: Result) -> np.ndarray:
    """Titles the picture with its frame's trust, and with what self-calibration has found."""
    if not result.trusted:
        return titled(tile, f"NOT TRUSTED: {', '.join(result.prediction.faults)}", style.ALARM_RGB)
    verdict = "Trusted"
    if values := result.calibration.values:
        verdict += f", {values['self_calibration']}"
    if mount := measured_mount(values):
        verdict += f". Camera: {', '.join(mount)}"
    tile = titled(tile, verdict)
    explain_brackets(tile, result)
    return tile
