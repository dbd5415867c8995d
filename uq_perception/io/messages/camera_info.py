"""sensor_msgs CameraInfo, and what it means for an image (REP 104)."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size, matrix, scaled
from uq_perception.geometry.rectify import IDENTITY, Lens

MAX_BASELINE_M = 10.0
MODEL_NAMES = {  # all but the first are the RealSense SDK's
    "fisheye": "equidistant",
    "kannala brandt4": "equidistant",
    **{f"{kind}brown conrady": "plumb_bob" for kind in ("", "modified ", "inverse ")},
}

log = logging.getLogger(__name__)


@cache  # once a process
def _mention_unused_distortion() -> None:
    log.warning(
        "camera_info has lens distortion, but the images are taken as rectified already; "
        "if they are raw, set rectified to false (--raw on the command line)"
    )


@dataclass(frozen=True)
class CameraInfo:
    """A camera's intrinsics as in sensor_msgs/CameraInfo, from any library or file."""

    size: Size  # as calibrated
    distortion_model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    r: tuple[float, ...]
    p: tuple[float, ...]
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # x, y, width, height; zeros for all

    @classmethod
    def from_message(cls, message: Any) -> "CameraInfo":
        d, k, r, p = (tuple(map(float, getattr(message, name))) for name in "dkrp")
        size = message.width, message.height
        binning = message.binning_x or 1, message.binning_y or 1
        roi = message.roi.x_offset, message.roi.y_offset, message.roi.width, message.roi.height
        return cls(size, message.distortion_model, d, k, r, p, binning, roi)

    @property
    def image_size(self) -> Size:
        """The size of the images that it describes, after the region of interest and binning."""
        width, height = self.roi[2] or self.size[0], self.roi[3] or self.size[1]
        return width // self.binning[0], height // self.binning[1]

    @property
    def is_blank(self) -> bool:
        """Whether it is an uncalibrated driver's, with K and P zero but for their constant 1."""
        return not any(self.k[:6]) and not any(self.p[:8])

    @property
    def baseline_m(self) -> float:
        """How far right of its stereo pair's first camera P puts this one."""
        baseline_m = -self.p[3] / self.p[0] if self.p[0] else 0.0
        return baseline_m if abs(baseline_m) < MAX_BASELINE_M else 0.0

    def lens(self, size: Size, *, rectified: bool) -> Lens:
        """Returns the lens of an image of this size: P if it is rectified, else K, D and R."""
        has_k = any(self.k[:6])
        has_p = any(self.p[:8])
        if self.is_blank:
            raise PerceptionError("camera_info has zero K and P: the camera is not calibrated")
        if size != self.image_size:
            expected = "{} x {}".format(*self.image_size)
            swapped = ": its width and height are swapped" if size[::-1] == self.image_size else ""
            raise PerceptionError(
                f"camera_info is for {expected}, but the image is {size[0]} x {size[1]}{swapped}"
            )
        if rectified and not has_p and any(self.d):
            raise PerceptionError(
                "camera_info has distortion but a zero P, so the image cannot be a rectified one; "
                "set rectified to false (--raw on the command line)"
            )
        pinhole = self._camera(self.p if has_p else self.k)
        cropped = self.roi[2:] not in ((0, 0), self.size)
        if rectified and any(self.d):
            _mention_unused_distortion()
        if rectified or not has_k:
            return Lens(pinhole, pinhole, cropped=cropped)
        model = MODEL_NAMES.get(self.distortion_model.lower(), self.distortion_model)
        # Some drivers pad D with zeros to five or more, whatever the model.
        count = {"equidistant": 4, "plumb_bob": 5, "rational_polynomial": 8}.get(model, len(self.d))
        d = self.d if any(self.d[count:]) else self.d[:count]
        distortion = {"distortion_model": model, "distortion": d} if any(d) else {}
        raw = self._camera(self.k, **distortion)
        return Lens(raw, pinhole, self.r if any(self.r) else IDENTITY, cropped)

    def _camera(self, k_or_p: tuple[float, ...], **distortion: Any) -> Camera:
        """Returns the camera of a matrix, after the region of interest and binning."""
        (fx, _, cx), (_, fy, cy) = np.reshape(k_or_p, (3, -1))[:2, :3].tolist()
        camera = Camera(fx, fy, cx - self.roi[0], cy - self.roi[1], **distortion)
        return camera if self.binning == (1, 1) else scaled(camera, *np.divide(1, self.binning))


def lens_info(lens: Lens, size: Size) -> CameraInfo:
    """Returns the camera_info that describes this lens's raw images."""
    source = lens.source
    return CameraInfo(
        size=size,
        distortion_model=source.distortion_model if source.distortion else "plumb_bob",
        d=tuple(source.distortion or (0.0,) * 5),
        k=tuple(matrix(source).ravel()),
        r=lens.rotation,
        p=tuple(np.column_stack([matrix(lens.pinhole), np.zeros(3)]).ravel()),
    )


def camera_info_of(camera: Camera, size: Size) -> CameraInfo:
    """Returns a camera's camera_info, with P equal to K."""
    return lens_info(Lens(camera, camera), size)


def camera_info_fields(info: CameraInfo, region: Callable[..., Any]) -> dict[str, Any]:
    """Returns the message's fields but its header. `region` is the RegionOfInterest class."""
    x, y, width, height = info.roi
    binning = (0, 0) if info.binning == (1, 1) else info.binning
    return {
        "width": info.size[0],
        "height": info.size[1],
        "distortion_model": info.distortion_model,
        **{name: np.array(getattr(info, name), float) for name in "dkrp"},
        "binning_x": binning[0],
        "binning_y": binning[1],
        "roi": region(x_offset=x, y_offset=y, width=width, height=height, do_rectify=False),
    }
