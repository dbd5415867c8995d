"""A frame as a pinhole camera sees it, and the parts of it that do not show the scene."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core.faults import DroppedFrameError, Fault
from uq_perception.core.frame import Frame
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.limits import check_intrinsics
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.rectify import Lens, rectification

WHITE = 128
MAX_BONNET_SHARE = 0.75
MAX_HIDDEN_SHARE = 0.95
BLANK_SLACK = 0.065  # of the frame's height: a blank margin is measured no finer


class Margins(NamedTuple):
    """The pixels at each edge of the source image that its driver left blank."""

    left: int = 0
    right: int = 0
    bottom: int = 0
    top: int = 0  # only where it mirrors the bottom, as in a letterbox


NO_MARGINS = Margins()
Outline = tuple[float, ...]  # from left to right, the share of the frame's height that is hidden


def outline_shares(outline: Outline, columns: int) -> np.ndarray:
    """Returns the hidden share of each of these many columns; zeros for no outline."""
    return cv2.resize(np.array([outline or (0.0,)]), (columns, 1))[0]


def outline_mask(outline: Outline, size: Size) -> np.ndarray:
    """Returns a bool map of `size` that is set on the bonnet."""
    width, height = size
    shares = outline_shares(outline, width)
    return np.arange(height, 0, -1)[:, None] - 0.5 < shares * height


class Bonnet:
    """A uint8 H x W picture of the input's shape that is white on the vehicle itself."""

    def __init__(self, grey: np.ndarray) -> None:
        if (share := np.mean(grey >= WHITE)) > MAX_BONNET_SHARE:
            raise PerceptionError(
                f"bonnet_mask is {share:.0%} white; it must be white on the vehicle alone"
            )
        if grey.any() and not share:
            raise PerceptionError("bonnet_mask has no white; paint the vehicle with 255")
        self._grey = grey
        self.share = float(share)

    def at(self, size: Size) -> np.ndarray:
        """Returns a bool H x W map for an image of this size."""
        width, height = image_size(self._grey)
        if abs(width * size[1] / (height * size[0]) - 1) > 0.02:
            raise PerceptionError(
                f"bonnet_mask is {width} x {height}, but the image is {size[0]} x {size[1]}"
            )
        return cv2.resize(self._grey, size) >= WHITE


@dataclass(frozen=True, eq=False)
class View:
    """A rectified frame, of the same size as the raw one."""

    frame: Frame
    rgb: np.ndarray  # uint8 H x W x 3
    camera: Camera  # a pinhole, on the mount in use
    bonnet: Bonnet | None = None
    outline: Outline = ()  # of a bonnet that was found by driving
    blank: Margins = NO_MARGINS  # that the driver left unfilled

    @property
    def lens(self) -> Lens:
        return self.frame.lens

    @property
    def given_mount(self) -> Mount:
        """The rectified camera's mount, as the frame's sender gave it."""
        return _rectified_mount(self.lens, self.frame.mount)

    @property
    def size(self) -> Size:
        return image_size(self.rgb)

    def hidden(self, size: Size) -> np.ndarray | None:
        """Returns a bool map of `size` that is set where the scene does not show, if anywhere."""
        return _hidden(self.lens, self.size, self.bonnet, self.blank, size, self.outline)

    def out_of_view(self, size: Size) -> np.ndarray | None:
        """Returns the part of `hidden` that is known not to be an obstacle.

        A blank margin may as well be a plain wall close ahead, unless it is a letterbox's or the
        bonnet accounts for it.
        """
        own_share = self.bonnet.share if self.bonnet else float(np.mean(self.outline or 0))
        on_bonnet = 0 < self.blank.bottom / self.size[1] < own_share + BLANK_SLACK and own_share > 0
        blank = self.blank if self.blank.top or on_bonnet else NO_MARGINS
        return _hidden(self.lens, self.size, self.bonnet, blank, size, self.outline)


def rectified_camera(lens: Lens, mount: Mount) -> Camera:
    """Returns the lens's pinhole camera, mounted as it is when the source camera has `mount`."""
    return mounted(lens.pinhole, _rectified_mount(lens, mount))


def _rectified_mount(lens: Lens, mount: Mount) -> Mount:
    return mount.rotated(lens.rotation_matrix) if lens.needs_rectifying else mount


def check_calibration(frame: Frame, bonnet: Bonnet | None = None) -> None:
    """Drops a frame whose calibration cannot be its own."""
    lens = frame.lens
    size = image_size(frame.rgb)
    try:
        check_intrinsics(lens.source, size, cropped=lens.cropped)
        if lens.needs_rectifying:
            check_intrinsics(lens.pinhole, size, cropped=True)
        _rectified_mount(lens, frame.mount)
        hidden = _hidden(lens, size, bonnet, NO_MARGINS, (32, 32), ())
        if hidden is not None and hidden.mean() > MAX_HIDDEN_SHARE:
            raise PerceptionError("rectifying leaves next to nothing: K, D, R and P do not agree")
    except PerceptionError as error:
        raise DroppedFrameError(Fault.NO_INTRINSICS, error) from None


def rectify(frame: Frame, bonnet: Bonnet | None = None) -> View:
    """Undistorts a frame, once its intrinsics have been checked."""
    check_calibration(frame, bonnet)
    lens = frame.lens
    rgb = np.ascontiguousarray(frame.rgb)
    if lens.needs_rectifying:
        rgb = rectification(lens, image_size(rgb), image_size(rgb))(rgb)
    return View(frame, rgb, rectified_camera(lens, frame.mount), bonnet)


@lru_cache(maxsize=128)  # several sizes, for each of eight cameras
def _hidden(
    lens: Lens, size: Size, bonnet: Bonnet | None, blank: Margins, map_size: Size, outline: Outline
) -> np.ndarray | None:
    if outline:
        others = _hidden(lens, size, bonnet, blank, map_size, ())
        found = outline_mask(outline, map_size)
        return found if others is None else found | others
    has_border = lens.needs_rectifying and not lens.covering
    if not (bonnet or any(blank) or has_border):
        return None
    hidden = bonnet.at(size) if bonnet else np.zeros(size[::-1], bool)
    left, right, bottom, top = blank
    hidden[:top] = True
    hidden[:, :left] = hidden[:, size[0] - right :] = hidden[size[1] - bottom :] = True
    if lens.needs_rectifying:
        warp = rectification(lens, size, size)
        hidden = warp.nearest(hidden) | (warp.unseen & has_border)
    return cv2.resize(hidden.view(np.uint8) * np.uint8(255), map_size) > 0
