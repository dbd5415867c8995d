"""Measures the scale of the network's depth by the sizes of cars and people.

The network places an object by its size, but the road by the camera's height. So it is the depth
of the road under an object's feet, and not the object's own, that shows a wrong scale.
"""

import math
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.geometry.camera import Camera, to_pixels, to_plane
from uq_perception.model.instances import Instance

MIN_SCORE = 0.5
UNDER_CELLS = 1.5  # below the foot, where the depth is clear of the outline's blur
MIN_SLOPE = 0.02  # of the ray to a foot
ROAD_SIGMA = 0.06  # of the road's log depth under a foot, on held-out drives
OUTLIER_SHARE = 0.04  # likewise


class Sighting(NamedTuple):
    """A car or a person that stands on the ground."""

    kind: int
    ray: np.ndarray  # the unit vector to its foot
    size_rad: float  # its height in the picture
    log_scale: float  # metres by its size, over the network's depth
    sigma: float
    drop: float  # of its foot below the camera, on the network's scale
    outlier_share: float = OUTLIER_SHARE  # of such sightings, which their sigma does not describe


def sight_instances(
    instances: list[Instance], camera: Camera, depth: DepthField, up: np.ndarray
) -> list[Sighting]:
    """Keeps the instances with ground in view under them. `camera` is their image's."""
    down = -up[:2] / np.linalg.norm(up[:2]) * UNDER_CELLS / depth.camera.fy
    found = []
    for one in instances:
        foot = np.append(to_plane(camera, np.array(one.foot_px)), 1)
        under = np.append(foot[:2] + down, 1)
        column, row = to_pixels(depth.camera, under[:2]).round().astype(int)
        in_view = 0 <= column < depth.size[0] and 0 <= row < depth.size[1] - 1
        if one.score < MIN_SCORE or -foot @ up < MIN_SLOPE or not in_view:
            continue
        if depth.ground[row, column]:
            cell = np.append(to_plane(depth.camera, np.array([column, row])), 1)
            drop = -math.exp(depth.log_depth[row, column]) * float(cell @ up)
            log_scale = math.log(one.foot_m * float(-foot @ up) / drop)
            sigma = math.hypot(one.sigma, ROAD_SIGMA)
            ray = foot / np.linalg.norm(foot)
            found.append(
                Sighting(one.kind, ray, one.size_m[1] / one.range_m, log_scale, sigma, drop)
            )
    return found
