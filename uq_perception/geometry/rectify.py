"""The one rectifier: it warps between any two cameras that share their centre."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size, matrix, resized

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
MAX_RAY_SLOPE = 1.5  # 56 degrees off axis; a wider pinhole view is mostly stretched corners


@dataclass(frozen=True)
class Lens:
    """The camera that took an image, and the pinhole camera that the image is rectified to."""

    source: Camera
    pinhole: Camera
    rotation: tuple[float, ...] = IDENTITY  # camera_info's R: the pinhole's axes from the source's
    cropped: bool = False  # by a region of interest, so that the principal point is off centre
    covering: bool = False  # the maps go back to the source's grid, where every pixel was seen

    def __post_init__(self) -> None:
        if self.rotation == IDENTITY:
            return
        rotation = self.rotation_matrix
        orthonormal = np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01)
        if not (orthonormal and np.linalg.det(rotation) > 0):
            raise PerceptionError(f"the rectification matrix R is no rotation: {self.rotation}")

    @property
    def rotation_matrix(self) -> np.ndarray:
        """R as a 3 x 3 matrix."""
        return np.reshape(self.rotation, (3, 3))

    @property
    def needs_rectifying(self) -> bool:
        return self.source != self.pinhole or self.rotation != IDENTITY


@dataclass(frozen=True, eq=False)
class Warp:
    """Says where each pixel of an output grid reads its input."""

    x: np.ndarray  # float32 H x W
    y: np.ndarray
    unseen: np.ndarray  # bool H x W: there is nothing to read

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return cv2.remap(image, self.x, self.y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Warps a mask, or a map whose infinities and NaNs must not spread."""
        plain = values.view(np.uint8) if values.dtype == bool else values
        warped = cv2.remap(plain, self.x, self.y, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        return warped.view(values.dtype)


def _warp(source_xy: np.ndarray, size: Size) -> Warp:
    source_xy = np.nan_to_num(source_xy, nan=-9).clip(-9, 2**14).astype(np.float32)
    inside = (source_xy >= -0.5) & (source_xy <= np.subtract(size, 0.5))
    return Warp(source_xy[..., 0].copy(), source_xy[..., 1].copy(), ~inside.all(axis=2))


@lru_cache(maxsize=16)
def rectification(lens: Lens, size: Size, pinhole_size: Size) -> Warp:
    """Returns the warp from the lens's source image, of `size`, to its pinhole camera's."""
    raw = lens.source
    fisheye = raw.distortion and raw.distortion_model == "equidistant"
    make = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    distortion = np.array(raw.distortion or (0.0,) * 4)
    x, y = make(
        matrix(raw),
        distortion,
        lens.rotation_matrix,
        matrix(lens.pinhole),
        pinhole_size,
        cv2.CV_32FC1,
    )
    return _warp(np.dstack([x, y]), size)


def _rays(camera: Camera, size: Size) -> np.ndarray:
    """Returns x/z and y/z of each raw pixel, as H x W x 2; NaN where the lens has no ray."""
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
def covering_lens(camera: Camera, size: Size) -> Lens:
    """Returns a lens for a camera that came with no P: its pinhole sees all that `camera` does."""
    if not camera.distortion:
        return Lens(camera, camera)
    rays = np.nan_to_num(_rays(camera, size)).reshape(-1, 2).clip(-MAX_RAY_SLOPE, MAX_RAY_SLOPE)
    low = rays.min(axis=0)
    fx, fy = np.subtract(size, 1) / np.maximum(rays.max(axis=0) - low, 1e-3)
    pinhole = replace(camera, fx=fx, fy=fy, cx=-low[0] * fx, cy=-low[1] * fy, distortion=())
    return Lens(camera, pinhole, covering=True)


@lru_cache(maxsize=4)
def unrectification(lens: Lens, size: Size, map_size: Size) -> Warp:
    """Returns the warp of a map from a covering lens's pinhole grid back to its source's."""
    rays = _rays(resized(lens.source, size, map_size), map_size)
    pinhole = resized(lens.pinhole, size, map_size)
    return _warp(rays * (pinhole.fx, pinhole.fy) + (pinhole.cx, pinhole.cy), map_size)
