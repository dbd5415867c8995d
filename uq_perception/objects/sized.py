"""The object head's instances, brought from the sizes' scale onto that of the frame's depth.

So a range follows the mount, the speed or a fit just as the depth does, and a country's larger
cars bias nothing for long.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.maps import Maps
from uq_perception.depth.scale import ScaleMeasurement
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size
from uq_perception.model.instances import Instance
from uq_perception.objects.ranging import RangeEstimate, range_by_depth, range_in

SAME_OVERLAP = 0.5  # from which on a user's box is an instance's
AGREEING_SIGMAS = 2.0
# On held-out drives, for the objects that the head finds.
CORRELATION = 0.6  # of the two errors
DEPTH_FACTOR = 0.75  # on the depth's sigma, which is that of any box
OBSCURED_FACTOR = 1.1  # on the size's sigma, for the least that the depth's can then be


class Sized(NamedTuple):
    """An instance on the maps' grid."""

    instance: Instance
    box: Box
    by_size: RangeEstimate  # with the instance's own error alone
    size_m: tuple[float, ...]  # length, height and width


@dataclass(frozen=True, eq=False)
class SizedObjects:
    """Reads the instances only when they are asked for."""

    instances: Callable[[], list[Instance]]
    size: Size  # of the image that their boxes are in
    gap: ScaleMeasurement  # the log of the depth's metres over the sizes'

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Reads the instances now, so that a `Prediction` can be sent to another process."""
        return SizedObjects, (partial(list, self.instances()), self.size, self.gap)

    def on_grid(self, size: Size) -> list[Sized]:
        return [self.scaled(one, size) for one in self.instances()]

    def scaled(self, instance: Instance, size: Size) -> Sized:
        """Brings one instance onto maps of `size`, and onto the scale of their depth."""
        factor = math.exp(self.gap.log_scale)
        return Sized(
            instance,
            instance.box.resized(self.size, size),
            RangeEstimate(instance.range_m * factor, instance.sigma),
            tuple(side_m * factor for side_m in instance.size_m),
        )


def range_of_box(
    maps: Maps, error: ErrorBudget, objects: SizedObjects | None, box: Box
) -> RangeEstimate:
    """Ranges any box of the maps by their depth and, if it is an instance's, by its size too."""
    if objects:
        size = image_size(maps.depth)
        theirs = box.resized(size, objects.size)
        best = max(objects.instances(), key=lambda one: theirs.overlap(one.box), default=None)
        if best and theirs.overlap(best.box) >= SAME_OVERLAP:
            sized = objects.scaled(best, size)._replace(box=box)
            return range_by_both(maps, error, sized, objects.gap.sigma)
    return range_in(maps, error, box)


def range_by_both(maps: Maps, error: ErrorBudget, sized: Sized, gap_sigma: float) -> RangeEstimate:
    """Weighs the range by size against that by the depth. Where they disagree, it widens."""
    by_size = sized.by_size
    by_depth = range_by_depth(maps, error, sized.box)
    if not math.isfinite(by_depth.range_m):
        return RangeEstimate(by_depth.range_m, math.nan)
    of_depth = DEPTH_FACTOR * by_depth.own_sigma
    if sized.instance.is_obscured:  # its pixels are partly another thing's, yet look as sure
        of_depth = max(of_depth, OBSCURED_FACTOR * by_size.sigma)
    own = by_size.sigma**2
    common = CORRELATION * by_size.sigma * of_depth
    of_gap = own + of_depth**2 - 2 * common
    weight = min(max((own - common) / of_gap, 0), 1)  # of the depth, by generalised least squares
    if sized.instance.is_cut:  # either way, the part that does not show may be the nearest
        weight = float(by_depth.range_m < by_size.range_m)
    variance = own - 2 * weight * (own - common) + weight**2 * of_gap
    gap = math.log(by_depth.range_m / by_size.range_m)
    # Past what their errors explain, one of the two is wrong, and the interval grows to hold both.
    unexplained = max(0, gap**2 - AGREEING_SIGMAS**2 * of_gap)
    variance += max(weight, 1 - weight) ** 2 * unexplained / 2
    of_scale = (1 - weight) * gap_sigma + weight * error.scale
    sigma = math.hypot(math.sqrt(variance), of_scale, by_depth.camera_sigma)
    return RangeEstimate(by_size.range_m * math.exp(weight * gap), sigma)
