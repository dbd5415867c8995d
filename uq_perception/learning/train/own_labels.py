"""Pseudo-labels of sky and road for data that has none, guessed from its depth and its colours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from uq_perception.geometry.camera import horizon_row, mount_of, pixel_rays
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.geometry.road import fit_road
from uq_perception.io.rectified import as_network_sees
from uq_perception.io.sample import IGNORE, Sample, Source

ROAD_ID = 7  # of Cityscapes
OTHER_ID = 11
SKY_ID = 23
WIDTH_PX = 640  # at which sky is looked for
SMOOTH_SPAN = 12  # in grey levels, over 3 x 3 pixels
BRIGHT = 190  # the blue channel of a white sky
BLUE = 120  # of a blue one
DARK = 90  # of no sky by day
BLUENESS = 25  # by which blue leads red in a blue sky
TINT = 6  # by which it may trail in a white one
TOP_SHARE = 0.05
MIN_AREA_SHARE = 0.002
MAX_MEASURED_SHARE = 0.05  # of a patch of sky: a scan spills over the edges of objects
HORIZON_SLACK_RAD = 0.05
ON_ROAD_M = 0.08
OFF_ROAD_M = 0.3
ROAD_REACH_M = 30.0


def with_guessed_labels(sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """Guesses each of "sky" and "classes" that no frame has labels of, and names those."""
    guessed = ["sky", "classes"]
    for sample in (sample for source in sources for sample in source):
        given = {"sky": sample.sky, "classes": sample.label_ids}
        if not (guessed := [name for name in guessed if given[name] is None]):
            return list(sources), []
    return [Source(s.name, len(s), partial(_labelled, s, guessed)) for s in sources], guessed


def _labelled(source: Source, guessed: list[str]) -> Iterator[Sample]:
    for sample in map(as_network_sees, source):
        labels: dict[str, np.ndarray | None] = {}
        if "sky" in guessed and sample.label_ids is not None:
            known = sample.label_ids != IGNORE
            labels["sky"] = np.where(known, sample.label_ids == SKY_ID, IGNORE).astype(np.uint8)
        elif "sky" in guessed and sample.depth_m is not None:
            labels["sky"] = guess_sky(sample)
        if "classes" in guessed and sample.depth_m is not None:
            labels["label_ids"] = guess_road(sample)
        yield replace(sample, **labels)  # type: ignore[arg-type]


def guess_sky(sample: Sample) -> np.ndarray:
    """Labels as sky what is smooth, sky-coloured and unmeasured, and reaches the frame's top.

    What is measured, dark, of another colour or under the horizon is no sky. The rest is ignored.
    """
    assert sample.depth_m is not None
    camera = sample.required_camera
    size = image_size(sample.rgb)
    small = WIDTH_PX, max(1, round(WIDTH_PX * size[1] / size[0]))
    rgb = cv2.blur(resize_image(sample.rgb, small), (3, 3))
    red, green, blue = cv2.split(rgb.astype(np.int16))
    steps = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    returns = (sample.depth_m > 0).astype(np.float32)
    measured = cv2.resize(returns, small, interpolation=cv2.INTER_AREA) > 0
    lowest_px = horizon_row(camera) + HORIZON_SLACK_RAD * camera.fy
    low = np.arange(small[1])[:, None] > lowest_px * small[1] / size[1]

    cool = blue >= np.maximum(red, green) - TINT
    coloured = cool & ((blue > BRIGHT) | ((blue > BLUE) & (blue > red + BLUENESS)))
    likely = coloured & (steps <= SMOOTH_SPAN) & ~low
    count, patches, boxes, _ = cv2.connectedComponentsWithStats(
        likely.view(np.uint8), connectivity=4
    )
    areas = boxes[:, cv2.CC_STAT_AREA]
    hit = np.bincount(patches[measured], minlength=count) > MAX_MEASURED_SHARE * areas
    is_sky = (boxes[:, cv2.CC_STAT_TOP] <= TOP_SHARE * small[1]) & ~hit
    is_sky &= areas > MIN_AREA_SHARE * likely.size

    labels = np.full(likely.shape, IGNORE, np.uint8)
    warm = blue < np.maximum(red, green) - 3 * TINT
    labels[low | measured | (blue < DARK) | (warm & (blue < BRIGHT)) | (likely & hit[patches])] = 0
    labels[likely & is_sky[patches]] = 1
    labels = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    labels[sample.depth_m > 0] = 0
    return labels


def guess_road(sample: Sample) -> np.ndarray | None:
    """Labels the measured points on the ground's plane as road, and those well above as other."""
    assert sample.depth_m is not None
    camera = sample.required_camera
    measured = sample.depth_m > 0
    rays = pixel_rays(camera, *map(np.arange, image_size(sample.rgb)))
    points_m = rays[measured] * sample.depth_m[measured, None]
    if (fit := fit_road(points_m, np.ones(len(points_m)), mount_of(camera))) is None:
        return None
    height_m = fit.plane.height_m(points_m)
    reach = points_m[:, 2] / ROAD_REACH_M
    on_road = (np.abs(height_m) < ON_ROAD_M) & (reach < 1)
    raised = height_m > OFF_ROAD_M * np.maximum(1, reach) ** 2  # no road is flat for long
    label_ids = np.zeros(measured.shape, np.uint8)
    label_ids[measured] = np.select([raised, on_road], [OTHER_ID, ROAD_ID])
    # Spread, so that a sparse scan's labels outlast resizing. Other has the greater id, and wins.
    spread = cv2.dilate(label_ids, np.ones((3, 3), np.uint8))
    return np.where(spread > 0, spread, IGNORE).astype(np.uint8)
