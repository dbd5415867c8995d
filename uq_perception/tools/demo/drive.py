"""The demo's drive: behind a car and past parked ones, until a calf stands in the road."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.geometry.camera import Size, mounted
from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.io.recording import Recording
from uq_perception.io.sample import Sample
from uq_perception.tools.demo.solids import Calf, Hedge, House, Sedan, Tree, noise
from uq_perception.tools.demo.street import CAMERA, FRAME_S, HEIGHT, WIDTH, Box, Street, holding

FRAMES = 60
LENGTH_M = 156
THREADS = 2
MOUNT = Mount(height_m=1.5, pitch_deg=1.5, roll_deg=0)  # which the node is not told
TOP_SPEED_M_S = 9.0
BRAKING_M_S2 = 0.7
WALLS = ((240, 228, 205), (190, 120, 95), (235, 235, 230))
PAINTS = ((150, 152, 158), (30, 45, 85), (215, 215, 212), (28, 28, 32), (120, 28, 26))


class _Weathered(Street):
    def _shade(self, x_m: np.ndarray, y_m: np.ndarray, z_m: np.ndarray) -> np.ndarray:
        """Gives the road grit, streaks of wear and the dappled shade of the trees."""
        points = np.array([x_m, y_m, z_m], np.float32)
        streaks = noise(points * np.array([1, 1, 0.04], np.float32)[:, None, None], 0.22)
        leaves = noise(points, 2.2) + 0.6 * noise(points, 0.35) + 0.15 * np.abs(x_m) - 0.75
        wear = 1.3 + 0.09 * streaks + 0.08 * noise(points, 0.04)
        return wear * (1 - 0.4 * (2 * leaves).clip(0, 1))


def leafy_street(traffic: Sequence[Box], size: Size = (WIDTH, HEIGHT)) -> Street:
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
        boxes += [holding(house, side * 15, z_m), holding(Hedge(), side * 8, z_m)]
    return _Weathered(traffic=boxes, built_up=False, size=size)


def _sample(street: Street, time_s: float) -> Sample:
    camera = mounted(CAMERA, MOUNT)
    speed_m_s = TOP_SPEED_M_S - BRAKING_M_S2 * time_s
    sample = street.sample(time_s, (TOP_SPEED_M_S + speed_m_s) / 2 * time_s, speed_m_s, camera)
    return replace(sample, camera=mounted(camera, UNKNOWN_MOUNT))


def _load(numbers: Sequence[int]) -> Iterator[tuple[int, Sample]]:
    street = leafy_street([holding(Sedan(PAINTS[0]), 0.5, 13, 9), holding(Calf(), -1.6, 46)])
    with ThreadPoolExecutor(THREADS) as threads:
        samples = threads.map(partial(_sample, street), [FRAME_S * n for n in numbers])
        yield from zip(numbers, samples, strict=True)


def open_demo_drive() -> Recording:
    return Recording("demo_drive", round(FRAME_S * NS_PER_S) * np.arange(FRAMES), _load)
