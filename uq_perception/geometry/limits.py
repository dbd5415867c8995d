"""The depths, frame sizes and intrinsics that are served. Other frames are refused by name."""

import math

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size, view_angles_rad

MAX_DEPTH_M = 80.0  # to which depth is trained, scored and made into points and objects
MAX_LONG_SIDE_PX = 8192
MAX_SHORT_SIDE_PX = 4320
MIN_SIDE_PX = 8
MAX_OFF_AXIS_DEG = 86.0
RESIZED_BY = ((0.2, 0.7), (1.4, 5.0))  # factors that no lens is decentred by
SAME_FACTOR = 1.15


def check_frame_size(width: int, height: int) -> None:
    short, long = sorted((width, height))
    if short <= 0:
        raise PerceptionError(f"the frame is empty ({width} x {height})")
    if short < MIN_SIDE_PX:
        raise PerceptionError(f"the frame is {width} x {height}, under {MIN_SIDE_PX} pixels a side")
    if long > MAX_LONG_SIDE_PX or short > MAX_SHORT_SIDE_PX:
        raise PerceptionError(
            f"the frame is {width} x {height}, over the size limit of "
            f"{MAX_LONG_SIDE_PX} x {MAX_SHORT_SIDE_PX}"
        )


def check_intrinsics(camera: Camera, size: Size, *, cropped: bool = False) -> None:
    """Refuses intrinsics that cannot be those of an image of this size.

    A crop may put the principal point anywhere near the frame. Unless the image is known to be
    `cropped`, one that is off centre by the same factor in x and y is taken for a resized image's.
    """
    width, height = size
    if max(view_angles_rad(camera, *size)) > math.radians(MAX_OFF_AXIS_DEG):
        raise PerceptionError(
            f"a focal length of {camera.fx:g} x {camera.fy:g} pixels is too short for a {width} x "
            f"{height} frame: the intrinsics are a placeholder, or are not in pixels"
        )
    near = -width <= camera.cx <= 2 * width and -height <= camera.cy <= 2 * height
    least, most = sorted((2 * camera.cx / width, 2 * camera.cy / height))
    alike = most < SAME_FACTOR * least
    was_resized = alike and any(low < (least + most) / 2 < high for low, high in RESIZED_BY)
    if not near or (was_resized and not cropped):
        raise PerceptionError(
            f"the principal point ({camera.cx:g}, {camera.cy:g}) is far from the centre of the "
            f"{width} x {height} frame: these intrinsics are for another image size"
        )
