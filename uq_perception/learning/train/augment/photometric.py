"""Photometric augmentation: light, weather, optics and dirt. Images are float32 from 0 to 1."""

import cv2
import numpy as np
from numpy.random import Generator

SOIL_TINTS = np.array([[1.25, 0.98, 0.68], [1.1, 1.0, 0.85], [1, 1, 1], [0.9, 1.1, 0.65]])


def smooth_noise(rng: Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """Draws an H x W x 1 field of roughly 0-1 with about `cells` bumps a side."""
    coarse = rng.random((cells, cells), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)[..., None]


def _colour(image: np.ndarray, rng: Generator) -> np.ndarray:
    grey = image.mean(axis=2, keepdims=True)
    saturation = 0.0 if rng.random() < 0.08 else rng.uniform(0.4, 1.4)
    gains = rng.uniform(0.75, 1.2) * rng.uniform(0.9, 1.1, 3 if saturation else 1)
    return ((grey + saturation * (image - grey)) * gains).clip(0, 1) ** rng.uniform(0.65, 1.4)


def _mist(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Patchy, tinted, and thinner towards the bottom of the frame, where the scene is near."""
    rows = np.linspace(1, rng.uniform(0.4, 1), image.shape[0])[:, None, None]
    density = rng.uniform(0.4, 1.8) * rows * (0.7 + 0.6 * smooth_noise(rng, image.shape, 4))
    light = rng.uniform(0.5, 0.95) * rng.uniform(0.95, 1.05, 3)
    return light + (image - light) * np.exp(-density)


def _underexposure(image: np.ndarray, rng: Generator) -> np.ndarray:
    photons = rng.uniform(100, 1200)
    light = rng.uniform(0.15, 0.6) * image ** rng.uniform(1, 2.4) + rng.uniform(0, 0.02)
    return _sensor_noise(rng.poisson(light * photons) / photons, rng, most=0.025)


def _sensor_noise(image: np.ndarray, rng: Generator, most: float = 0.12) -> np.ndarray:
    return image + rng.normal(0, rng.uniform(0.1, 1) * most, image.shape)


def _lens_blur(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Defocus (a disc) or shake (a line)."""
    kernel = np.zeros((21, 21), np.float32)
    if rng.random() < 0.7:
        cv2.circle(kernel, (10, 10), int(rng.integers(1, 8)), (1.0,), -1)
    else:
        dx, dy = (int(step) for step in rng.integers(-10, 11, 2))
        cv2.line(kernel, (10 - dx, 10 - dy), (10 + dx, 10 + dy), (1.0,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def _low_resolution(image: np.ndarray, rng: Generator) -> np.ndarray:
    factor = 1 / rng.uniform(1.5, 6)
    small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (image.shape[1], image.shape[0]))


def _compression(image: np.ndarray, rng: Generator) -> np.ndarray:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(8, 40))]
    decoded = cv2.imdecode(cv2.imencode(".jpg", _to_bytes(image), quality)[1], cv2.IMREAD_COLOR)
    return np.asarray(decoded) / 255


def _raindrops(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Each drop on the glass is a blurred lens, which shows its surroundings upside down."""
    height, width = image.shape[:2]
    bend = np.zeros((height, width, 2), np.float32)
    place = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    wet = np.zeros((height, width), np.float32)
    for _ in range(rng.integers(8, 70)):
        centre = (rng.random(2) * (width, height)).astype(int).tolist()
        axes = (np.exp(rng.uniform(0.7, 2.8)) * rng.uniform(0.8, 1.3, 2)).astype(int).tolist()
        cv2.ellipse(bend, centre, axes, 0, 0, 360, centre, -1)
        cv2.ellipse(wet, centre, axes, 0, 0, 360, (1.0,), -1)
    looks_at = np.where(wet[..., None] > 0, 3 * bend - 2 * place, place)
    drops = cv2.remap(image, looks_at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    opacity = rng.uniform(0.6, 1) * cv2.blur(wet, (5, 5))[..., None]
    return image + opacity * (cv2.blur(drops, (7, 7)) + rng.uniform(0, 0.1) - image)


def wet_lens(rgb: np.ndarray, rng: Generator) -> np.ndarray:
    """Smears a uint8 frame as a film of water does: unevenly, and with patches of glare."""
    image: np.ndarray = 255 * (rgb.astype(np.float32) / 255) ** rng.uniform(1, 2)  # rain is dark
    height, width = rgb.shape[:2]
    place = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    bend = np.dstack([smooth_noise(rng, rgb.shape, 12) - 0.5 for _ in range(2)])
    looks_at = (place + rng.uniform(0, 10) * bend).astype(np.float32)
    image = cv2.remap(image, looks_at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    films = (rng.uniform(1, 4), 0.9), (rng.uniform(4, 12), rng.uniform(0.2, 0.8))
    for sigma_px, wet_share in films:
        field = smooth_noise(rng, rgb.shape, int(rng.integers(3, 9)))
        opacity = (4 * (field - np.quantile(field[::4, ::4], 1 - wet_share)) + 0.5).clip(0, 1)
        image = image + opacity * (cv2.GaussianBlur(image, (0, 0), sigma_px) - image)
    grey = image.mean(axis=2, keepdims=True)
    image = grey + rng.uniform(0.2, 1) * (image - grey)
    glare = (3 * (smooth_noise(rng, rgb.shape, int(rng.integers(5, 14))) - 0.7)).clip(0, 1)
    veil = rng.uniform(0, 0.3) + rng.uniform(0, 0.5) * glare
    return _to_bytes((image + veil * (rng.uniform(120, 250) - image)) / 255)


def _to_bytes(image: np.ndarray) -> np.ndarray:
    return (image.clip(0, 1) * 255).round().astype(np.uint8)


DEGRADATIONS = (
    *(_mist, _underexposure, _lens_blur, _raindrops),
    *(_low_resolution, _sensor_noise, _compression),
)
SHARES = (0.18, 0.27, 0.22, 0.13, 0.1, 0.06, 0.04)


def relight(rgb: np.ndarray, rng: Generator, *, degrade: bool) -> np.ndarray:
    """Gives a uint8 H x W x 3 frame other colours and, if asked, one random degradation."""
    image = _colour(rgb.astype(np.float32) / 255, rng).astype(np.float32)
    if degrade:
        image = DEGRADATIONS[rng.choice(len(DEGRADATIONS), p=SHARES)](image, rng)
    return _to_bytes(image)


def soil_lens(rgb: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a uint8 H x W x 3 frame soiled, and a bool H x W map of what no longer shows."""
    height, width = rgb.shape[:2]
    across, down = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    lean = rng.normal(0, 0.35, 2)  # splashes come from one side
    thickness = (lean[0] * across + lean[1] * down)[..., None] + sum(
        weight * smooth_noise(rng, rgb.shape, int(rng.integers(cells, 2 * cells)))
        for weight, cells in ((1, 3), (0.4 * rng.random(), 10))
    )
    edge = np.quantile(thickness[::4, ::4], 1 - rng.uniform(0.06, 0.7))
    opacity = ((thickness - edge) / rng.uniform(0.03, 0.3) + 0.5).clip(0, rng.uniform(0.88, 1))
    colour = SOIL_TINTS[rng.integers(len(SOIL_TINTS))] * np.exp(
        rng.uniform(np.log(25), np.log(200))
    )
    mud = colour * (1 + rng.uniform(0.05, 0.6) * (smooth_noise(rng, rgb.shape, 14) - 0.5))
    haze = (3 * opacity).clip(max=1)
    behind = rgb + haze * (cv2.blur(rgb, (11, 11)).astype(float) - rgb)
    soiled = behind + opacity * (mud - behind) + rng.normal(0, rng.uniform(0, 3), opacity.shape)
    return soiled.clip(0, 255).astype(np.uint8), opacity[..., 0] > 0.6
