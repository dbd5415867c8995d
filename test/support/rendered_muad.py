"""A short rendered drive with MUAD's camera and labels, with a calf on the road."""

import numpy as np

from uq_perception.geometry.camera import camera_from_fov, mounted
from uq_perception.geometry.mount import Mount
from uq_perception.tools.demo.drive import leafy_street
from uq_perception.tools.demo.solids import Calf
from uq_perception.tools.demo.street import holding

SIZE = (768, 384)
CAMERA = mounted(camera_from_fov(90, *SIZE), Mount(1.35, 0, 0))
ROAD, SKY, ANIMAL = 0, 10, 19


def rendered_frames(count):
    """Each frame's picture, depth and labels. All that is neither sky nor calf counts as road."""
    with_calf, without = leafy_street([holding(Calf(), -1, 9)], SIZE), leafy_street([], SIZE)
    for along_m in range(count):
        sample, bare = (street.sample(0, along_m, None, CAMERA) for street in (with_calf, without))
        labels = np.select([sample.depth_m != bare.depth_m, sample.sky == 1], [ANIMAL, SKY], ROAD)
        yield sample.rgb, sample.depth_m, labels.astype(np.uint8)
