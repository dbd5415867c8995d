"""Pictures of what may lie on a road or hang across it, each with its true size."""

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.core import classes
from uq_perception.learning.train.augment.cutouts import THING, Billboard, Cutouts, recoloured
from uq_perception.learning.train.augment.photometric import smooth_noise

SHARES = {THING: 0.66, "lump": 0.22, "post": 0.07, "lying": 0.05}
SIZES_M = (0.1, 1.3)  # of the longer side
LARGE_SIZES_M = (1.0, 2.4)  # such as cattle
LARGE_SHARE = 0.07
MIN_SIZE_PX = 4.0
LUMP_PX = 64
BARRIER_PX_PER_M = 100


def draw_obstacle(cutouts: Cutouts, rgb: np.ndarray, px_per_m: float, rng: Generator) -> Billboard:
    """Draws something that stands or lies on the road, to be seen at this scale."""
    name = rng.choice(list(SHARES), p=list(SHARES.values()))
    if name == "lying" and cutouts.get("person"):
        return lying_person(cutouts, rng)
    if name == "post":
        return _post(rng)
    if name == THING and (things := cutouts.get(THING)):
        rgba = recoloured(things[rng.integers(len(things))], rng)
    else:
        rgba = _lump(rgb, rng)
    low_m, high_m = LARGE_SIZES_M if rng.random() < LARGE_SHARE else SIZES_M
    size_m = _log_uniform(rng, min(max(low_m, MIN_SIZE_PX / px_per_m), high_m), high_m)
    height_m, width_m = size_m * np.divide(rgba.shape[:2], max(rgba.shape[:2]))
    return Billboard(rgba, width_m, height_m, classes.OTHER, is_obstacle=True)


def lying_person(cutouts: Cutouts, rng: Generator) -> Billboard:
    people = cutouts["person"]
    rgba = np.rot90(recoloured(people[rng.integers(len(people))], rng), rng.choice([1, 3])).copy()
    size_m = rng.uniform(1.2, 1.85), rng.uniform(0.25, 0.55)
    return Billboard(rgba, *size_m, classes.PERSON, is_obstacle=True)


def draw_barrier(rng: Generator, *, is_near: bool) -> Billboard:
    """Draws a boom or, where it is near enough to show, a chain. Its posts may be out of view."""
    is_chain = is_near and rng.random() < 0.3
    width_m = rng.uniform(2.5, 9)
    height_m = rng.uniform(0.7, 1.2) if is_chain else rng.uniform(0.85, 1.2)
    thickness_m = rng.uniform(0.025, 0.06) if is_chain else rng.uniform(0.06, 0.22)
    sag_m = is_chain * rng.uniform(0.05, 0.4)
    across_m, down_m = np.meshgrid(
        *(np.arange(0, side, 1 / BARRIER_PX_PER_M) for side in (width_m, height_m))
    )
    under_m = down_m - sag_m * (1 - (2 * across_m / width_m - 1) ** 2)
    rgba = _striped(across_m + rng.choice([0, 0, 1, -1]) * down_m, rng)
    rgba[..., :3] *= (1 - rng.uniform(0, 0.4) * (under_m / thickness_m).clip(0, 1))[..., None]
    rgba[..., 3] = (under_m >= 0) & (under_m < thickness_m)
    for from_end_m in (across_m, width_m - across_m):
        if rng.random() < (0.8 if is_chain else 0.45):
            rgba[from_end_m < rng.uniform(0.06, 0.35)] = *_paint(rng), 1
    yaw_rad = rng.normal(0, 0.25) * (rng.random() < 0.5)
    return Billboard(rgba, width_m, height_m, classes.OTHER, yaw_rad, is_obstacle=True)


def _post(rng: Generator) -> Billboard:
    """Draws a bollard, a pole or a cone."""
    is_cone = rng.random() < 0.4
    height_m = rng.uniform(0.3, 0.8) if is_cone else rng.uniform(0.5, 1.5)
    width_m = 0.5 * height_m if is_cone else rng.uniform(0.05, 0.25)
    across, down = np.meshgrid(np.linspace(-1, 1, LUMP_PX), np.linspace(0, 1, LUMP_PX))
    rgba = _striped(2 * height_m * down, rng)
    rgba[..., :3] *= (1 + rng.uniform(-0.25, 0.25) * across)[..., None]
    rgba[..., 3] = np.abs(across) <= (0.15 + 0.85 * down if is_cone else 1)
    return Billboard(rgba, width_m, height_m, classes.OTHER, is_obstacle=True)


def _paint(rng: Generator) -> np.ndarray:
    """Draws a grey, or a strong colour."""
    if rng.random() < 0.5:
        return np.full(3, rng.uniform(15, 250))
    return rng.permutation([rng.uniform(150, 250), rng.uniform(10, 220), rng.uniform(10, 70)])


def _striped(along_m: np.ndarray, rng: Generator) -> np.ndarray:
    """Paints h x w places in one colour or in bands of two, as opaque float32 RGBA."""
    band = (along_m / rng.uniform(0.3, 1.6) % 1 < rng.uniform(0.2, 0.6)) & (rng.random() < 0.75)
    rgb = np.where(band[..., None], _paint(rng), _paint(rng))
    return np.dstack([rgb, np.ones(along_m.shape)]).astype(np.float32)


def silhouette(rng: Generator) -> np.ndarray:
    """Draws a float32 square of opacity, filled by a few overlapping lumps and boxes."""
    canvas = np.zeros((128, 128), np.uint8)
    for _ in range(rng.integers(1, 5)):
        centre = rng.uniform(40, 88, 2)
        if rng.random() < 0.5:
            axes = rng.uniform(10, 40, 2).astype(int).tolist()
            angle_deg = rng.uniform(0, 180)
            cv2.ellipse(canvas, centre.astype(int).tolist(), axes, angle_deg, 0, 360, (255,), -1)
        else:
            corners = centre + rng.uniform(-40, 40, (rng.integers(4, 9), 2))
            cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), (255,))
    x, y, w, h = cv2.boundingRect(canvas)
    return cv2.resize(canvas[y : y + h, x : x + w], (LUMP_PX, LUMP_PX)).astype(np.float32) / 255


def _lump(rgb: np.ndarray, rng: Generator) -> np.ndarray:
    """Draws a crate or a shapeless thing, of paint mixed with a rotated piece of the frame."""
    side = int(rng.integers(12, min(rgb.shape[:2]) // 2))
    top, left = rng.integers(rgb.shape[0] * 2 // 3 - side), rng.integers(rgb.shape[1] - side)
    piece = np.rot90(rgb[top : top + side, left : left + side], int(rng.integers(4)))
    texture = cv2.resize(np.ascontiguousarray(piece), (LUMP_PX, LUMP_PX)).astype(np.float32)
    paint = rng.uniform(20, 230) + rng.uniform(0, 1) * rng.uniform(-110, 110, 3)
    texture += rng.uniform(0.3, 1) * (paint - texture.mean(axis=(0, 1)))
    texture *= 0.65 + 0.6 * smooth_noise(rng, texture.shape, int(rng.integers(2, 6)))
    opacity = silhouette(rng)
    if rng.random() < 0.35:  # a crate, with a lit top and a shaded side
        opacity[:] = 1
        texture[: rng.integers(4, 20)] *= rng.uniform(1.1, 1.5)
        texture[:, : rng.integers(25)] *= rng.uniform(0.5, 0.9)
    rgba = np.dstack([texture.clip(0, 255), opacity])
    return cv2.resize(rgba, (round(LUMP_PX * _log_uniform(rng, 0.6, 2.2)), LUMP_PX))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
