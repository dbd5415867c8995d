"""Between a distorted image and a pinhole one."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from uq_perception.runtime.camera import Camera, scaled
from uq_perception.runtime.graph import Size

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
MAX_RAY_SLOPE = 1.5  # 56 degrees off axis; a wider pinhole view is mostly stretched corners


@dataclass(frozen=True, eq=False)
class Warp:
    """Where each pixel of an output grid reads its input."""

    x: np.ndarray  # float32 H x W
    y: np.ndarray
    unseen: np.ndarray  # bool H x W: there is nothing to read

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return cv2.remap(image, self.x, self.y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """For masks, and for maps whose infinities and NaNs must not spread."""
        plain = values.view(np.uint8) if values.dtype == bool else values
        warped = cv2.remap(plain, self.x, self.y, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        return warped.view(values.dtype)


def matrix(camera: Camera) -> np.ndarray:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])


def _warp(source_xy: np.ndarray, size: Size) -> Warp:
    source_xy = np.nan_to_num(source_xy, nan=-9).clip(-9, 2**14).astype(np.float32)
    inside = (source_xy >= -0.5) & (source_xy <= np.subtract(size, 0.5))
    return Warp(source_xy[..., 0].copy(), source_xy[..., 1].copy(), ~inside.all(axis=2))


@lru_cache(maxsize=4)
def rectification(
    raw: Camera, pinhole: Camera, size: Size, rotation: tuple[float, ...] = IDENTITY
) -> Warp:
    """From the raw image to the pinhole camera's, of the same size."""
    fisheye = raw.distortion and raw.distortion_model == "equidistant"
    make = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    distortion, turn = np.array(raw.distortion or (0.0,) * 4), np.reshape(rotation, (3, 3))
    x, y = make(matrix(raw), distortion, turn, matrix(pinhole), size, cv2.CV_32FC1)
    return _warp(np.dstack([x, y]), size)


def _rays(camera: Camera, size: Size) -> np.ndarray:
    """x/z and y/z of each pixel of a distorted image, H x W x 2; NaN where the lens has none."""
    # Undistortion iterates, so do it on a coarse grid that overhangs the frame, and interpolate.
    step_px = 4
    axes = [np.arange(-1, side // step_px + 2) * step_px + (step_px - 1) / 2 for side in size]
    pixels = np.dstack(np.meshgrid(*axes))
    lens = (matrix(camera), np.array(camera.distortion))
    still = np.zeros(3)
    if camera.distortion_model == "equidistant":
        rays = cv2.fisheye.undistortPoints(pixels.reshape(-1, 1, 2), *lens)
        again = cv2.fisheye.distortPoints(rays, *lens)
    else:
        rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2), *lens)
        for _ in range(10):  # OpenCV stops after five rounds, too few for a wide lens
            again = cv2.projectPoints(np.insert(rays, 2, 1, axis=2), still, still, *lens)[0]
            rays = rays + (pixels.reshape(-1, 1, 2) - again) / (camera.fx, camera.fy)
            rays = rays.clip(-10, 10)
    missed = np.abs(again.reshape(pixels.shape) - pixels).max(axis=2, keepdims=True) > 1
    coarse = np.where(missed, np.nan, rays.reshape(pixels.shape)).astype(np.float32)
    fine = cv2.resize(coarse, None, fx=step_px, fy=step_px)
    return fine[step_px : step_px + size[1], step_px : step_px + size[0]]


@lru_cache(maxsize=4)
def pinhole_view(camera: Camera, size: Size, output_size: Size) -> tuple[Camera, Warp]:
    """A pinhole camera of `size` that sees what a distorted one does, and the way back.

    The warp takes a map of `output_size` over the pinhole view to the distorted image's grid.
    """
    shrink = (output_size[0] / size[0], output_size[1] / size[1])
    rays = _rays(scaled(camera, *shrink), output_size)
    within = np.nan_to_num(rays).reshape(-1, 2).clip(-MAX_RAY_SLOPE, MAX_RAY_SLOPE)
    low, high = within.min(axis=0), within.max(axis=0)
    fx, fy = np.subtract(size, 1) / np.maximum(high - low, 1e-3)
    pinhole = replace(camera, fx=fx, fy=fy, cx=-low[0] * fx, cy=-low[1] * fy, distortion=())
    small = scaled(pinhole, *shrink)
    return pinhole, _warp(rays * (small.fx, small.fy) + (small.cx, small.cy), output_size)
