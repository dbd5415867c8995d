"""A short drive down a ray-cast street, with exact depth, for when no real data is at hand."""

import cv2
import numpy as np

from uq_perception.data.sample import Sample, Source
from uq_perception.geometry.camera import Camera

WIDTH, HEIGHT, CAMERA_HEIGHT_M = 828, 250, 1.65
CAMERA = Camera(480, 480, 413.5, 115, height_m=CAMERA_HEIGHT_M, pitch_deg=0, roll_deg=0)
STEP_M, FRAME_NS = 0.9, 10**8

Box = tuple[np.ndarray, np.ndarray, np.ndarray, bool]  # two corners, colour, has windows


def _boxes(rng: np.random.Generator) -> list[Box]:
    """Houses and parked cars. x is right, y is down from the road, and z is along the street."""
    boxes = []

    def add(
        x: float, z: float, size: tuple[float, ...], lift: float, rgb: object, glass: bool
    ) -> None:
        low = np.array([x - size[0] / 2, -lift - size[1], z])
        boxes.append((low, low + size, np.array(rgb, float), glass))

    for side in (-1, 1):
        for z in range(0, 110, 12):
            wall = rng.uniform(140, 215) * np.array(
                [1, rng.uniform(0.8, 1), rng.uniform(0.65, 0.9)]
            )
            add(side * rng.uniform(13, 15), z, (10, rng.uniform(6, 11), 11), 0, wall, True)
        for z in range(13 + 4 * side, 55, 13):
            paint, x = rng.uniform(30, 200, 3), side * 3.6
            add(x, z, (1.8, 0.65, 4.2), 0.25, paint, False)
            add(x, z + 0.7, (1.55, 0.5, 2.3), 0.9, (35, 45, 55), False)
            add(x, z + 0.7, (1.55, 0.06, 2.3), 1.4, paint, False)
            add(x, z + 0.3, (1.7, 0.25, 3.5), 0, (15, 15, 15), False)
    return boxes


def _render(boxes: list[Box], grain: np.ndarray, along_m: float) -> tuple[np.ndarray, np.ndarray]:
    u, v = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT) + 0.01)
    rays = np.stack([(u - CAMERA.cx) / CAMERA.fx, (v - CAMERA.cy) / CAMERA.fy, np.ones(u.shape)])
    rays, eye = rays.astype(np.float32), np.array([0, -CAMERA_HEIGHT_M, along_m])
    depth_m = np.where(rays[1] > 0.005, CAMERA_HEIGHT_M / rays[1], np.inf)
    x, _, z = eye[:, None, None] + rays * np.minimum(depth_m, 1e3)
    painted = ((np.abs(x + 0.9) < 0.07) & (z % 6 < 3)) | (np.abs(np.abs(x) - 4.8) < 0.1)
    colour = np.dstack([np.select([painted, np.abs(x) > 4.8], [225.0, 150.0], 100.0)] * 3)
    for low, high, rgb, has_windows in boxes:
        ends = [(corner - eye).astype(np.float32)[:, None, None] / rays for corner in (low, high)]
        entries = np.minimum(*ends)
        enter = entries.max(axis=0)
        hit = (enter > 0) & (enter < np.maximum(*ends).min(axis=0)) & (enter < depth_m)
        x, y, z = eye[:, None] + rays[:, hit] * enter[hit]
        window = has_windows & ((x + z) % 2.6 < 1.1) & (-y % 3 > 1.1) & (-y % 3 < 2.5)
        light = np.array([0.75, 1.1, 0.95])[entries[:, hit].argmax(axis=0), None]
        colour[hit], depth_m[hit] = np.where(window[:, None], (50, 62, 75), rgb) * light, enter[hit]
    x, y, z = eye[:, None, None] + rays * np.minimum(depth_m, 1e3)
    colour *= grain[(12 * (x + y)).astype(int) % 256, (12 * z).astype(int) % 256, None]
    sky = np.isinf(depth_m)
    colour[sky] = np.array([205, 222, 245]) + rays[1][sky, None] * [330, 200, 20]
    return cv2.blur(colour.clip(0, 255).astype(np.uint8), (2, 2)), depth_m.astype(np.float32)


def open_street(frames: int = 10, seed: int = 0) -> Source:
    rng = np.random.default_rng(seed)
    boxes, grain = _boxes(rng), 1 + cv2.blur(rng.normal(0, 0.12, (256, 256)), (3, 3))

    def sample(number: int) -> Sample:
        rgb, depth_m = _render(boxes, grain, number * STEP_M)
        return Sample(
            f"street_{number:03d}",
            rgb,
            CAMERA,
            drive=f"street_{seed}",
            stamp_ns=10**9 + number * FRAME_NS,
            depth_m=np.nan_to_num(depth_m, posinf=0),
            truth="rendered",
            sky=np.isinf(depth_m).astype(np.uint8),
        )

    return Source("street", frames, lambda: map(sample, range(frames)))
