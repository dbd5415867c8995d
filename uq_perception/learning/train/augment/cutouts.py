"""Objects to paste on the road: real ones cut out by their labels, and made-up panels and poles."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.core import classes
from uq_perception.errors import PerceptionError
from uq_perception.geometry.images import resize_image
from uq_perception.io.image_files import read_rgba
from uq_perception.io.sample import Sample
from uq_perception.learning.train.augment.photometric import smooth_noise

MAX_CUTOUTS = 400  # of each kind
TEXTURE_SIZE = (384, 192)
THING = "thing"  # the kind of a given picture that is no vehicle, person or pole
MAX_GIVEN = 5000
MAX_SIDE_PX = 400  # of a given picture, once it is read


class Kind(NamedTuple):
    """What an outline must look like to be one whole object, and how tall such objects are."""

    label_ids: tuple[int, ...]  # Cityscapes'
    label: int
    height_m: tuple[float, float]
    aspect: tuple[float, float]  # width over height
    min_height_px: int
    min_solidity: float  # area over that of the convex hull; a row of parked cars has less


KINDS = {
    "car": Kind((26,), classes.VEHICLE, (1.4, 1.7), (0.95, 2.6), 45, 0.88),
    "lorry": Kind((27, 28), classes.VEHICLE, (2.6, 3.6), (0.65, 2.6), 55, 0.88),
    "person": Kind((24,), classes.PERSON, (1.55, 1.9), (0.22, 0.52), 36, 0.6),
    "pole": Kind((17,), classes.OTHER, (2.5, 5.0), (0.01, 0.09), 90, 0.55),
}
SHARES = {"car": 0.3, "lorry": 0.07, "person": 0.38, "pole": 0.13, "panel": 0.12}
NEAR_PX_PER_M = 90
NEAR_PANEL_SHARE = 0.2  # at arm's length, most objects are plain surfaces

Cutouts = dict[str, list[np.ndarray]]  # uint8 H x W x 4 (RGBA) pictures, by kind


class Billboard(NamedTuple):
    """A flat picture of an object, and its true size."""

    rgba: np.ndarray  # float32 H x W x 4: colour of 0-255, and opacity of 0-1
    width_m: float
    height_m: float
    label: int
    yaw_rad: float = 0.0  # from facing the camera
    is_obstacle: bool = False  # it belongs in the anomaly mask


def read_cutouts(folder: Path) -> Cutouts:
    """Reads PNG files with a transparent background. A subfolder may name one of KINDS."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".png")
    paths = [path for path in paths if not path.name.startswith(".")]
    if not 0 < len(paths) <= MAX_GIVEN:
        raise PerceptionError(
            f"{folder} must hold 1 to {MAX_GIVEN:,} PNG files, not {len(paths):,}"
        )
    found: Cutouts = {}
    for path in paths:
        rgba = read_rgba(path)
        left, top, width, height = cv2.boundingRect(rgba[..., 3].copy())
        if not width or rgba[..., 3].min() > 0:
            raise PerceptionError(f"{path} is no cut-out: its background alone must be transparent")
        zoom = min(1, MAX_SIDE_PX / max(width, height))
        size = max(1, round(zoom * width)), max(1, round(zoom * height))
        kind = name if (name := path.parent.name.lower()) in KINDS else THING
        cut = resize_image(rgba[top : top + height, left : left + width], size)
        found.setdefault(kind, []).append(cut)
    return found


def collect_cutouts(samples: Iterable[Sample], given: Cutouts | None = None) -> Cutouts:
    """Adds the largest whole cars, lorries, people and poles of the frames that have classes."""
    found: Cutouts = {name: [] for name in KINDS}
    for sample in samples:
        if sample.label_ids is None:
            continue
        for name, kind in KINDS.items():
            found[name] += _cut(sample.rgb, np.isin(sample.label_ids, kind.label_ids), kind)
            found[name] = sorted(found[name], key=len, reverse=True)[:MAX_CUTOUTS]
    for name, pictures in (given or {}).items():
        found[name] = found.get(name, []) + pictures
    return found


def _cut(rgb: np.ndarray, mask: np.ndarray, kind: Kind) -> Iterator[np.ndarray]:
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for number, (left, top, width, height, area) in enumerate(boxes[1:].tolist(), start=1):
        inside = left > 0 and left + width < mask.shape[1] and top + height < mask.shape[0]
        shaped = height >= kind.min_height_px and kind.aspect[0] < width / height < kind.aspect[1]
        if not (inside and shaped):
            continue
        box = np.s_[top : top + height, left : left + width]
        opacity = (numbers[box] == number).view(np.uint8) * np.uint8(255)
        if area > kind.min_solidity * cv2.contourArea(cv2.convexHull(cv2.findNonZero(opacity))):
            yield np.dstack([rgb[box], opacity])


def draw_billboard(cutouts: Cutouts, rgb: np.ndarray, px_per_m: float, rng: Generator) -> Billboard:
    """Draws an object to be seen at this scale, in front of the uint8 frame `rgb`."""
    name = rng.choice(list(SHARES), p=list(SHARES.values()))
    if px_per_m > NEAR_PX_PER_M and rng.random() < NEAR_PANEL_SHARE:
        name = "panel"
    if name == "pole" and (not cutouts.get(name) or rng.random() < 0.6):
        post = _surface(rgb, rng)[:, :12]
        return Billboard(post, rng.uniform(0.07, 0.35), rng.uniform(0.8, 6), classes.OTHER)
    if not cutouts.get(name):
        return _panel(rgb, rng)
    return _from_cutout(KINDS[name], cutouts[name], px_per_m, rng)


def _from_cutout(
    kind: Kind, pictures: Sequence[np.ndarray], px_per_m: float, rng: Generator
) -> Billboard:
    height_m = rng.uniform(*kind.height_m)
    # A picture that must be much enlarged would teach that what is blurred is near.
    odds = np.minimum(1, np.array([len(one) for one in pictures]) / (height_m * px_per_m)) ** 3
    rgba = recoloured(pictures[rng.choice(len(pictures), p=odds / odds.sum())], rng)
    return Billboard(rgba, height_m * rgba.shape[1] / len(rgba), height_m, kind.label)


def recoloured(cutout: np.ndarray, rng: Generator) -> np.ndarray:
    """Returns a cut-out as a billboard's picture, perhaps mirrored and in other colours."""
    rgba = cutout[:, :: rng.choice([-1, 1])].astype(np.float32)
    if rng.random() < 0.4:
        rgba[..., :3] = rgba[..., rng.permutation(3)]
    rgba[..., :3] = 255 * (rgba[..., :3] / 255) ** np.exp(rng.uniform(-0.5, 0.25))
    rgba[..., 3] /= 255
    return rgba


def _surface(rgb: np.ndarray, rng: Generator) -> np.ndarray:
    """Draws an opaque texture: paint of any colour, often the sky's or the road's, and wear."""
    paint = rng.uniform(15, 260) + rng.random() ** 2 * rng.uniform(-130, 130, 3)
    if rng.random() < 0.3:
        paint = rgb[rng.choice([2, -3]), rng.integers(rgb.shape[1])] * rng.uniform(0.85, 1.15)
    width, height = TEXTURE_SIZE
    wear = smooth_noise(rng, (height, width), int(2 ** rng.uniform(1, 6))) - 0.5
    texture = paint * (1 + 0.5 * rng.random() ** 3 * wear)
    if rng.random() < 0.4:  # ribs, planks or warning stripes
        across, down = np.meshgrid(np.arange(width), np.arange(height))
        phase = [across, down, across + down][rng.integers(3)] / rng.uniform(6, 60) % 1
        texture[phase < rng.uniform(0.05, 0.5)] *= rng.uniform(0.4, 1.1) + rng.normal(0, 0.1, 3)
    texture += rng.normal(0, 8 * rng.random() ** 2, (height, width, 1))
    return np.dstack([texture.clip(0, 255), np.ones((height, width))]).astype(np.float32)


def _panel(rgb: np.ndarray, rng: Generator) -> Billboard:
    """Draws a barrier, a wall, or a trailer's side or tail."""
    rgba = _surface(rgb, rng)
    width_m = np.exp(rng.uniform(np.log(1.5), np.log(16)))
    yaw_rad = rng.uniform(-0.9, 0.9) * (rng.random() < 0.5)
    if rng.random() < 0.6:
        height_m = np.exp(rng.uniform(np.log(0.6), np.log(4)))
        return Billboard(rgba, width_m, height_m, classes.OTHER, yaw_rad)
    height_m = rng.uniform(2.4, 4.2)
    rows, columns = rgba.shape[:2]
    floor = int(rows * (1 - rng.uniform(0.6, 1.2) / height_m))
    rgba[floor:] = *[rng.uniform(5, 50)] * 3, rng.random() < 0.6  # a skirt, or a gap
    radii = int(0.5 * columns / width_m), int(0.5 * rows / height_m)
    for place in rng.uniform(0.08, 0.92, rng.integers(2, 5)):
        centre = int(place * columns), rows - radii[1]
        for share, grey in ((1, rng.uniform(8, 40)), (0.5, rng.uniform(30, 170))):
            axes = [int(share * radius) for radius in radii]
            cv2.ellipse(rgba, centre, axes, 0, 0, 360, (grey, grey, grey, 1), -1)
    return Billboard(rgba, width_m, height_m, classes.VEHICLE, yaw_rad)
