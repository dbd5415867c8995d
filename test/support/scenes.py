"""Exact results of a flat road with upright plates on it, which need no network."""

from typing import NamedTuple

import cv2
import numpy as np

from uq_perception import Camera, Prediction
from uq_perception.core import classes
from uq_perception.core.view import View
from uq_perception.geometry.camera import mount_of, pixel_rays
from uq_perception.geometry.rectify import Lens
from uq_perception.geometry.road import RoadPlane
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.result import Result

CALIBRATION = ModelFolder().manifest.calibration
SIZE = (640, 240)
LEVEL = Camera(400, 400, 319.5, 99.5, height_m=1.5, pitch_deg=0, roll_deg=0)
PAINT = cv2.resize(
    np.random.default_rng(0).integers(256, size=(12, 12), dtype=np.uint8),
    (240, 240),
    interpolation=cv2.INTER_CUBIC,
)


class Plate(NamedTuple):
    ahead_m: float
    left_m: float = 0.0
    width_m: float = 1.8
    height_m: float = 1.4
    kind: int = classes.VEHICLE
    anomalous: bool = False


def result_of(*plates, camera=LEVEL, sigma=0.05, error=1.0, faults=(), **fields):
    """Plates are listed far to near, and read as `error` times their range. A wall is at 70 m."""
    rays = pixel_rays(camera, np.arange(SIZE[0]), np.arange(SIZE[1]))
    ahead, left, up = np.moveaxis(rays @ mount_of(camera).base_from_camera()[:3, :3].T, 2, 0)
    depth = np.minimum(camera.height_m / np.maximum(-up, 1e-9), 70 / ahead)
    numbers = np.where(depth < 70 / ahead, classes.ROAD, classes.OTHER).astype(np.uint8)
    sky = up * depth > 10
    depth[sky], numbers[sky] = np.inf, classes.SKY
    anomaly, grey = np.zeros(sky.shape, bool), np.full(sky.shape, 90, np.uint8)
    for plate in plates:
        plate_m = plate.ahead_m / ahead
        x = (left * plate_m - plate.left_m) / plate.width_m + 0.5
        y = (camera.height_m + up * plate_m) / plate.height_m
        hit = (x > 0) & (x < 1) & (y > 0) & (y < 1)
        depth[hit], numbers[hit], anomaly[hit] = error * plate_m[hit], plate.kind, plate.anomalous
        grey[hit] = cv2.remap(PAINT, *(239 * one.astype("f4") for one in (x, y)), cv2.INTER_LINEAR)[
            hit
        ]
    depth = depth.astype(np.float32)
    sigma_m, sky = np.where(np.isinf(depth), np.nan, sigma * depth), np.isinf(depth)
    sure = np.full(sky.shape, 0.8, np.float32)
    up = mount_of(camera).up
    return Result(
        view=View(np.dstack([grey] * 3), camera, Lens(camera, camera), None),
        size=SIZE,
        prediction=Prediction(
            depth,
            sigma_m,
            None,
            None,
            sky,
            anomaly,
            0,
            False,
            CALIBRATION,
            dict(faults),
            numbers,
            sure,
        ),
        road=RoadPlane(up, camera.height_m),
        up=up,
        depth_scale=1.0,
        shared_sigma=0.0,
        calibrated=True,
        confidence=0.9,
        calibration=CALIBRATION,
        **fields,
    )


def box_of(plate, camera=LEVEL):
    """In a level camera."""
    sides_m = plate.left_m + plate.width_m / 2, plate.left_m - plate.width_m / 2
    left, right = (camera.cx - camera.fx * side / plate.ahead_m for side in sides_m)
    drops_m = camera.height_m - plate.height_m, camera.height_m
    top, bottom = (camera.cy + camera.fy * drop / plate.ahead_m for drop in drops_m)
    return left, top, right, bottom
