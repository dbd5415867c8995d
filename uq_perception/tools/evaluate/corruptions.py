"""KITTI-C's eighteen corruptions at five severities. Fifteen are ImageNet-C's, from its library."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from uq_perception.errors import PerceptionError

Condition = tuple[str, int]  # name, severity from 1 to 5

IMAGENET_C = (
    "brightness",
    "contrast",
    "defocus_blur",
    "elastic_transform",
    "fog",
    "frost",
    "gaussian_noise",
    "glass_blur",
    "impulse_noise",
    "jpeg_compression",
    "motion_blur",
    "pixelate",
    "shot_noise",
    "snow",
    "zoom_blur",
)
TAKES_SEED = {"glass_blur", "impulse_noise"}
MIN_SIDE_PX = 32


def _dark(image: np.ndarray, severity: int, rng: Generator) -> np.ndarray:
    """The curve is KITTI-C's; the noise levels are our own choice."""
    stretched = (image - image.min()) / max(np.ptp(image), 1e-6)
    light = (0.7 - 0.1 * severity) * stretched**2
    photons = 600 / severity
    return rng.poisson(light * photons) / photons + rng.normal(0, 0.006 * severity, image.shape)


def _colour_quantisation(image: np.ndarray, severity: int, _: Generator) -> np.ndarray:
    step = 2 ** (2 + severity)
    return np.round(image * 255) // step * step / 255


def _iso_noise(image: np.ndarray, severity: int, rng: Generator) -> np.ndarray:
    sigma = 0.7 * (0.08, 0.12, 0.18, 0.26, 0.38)[severity - 1]
    return rng.poisson(image * 25) / 25 + rng.normal(0, sigma, image.shape)


OWN = {"dark": _dark, "color_quant": _colour_quantisation, "iso_noise": _iso_noise}
NAMES = (*IMAGENET_C, *OWN)


def named(names: Sequence[str]) -> list[str]:
    """Returns the corruptions that a user's words stand for."""
    if unknown := [name for name in names if name not in (*NAMES, "all")]:
        raise PerceptionError(f"unknown corruption {unknown[0]!r}; use all, or {', '.join(NAMES)}")
    return list(dict.fromkeys(NAMES if "all" in names else names))


def conditions(names: Sequence[str], severities: Sequence[int]) -> list[Condition]:
    return [(name, severity) for name in named(names) for severity in dict.fromkeys(severities)]


def corrupt(rgb: np.ndarray, condition: Condition, seed: int) -> np.ndarray:
    """Corrupts a uint8 H x W x 3 frame. Kernels are in pixels, so a larger frame suffers less."""
    name, severity = condition
    if name in OWN:
        image = OWN[name](rgb / 255, severity, np.random.default_rng(seed))
        return (image.clip(0, 1) * 255).round().astype(np.uint8)
    import imagecorruptions  # slow to import

    if min(rgb.shape[:2]) < MIN_SIDE_PX:
        raise PerceptionError(f"{name} needs frames of at least {MIN_SIDE_PX} pixels a side")
    np.random.seed(seed)  # noqa: NPY002  (the library draws from the global generator)
    options = {"seed": seed} if name in TAKES_SEED else {}
    return np.asarray(imagecorruptions.corrupt(rgb, severity, name, **options))
