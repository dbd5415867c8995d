"""The demo's drive: the car ahead swerves round a calf, and then a leaf covers the lens."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.geometry.camera import Size, mounted
from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.io.recording import Recording
from uq_perception.io.sample import Sample
from uq_perception.tools.demo.solids import Calf, Hedge, House, Sedan, Tree, noise
from uq_perception.tools.demo.street import CAMERA, FRAME_S, HEIGHT, WIDTH, Box, Street, holding

FRAMES = 52
COVERED_S = 4.2
LENGTH_M = 156
THREADS = 2
MOUNT = Mount(height_m=1.5, pitch_deg=1.5, roll_deg=0)  # which the node is not told
TOP_SPEED_M_S = 9.0
BRAKING_M_S2 = 0.7
WALLS = ((240, 228, 205), (190, 120, 95), (235, 235, 230))
PAINTS = ((150, 152, 158), (30, 45, 85), (215, 215, 212), (28, 28, 32), (120, 28, 26))
CALF = holding(Calf(), 0.4, 39)
CAR_AHEAD = holding(Sedan(PAINTS[0]), 0.4, 10, TOP_SPEED_M_S)
SWERVE_S = (1.2, 2.6)  # when it begins and ends
SWERVE_M = -2.0
LEAF_RGB = (38, 30, 14)


class _Weathered(Street):
    def _shade(self, x_m: np.ndarray, y_m: np.ndarray, z_m: np.ndarray) -> np.ndarray:
        """Gives the road grit, streaks of wear and the dappled shade of the trees."""
        points = np.array([x_m, y_m, z_m], np.float32)
        streaks = noise(points * np.array([1, 1, 0.04], np.float32)[:, None, None], 0.22)
        leaves = noise(points, 2.2) + 0.6 * noise(points, 0.35) + 0.15 * np.abs(x_m) - 0.75
        wear = 1.3 + 0.09 * streaks + 0.08 * noise(points, 0.04)
        return wear * (1 - 0.4 * (2 * leaves).clip(0, 1))


def leafy_street(
    traffic: Sequence[Box], size: Size = (WIDTH, HEIGHT), *, hedges: bool = True
) -> Street:
    """Returns a street of houses, trees and parked cars, with this traffic on it."""
    boxes = [
        *traffic,
        *(holding(Sedan(PAINTS[n % 5]), 3.7, z_m) for n, z_m in enumerate((14, 25, 31, 47, 66), 1)),
        *(holding(Sedan(PAINTS[n]), -3.8, z_m) for n, z_m in enumerate((19, 33, 72), 2)),
        *(holding(Tree(z_m), (-6.4, 6.4)[z_m % 2], z_m) for z_m in range(8, LENGTH_M, 7)),
    ]
    for number, z_m in enumerate(range(0, LENGTH_M, 6)):
        side = (-1, 1)[number % 2]
        house = House(WALLS[number % 3], (10, 6.4 + number % 3 * 2.9, 11))
        boxes.append(holding(house, side * 15, z_m))
        if hedges:
            boxes.append(holding(Hedge(), side * 8, z_m))
    return _Weathered(traffic=boxes, built_up=False, size=size)


def speed_m_s(time_s: float) -> float:
    return TOP_SPEED_M_S - BRAKING_M_S2 * time_s


def driven_m(time_s: float) -> float:
    return (TOP_SPEED_M_S + speed_m_s(time_s)) / 2 * time_s


def _traffic(time_s: float) -> list[Box]:
    turn_rad = np.interp(time_s, SWERVE_S, (0, np.pi))
    x_m = CAR_AHEAD.x_m + SWERVE_M * (1 - np.cos(turn_rad)) / 2
    return [replace(CAR_AHEAD, x_m=float(x_m)), CALF]


def _sample(number: int) -> Sample:
    """Returns a frame with its speed, and with neither its mount nor its truth."""
    time_s = FRAME_S * number
    street = leafy_street(_traffic(time_s), hedges=False)
    sample = street.sample(time_s, driven_m(time_s), speed_m_s(time_s), mounted(CAMERA, MOUNT))
    rgb = _covered(sample.rgb, number) if number >= round(COVERED_S / FRAME_S) else sample.rgb
    return replace(sample, rgb=rgb, camera=mounted(CAMERA, UNKNOWN_MOUNT), depth_m=None, sky=None)


def _covered(rgb: np.ndarray, seed: int) -> np.ndarray:
    """Returns the picture through a wet leaf on the lens: a dim glow, and the sensor's noise."""
    glow = cv2.resize(cv2.resize(rgb, (4, 2), interpolation=cv2.INTER_AREA), rgb.shape[1::-1])
    grain = np.random.default_rng(seed).normal(0, 1, (*rgb.shape[:2], 1))
    return np.asarray(0.04 * glow + LEAF_RGB + grain).astype(np.uint8)


def _load(numbers: Sequence[int]) -> Iterator[tuple[int, Sample]]:
    with ThreadPoolExecutor(THREADS) as threads:
        yield from zip(numbers, threads.map(_sample, numbers), strict=True)


def open_demo_drive() -> Recording:
    return Recording("demo_drive", round(FRAME_S * NS_PER_S) * np.arange(FRAMES), _load)
