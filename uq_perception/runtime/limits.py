"""The frames that are served."""

from uq_perception.errors import PerceptionError
from uq_perception.runtime.camera import Camera

MAX_LONG_SIDE_PX, MAX_SHORT_SIDE_PX = 8192, 4320
MIN_SIDE_PX = 8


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


def check_principal_point(camera: Camera, width: int, height: int) -> None:
    """A crop may leave it outside the frame, but not by more than the frame's own size."""
    if not (-width <= camera.cx <= 2 * width and -height <= camera.cy <= 2 * height):
        raise PerceptionError(
            f"the principal point ({camera.cx:g}, {camera.cy:g}) is far outside the "
            f"{width} x {height} frame: these intrinsics are for another image size"
        )
