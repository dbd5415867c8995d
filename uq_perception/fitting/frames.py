"""A user's frames as the node will see them: rectified, and with only the truth that is in view."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from uq_perception.data.intrinsics import required
from uq_perception.data.sample import Sample, Source
from uq_perception.runtime.graph import resize_image
from uq_perception.runtime.lidar import depth_map, transformed, visible
from uq_perception.runtime.preview import FAR_M, NEAR_M, coloured
from uq_perception.runtime.rectify import rectification

OVERLAY_WIDTH_PX, OVERLAY_POINTS = 1280, 25_000


def prepared(sources: Sequence[Source]) -> Iterator[Sample]:
    return (_prepared(sample) for source in sources for sample in source)


def _prepared(sample: Sample) -> Sample:
    camera, size = required(sample.camera, sample.name), (sample.rgb.shape[1], sample.rgb.shape[0])
    rgb, depth_m, turn = sample.rgb, sample.depth_m, np.eye(4)
    if (lens := sample.lens) and lens.needs_rectifying:
        warp = rectification(lens.source, lens.pinhole, size, lens.rotation)
        rgb, camera, turn[:3, :3] = warp(rgb), lens.pinhole, np.reshape(lens.rotation, (3, 3))
        depth_m = None if depth_m is None else warp.nearest(depth_m) * ~warp.unseen
    if sample.scan:
        xyz_m = transformed(sample.scan.points[:, :3], turn @ sample.scan.camera_from_lidar)
        depth_m = depth_map(visible(xyz_m, camera, size), size)
    return replace(sample, rgb=rgb, camera=camera, depth_m=depth_m, scan=None, lens=None)


def overlay(sample: Sample) -> np.ndarray:
    """The frame with its truth as dots, red for near and blue for far."""
    assert sample.depth_m is not None
    zoom = OVERLAY_WIDTH_PX / sample.rgb.shape[1]
    size = OVERLAY_WIDTH_PX, max(1, round(zoom * sample.rgb.shape[0]))
    picture = resize_image(sample.rgb, size).copy()
    rows, columns = np.nonzero(sample.depth_m > 0)
    chosen = np.random.default_rng(0).permutation(len(rows))[:OVERLAY_POINTS]
    rows, columns = rows[chosen], columns[chosen]
    nearness = np.log(FAR_M / sample.depth_m[rows, columns]) / np.log(FAR_M / NEAR_M)
    y, x = (((places + 0.5) * zoom).astype(int) for places in (rows, columns))
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        dots = (y + down).clip(max=size[1] - 1), (x + right).clip(max=size[0] - 1)
        picture[dots] = coloured(nearness, cv2.COLORMAP_TURBO)
    return picture
