"""Exact results of a flat road with upright plates on it, which need no network."""

import math
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception import Camera
from uq_perception.calibration.report import CalibrationReport
from uq_perception.core import classes
from uq_perception.core.depth_field import DepthField, ErrorBudget
from uq_perception.core.faults import NO_FAULTS
from uq_perception.core.frame import Frame
from uq_perception.core.maps import Maps
from uq_perception.core.view import View
from uq_perception.depth.scale import ScaleEstimate
from uq_perception.geometry.camera import mount_of, pixel_rays
from uq_perception.geometry.images import image_size
from uq_perception.geometry.rectify import IDENTITY, Lens
from uq_perception.geometry.road import RoadPlane
from uq_perception.model.folder import ModelFolder
from uq_perception.model.prior import prior_of
from uq_perception.odometry.own_motion import OwnMotion, ground_axes
from uq_perception.pipeline.checks.road import Road
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.settings import StreamSettings

PRIOR = prior_of(ModelFolder().manifest)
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


def result_of(*plates, camera=LEVEL, sigma=0.05, error=1.0, **options):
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
    return exact_result(
        depth, camera, np.dstack([grey] * 3), numbers, anomaly, sigma=sigma, **options
    )


def exact_result(
    depth_m,
    camera,
    rgb,
    numbers,
    anomaly,
    *,
    sigma,
    shared=0.0,
    road=None,
    faults=NO_FAULTS,
    place=None,
    rotation=IDENTITY,
    prior=PRIOR,
    **settings,
):
    """A result with these maps. `shared` is the part of `sigma` that the whole frame has."""
    sky = np.isinf(depth_m)
    flat = np.ones(sky.shape, np.float32)
    maps = Maps(
        depth=depth_m.astype(np.float32),
        uncertainty=np.where(sky, np.nan, sigma * depth_m).astype(np.float32),
        sky=sky,
        anomaly=anomaly,
        classes=numbers,
        class_confidence=0.8 * flat,
    )
    error = ErrorBudget(flat * math.sqrt(sigma**2 - shared**2), 0 * flat, shared)
    mount = mount_of(camera)
    frame = Frame(rgb, Lens(camera, camera, rotation), mount, place=place)
    return Result(
        view=View(frame, rgb, camera),
        size=image_size(rgb),
        output=SimpleNamespace(novelty=0.0, anomaly_score=flat * anomaly, suspect_threshold=0.5),
        depth=DepthField(camera, np.log(maps.depth.clip(max=200)), error, ~sky, ~sky, ~sky),
        maps=maps,
        road=road or Road(mount.up, RoadPlane(mount.up, mount.height_m), seen=True),
        scale=ScaleEstimate(0.0, shared),
        own_motion=OwnMotion(ground_axes(mount.up)),
        calibration=CalibrationReport(),
        sized=None,
        tracks=(),
        faults=faults,
        prior=prior,
        settings=StreamSettings(**settings),
    )


def moving(result, time_s, speed_m_s, turn_rad_s=0.0):
    """The result at this time, from a camera that goes straight ahead at a speed, or at None."""
    frame = replace(result.view.frame, stamp_ns=round(time_s * 1e9))
    own = result.own_motion
    if speed_m_s is not None:
        own = OwnMotion(own.axes, np.array([0.0, speed_m_s]), 0.03 * abs(speed_m_s), turn_rad_s)
    return replace(result, view=replace(result.view, frame=frame), own_motion=own)


def box_of(plate, camera=LEVEL):
    """In a level camera."""
    sides_m = plate.left_m + plate.width_m / 2, plate.left_m - plate.width_m / 2
    left, right = (camera.cx - camera.fx * side / plate.ahead_m for side in sides_m)
    drops_m = camera.height_m - plate.height_m, camera.height_m
    top, bottom = (camera.cy + camera.fy * drop / plate.ahead_m for drop in drops_m)
    return left, top, right, bottom
