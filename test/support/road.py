"""Flat roads with boxes on them, painted so that the tiny model reads their exact depth."""

import numpy as np

from uq_perception import Camera
from uq_perception.geometry.camera import mount_of, pixel_rays

SIZE = (644, 196)  # one of the tiny model's input sizes, where this focal length is canonical
INTRINSICS = {"fx": 374.0, "fy": 374.0, "cx": 321.5, "cy": 97.5}
NEAREST_M, FARTHEST_M = 4.6, 22.0  # of canonical depth, that the colours reach


def camera(height_m=1.65, pitch_deg=0.0, roll_deg=0.0):
    return Camera(**INTRINSICS, height_m=height_m, pitch_deg=pitch_deg, roll_deg=roll_deg)


def road_depth_m(true_camera, size=SIZE, box=None):
    """+inf above the horizon. `box` is the range and height of a 2 m wide plate dead ahead."""
    rays = pixel_rays(true_camera, np.arange(size[0]), np.arange(size[1]))
    ahead, left, up = np.moveaxis(rays @ mount_of(true_camera).base_from_camera()[:3, :3].T, 2, 0)
    depth_m = np.where(up < 0, true_camera.height_m / np.maximum(-up, 1e-9), np.inf)
    if box:
        plate_m = box[0] / ahead
        hit = (np.abs(left * plate_m) < 1) & (true_camera.height_m + up * plate_m < box[1])
        depth_m = np.where(hit, np.minimum(plate_m, depth_m), depth_m)
    return depth_m


def painted(depth_m, believed_camera, error=1.0, seed=0):
    """The frame that the tiny model reads as `error` times this depth, when told this camera.

    What is too far for its colours is a wall. Green is noise, as it has no part in the depth.
    """
    drop_m = (believed_camera.height_m or 1.65) / np.cos(np.radians(believed_camera.pitch_deg or 0))
    canonical_m = error * depth_m * 1.65 / drop_m
    tint = np.log(canonical_m.clip(NEAREST_M, FARTHEST_M) / 10)
    rgb = np.array([110, 0, 110]) + 127.5 * tint[..., None] * [1, 0, -1]
    rgb[..., 1] = np.random.default_rng(seed).integers(40, 160, depth_m.shape[1])
    return rgb.round().astype(np.uint8)


def road_frame(true_camera, error=1.0, box=None, seed=0):
    return painted(road_depth_m(true_camera, box=box), true_camera, error, seed)
