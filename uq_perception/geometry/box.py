"""An upright box in an image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uq_perception.geometry.camera import Camera, Size
from uq_perception.geometry.rectify import Lens, Warp, rectification

STEP_PX = 2


class Box(NamedTuple):
    """Edges in pixels, with the centre of the top-left pixel at (0, 0)."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @classmethod
    def whole(cls, size: Size) -> "Box":
        return cls(-0.5, -0.5, size[0] - 0.5, size[1] - 0.5)

    @property
    def size(self) -> tuple[float, float]:
        return self.right - self.left, self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def ray(self, camera: Camera) -> np.ndarray:
        """Returns the ray through its centre, with a z of 1."""
        x, y = self.centre
        return np.array([(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, 1])

    def resized(self, size: Size, new_size: Size) -> "Box":
        """Returns the box in the same image at another size."""
        zooms = (new_size[0] / size[0], new_size[1] / size[1]) * 2
        return Box(*((edge + 0.5) * zoom - 0.5 for edge, zoom in zip(self, zooms, strict=True)))

    def mirrored(self, width: int) -> "Box":
        """Returns the box in the mirror image of a frame this wide."""
        return Box(width - 1 - self.right, self.top, width - 1 - self.left, self.bottom)

    def widened(self, margin_px: float) -> "Box":
        """Returns the box with this much more on every side."""
        return Box(*np.add(self, (-margin_px, -margin_px, margin_px, margin_px)).tolist())

    def within(self, other: "Box") -> "Box | None":
        """Returns the part that lies in the other box, if any."""
        part = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return part if min(part.size) > 0 else None

    def overlap(self, other: "Box") -> float:
        """Returns the intersection over the union."""
        shared = math.prod(part.size) if (part := self.within(other)) else 0.0
        return shared and shared / (math.prod(self.size) + math.prod(other.size) - shared)


def covered_share(box: Box, others: Sequence[Box]) -> float:
    """Returns how much of a box lies in the others, counting twice what lies in two."""
    parts = filter(None, map(box.within, others))
    return sum(math.prod(part.size) for part in parts) / math.prod(box.size)


def rectified_box(box: Box, lens: Lens, size: Size) -> Box | None:
    """Returns where a box of the source image lies in the rectified one, if anywhere."""
    if not (all(map(math.isfinite, box)) and (part := box.within(Box.whole(size)))):
        return None
    if not lens.needs_rectifying:
        return part
    return warped_box(part, rectification(lens, size, size))


def warped_box(box: Box, warp: Warp) -> Box | None:
    """Returns the box around the pixels that a warp takes from this one, if it takes any."""
    x, y = warp.x[::STEP_PX, ::STEP_PX], warp.y[::STEP_PX, ::STEP_PX]
    inside = (x >= box.left) & (x <= box.right) & (y >= box.top) & (y <= box.bottom)
    columns, rows = (STEP_PX * np.flatnonzero(inside.any(axis=axis)) for axis in (0, 1))
    if not len(rows):
        return None
    return Box(columns[0] - 0.5, rows[0] - 0.5, columns[-1] + 0.5, rows[-1] + 0.5)
