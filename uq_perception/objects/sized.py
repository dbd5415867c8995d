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


class Sized(NamedTuple):
    """An instance on the maps' grid."""

    instance: Instance
    box: Box
    by_size: RangeEstimate  # with the instance's own error alone
    gap_sigma: float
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
        factor = math.exp(self.gap.log_scale)
        return [
            Sized(
                one,
                one.box.resized(self.size, size),
                RangeEstimate(one.range_m * factor, one.sigma),
                self.gap.sigma,
                tuple(side_m * factor for side_m in one.size_m),
            )
            for one in self.instances()
        ]


def range_of_box(
    maps: Maps, error: ErrorBudget, objects: SizedObjects | None, box: Box
) -> RangeEstimate:
    """Ranges any box of the maps by their depth and, if it is an instance's, by its size too."""
    found = objects.on_grid(image_size(maps.depth)) if objects else []
    best = max(found, key=lambda one: box.overlap(one.box), default=None)
    if best is None or box.overlap(best.box) < SAME_OVERLAP:
        return range_in(maps, error, box)
    return range_by_both(maps, error, best._replace(box=box))


def range_by_both(maps: Maps, error: ErrorBudget, sized: Sized) -> RangeEstimate:
    """Weighs the range by size against that by the depth. Where they disagree, it widens."""
    by_size = sized.by_size
    by_depth = range_by_depth(maps, error, sized.box)
    if not math.isfinite(by_depth.range_m):
        return RangeEstimate(by_depth.range_m, math.nan)
    of_depth = DEPTH_FACTOR * by_depth.own_sigma
    own = by_size.sigma**2
    common = CORRELATION * by_size.sigma * of_depth
    of_gap = own + of_depth**2 - 2 * common
    weight = min(max((own - common) / of_gap, 0), 1)  # of the depth, by generalised least squares
    variance = own - 2 * weight * (own - common) + weight**2 * of_gap
    gap = math.log(by_depth.range_m / by_size.range_m)
    # Past what their errors explain, one of the two is wrong, and the interval grows to hold both.
    unexplained = max(0, gap**2 - AGREEING_SIGMAS**2 * of_gap)
    variance += max(weight, 1 - weight) ** 2 * unexplained / 2
    of_scale = (1 - weight) * sized.gap_sigma + weight * error.scale
    sigma = math.hypot(math.sqrt(variance), of_scale, by_depth.camera_sigma)
    return RangeEstimate(by_size.range_m * math.exp(weight * gap), sigma)
