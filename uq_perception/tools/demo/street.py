"""A drive down a ray-cast street, with exact depth, for when no real data is at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import numpy as np

from uq_perception.geometry.camera import Camera, Size, mount_of, pixel_rays
from uq_perception.io.sample import Sample, Source
from uq_perception.tools.demo.solids import Solid

WIDTH, HEIGHT = 828, 250
CAMERA = Camera(480, 480, 413.5, 115, height_m=1.65, pitch_deg=0, roll_deg=0)
SPEED_M_S = 9.0
FRAME_S = 0.1
SEEN_M = 110
MAX_SIDE_PX = 10**5
SHADOW_M = 0.4 / 3  # beyond a solid's box
# The street's x is right, y is down from the road, and z is along it. A body's are REP 103's.
STREET_FROM_BODY = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


@dataclass(frozen=True)
class Box:
    """A cuboid in the street: centred on `x_m`, from `z_m` on, and `lift_m` above the road."""

    x_m: float
    z_m: float
    size_m: tuple[float, float, float]
    lift_m: float
    rgb: Sequence[float]
    has_windows: bool = False
    speed_m_s: float = 0.0  # along the street
    solid: Solid | None = None  # is drawn inside the box, in its place

    def corners_m(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        width_m, height_m, _ = self.size_m
        z_m = self.z_m + self.speed_m_s * time_s
        low = np.array([self.x_m - width_m / 2, -self.lift_m - height_m, z_m])
        return low, low + self.size_m


def holding(solid: Solid, x_m: float, z_m: float, speed_m_s: float = 0.0) -> Box:
    return Box(x_m, z_m, solid.size_m, 0, (0, 0, 0), speed_m_s=speed_m_s, solid=solid)


def car(x_m: float, z_m: float, paint: Sequence[float], speed_m_s: float = 0.0) -> list[Box]:
    part = partial(Box, x_m, speed_m_s=speed_m_s)
    return [
        part(z_m, (1.8, 0.65, 4.2), 0.25, paint),
        part(z_m + 0.7, (1.55, 0.5, 2.3), 0.9, (35, 45, 55)),
        part(z_m + 0.7, (1.55, 0.06, 2.3), 1.4, paint),
        part(z_m + 0.3, (1.7, 0.25, 3.5), 0, (15, 15, 15)),
    ]


class Street:
    """A road with `traffic` and, if `built_up`, houses and cars. `blotches` give more to track."""

    def __init__(
        self,
        seed: int = 0,
        length_m: int = SEEN_M,
        traffic: Sequence[Box] = (),
        *,
        blotches: bool = False,
        built_up: bool = True,
        size: Size = (WIDTH, HEIGHT),
    ) -> None:
        rng = np.random.default_rng(seed)
        self._name = f"street_{seed}"
        self._blotches = blotches
        self._size = size
        self._boxes = list(traffic)
        for side in (-1, 1) if built_up else ():
            for z_m in range(0, length_m, 12):
                wall = rng.uniform(140, 215) * np.array([1, *rng.uniform((0.8, 0.65), (1, 0.9))])
                x_m = side * rng.uniform(13, 15)
                size_m = (10, rng.uniform(6, 11), 11)
                self._boxes.append(Box(x_m, z_m, size_m, 0, wall.tolist(), has_windows=True))
            for z_m in range(13 + 4 * side, length_m - SEEN_M // 2, 13):
                self._boxes += car(side * 3.6, z_m, rng.uniform(30, 200, 3).tolist())
        self._grain = 1 + cv2.blur(rng.normal(0, 0.12, (256, 256)), (3, 3))

    def sample(
        self, time_s: float, along_m: float, speed_m_s: float | None = None, camera: Camera = CAMERA
    ) -> Sample:
        """Returns what a mounted camera sees at this time and place."""
        mount = mount_of(camera)
        rotation = STREET_FROM_BODY @ mount.base_from_camera()[:3, :3]
        eye = np.array([0, -(mount.height_m or 0), along_m])
        rgb, depth_m = self._render(camera, time_s, rotation.astype(np.float32), eye)
        return Sample(
            f"street_{round(time_s / FRAME_S):03d}",
            rgb,
            camera,
            drive=self._name,
            stamp_ns=round((1 + time_s) * 1e9),
            depth_m=np.nan_to_num(depth_m, posinf=0),
            truth="rendered",
            sky=np.isinf(depth_m).astype(np.uint8),
            speed_m_s=speed_m_s,
            pose=np.column_stack([rotation, eye]),
        )

    def _render(
        self, camera: Camera, time_s: float, rotation: np.ndarray, eye: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        width, height = self._size
        rays = pixel_rays(camera, np.arange(width), np.arange(height) + 0.01) @ rotation.T
        rays = np.where(rays == 0, np.float32(1e-9), rays).transpose(2, 0, 1).copy()
        depth_m = np.where(rays[1] > 0.005, -float(eye[1]) / rays[1], np.inf)
        x, y, z = eye[:, None, None] + rays * np.minimum(depth_m, 1e3)
        painted = ((np.abs(x + 0.9) < 0.07) & (z % 6 < 3)) | (np.abs(np.abs(x) - 4.8) < 0.1)
        grey = np.select([painted, np.abs(x) > 4.8], [225.0, 150.0], 100.0) * self._shade(x, y, z)
        for box in self._boxes:
            if not (box.solid and box.solid.shadow):
                continue
            low, high = box.corners_m(time_s)
            near = _extent(camera, rotation, low - eye - SHADOW_M, high - eye + SHADOW_M)
            gaps_m = low[0] - x[near], x[near] - high[0], low[2] - z[near], z[near] - high[2]
            grey[near] *= 1 - box.solid.shadow * (3 * (SHADOW_M - np.max(gaps_m, 0))).clip(0, 1)
        colour = np.dstack([grey] * 3)
        for box in self._boxes:
            low, high = (corner - eye for corner in box.corners_m(time_s))
            if high[2] > 0 and low[2] < SEEN_M:
                rows, columns = _extent(camera, rotation, low, high)
                part = rays[:, rows, columns], depth_m[rows, columns], colour[rows, columns]
                self._draw(box, low, high, eye - (0, 0, box.speed_m_s * time_s), *part)
        sky = np.isinf(depth_m)
        colour[sky] = np.array([205, 222, 245]) + rays[1][sky, None] * [330, 200, 20]
        return cv2.blur(colour.clip(0, 255).astype(np.uint8), (2, 2)), depth_m

    def _draw(
        self, box: Box, low: np.ndarray, high: np.ndarray, eye: np.ndarray, *maps: np.ndarray
    ) -> None:
        """Draws a box by the slab method. Corners are from the camera; `eye` sets textures."""
        rays, depth_m, colour = maps
        ends = [corner.astype(np.float32)[:, None, None] / rays for corner in (low, high)]
        entries = np.minimum(*ends)
        enter = entries.max(axis=0)
        hit = (enter > 0) & (enter < np.maximum(*ends).min(axis=0)) & (enter < depth_m)
        if box.solid:
            y_up = np.array([1, -1, 1], np.float32)
            foot = np.array([(low[0] + high[0]) / 2, high[1], (low[2] + high[2]) / 2])
            entering = np.array([axis[hit] for axis in rays]) * y_up[:, None]
            met, reach_m, rgb = box.solid.trace(-foot * y_up, entering, enter[hit])
            hit[hit] = met
            nearer = reach_m < depth_m[hit]
            hit[hit] = nearer
            colour[hit] = rgb[nearer]
            depth_m[hit] = reach_m[nearer]
            return
        x, y, z = eye[:, None] + rays[:, hit] * enter[hit]
        window = box.has_windows & ((x + z) % 2.6 < 1.1) & (-y % 3 > 1.1) & (-y % 3 < 2.5)
        face = entries[:, hit].argmax(axis=0)
        light = np.array([0.75, 1.1, 0.95])[face] * self._shade(x, y, z)
        colour[hit] = np.where(window[:, None], (50, 62, 75), box.rgb) * light[:, None]
        depth_m[hit] = enter[hit]

    def _shade(self, x_m: np.ndarray, y_m: np.ndarray, z_m: np.ndarray) -> np.ndarray:
        """Returns the brightness of the surfaces at these places."""

        def grain(across: np.ndarray, along: np.ndarray) -> np.ndarray:
            return np.asarray(self._grain[across.astype(int) % 256, along.astype(int) % 256])

        fine = grain(12 * (x_m + y_m), 12 * z_m)
        return fine * grain(2.5 * (x_m + y_m), 2.5 * (z_m - y_m)) if self._blotches else fine


def _extent(
    camera: Camera, rotation: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[slice, slice]:
    """Returns the rows and columns in which a box may show."""
    corners = np.array(list(product(*zip(low, high, strict=True)))) @ rotation
    xy_px = corners[:, :2] / corners[:, 2:].clip(min=0.01) * (camera.fx, camera.fy)
    xy_px = (xy_px + np.array([camera.cx, camera.cy])).clip(0, MAX_SIDE_PX).astype(int)
    columns, rows = map(slice, xy_px.min(axis=0), xy_px.max(axis=0) + 1)
    return rows, columns


def open_street(frames: int = 10, seed: int = 0) -> Source:
    street = Street(seed)
    times_s = [FRAME_S * number for number in range(frames)]
    return Source("street", frames, lambda: (street.sample(t, t * SPEED_M_S) for t in times_s))
