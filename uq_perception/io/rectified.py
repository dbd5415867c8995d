"""Rectifies a sample's image and truth, onto the grid of the stream's maps."""

from dataclasses import replace

import numpy as np

from uq_perception.core.view import rectify
from uq_perception.geometry.box import warped_box
from uq_perception.geometry.images import image_size
from uq_perception.geometry.levelling import levelling
from uq_perception.geometry.poses import transformed
from uq_perception.geometry.projection import depth_map, visible, without_hidden
from uq_perception.geometry.rectify import Warp, rectification
from uq_perception.io.sample import IGNORE, Sample

UNLABELLED = {"depth_m": 0, "sky": IGNORE, "anomaly": IGNORE, "label_ids": IGNORE}


def rectified(sample: Sample) -> Sample:
    """Returns the sample as the stream rectifies it. A scan stands in for a missing depth map."""
    view = rectify(sample.frame())
    if view.lens.needs_rectifying:
        sample = _with_warped_truth(sample, rectification(view.lens, view.size, view.size))
    depth_m = sample.depth_m
    if depth_m is None and sample.scan:
        xyz_m = transformed(sample.scan.points[:, :3], sample.scan.camera_from_lidar)
        points = visible(xyz_m @ view.lens.rotation_matrix.T, view.camera, view.size)
        depth_m = depth_map(points, view.size)
        if (hidden := view.hidden(view.size)) is not None:
            depth_m[hidden] = 0
    return replace(sample, rgb=view.rgb, camera=view.camera, depth_m=depth_m, scan=None, lens=None)


def as_network_sees(sample: Sample) -> Sample:
    """Returns the sample rectified and rotated upright, for training on.

    A single scan loses the returns that the camera cannot see.
    """
    if sample.camera is None and sample.depth_m is None and sample.scan is None:
        return sample  # labels of sky or anomalies need no camera
    if sample.scan and sample.truth == "lidar":
        sample = replace(sample, depth_m=None)
    elif sample.depth_m is not None and sample.truth == "lidar":
        sample = replace(sample, depth_m=without_hidden(sample.depth_m, sample.required_camera))
    sample = rectified(sample)
    level = levelling(sample.required_camera, image_size(sample.rgb))
    if level.warp is None:
        return sample
    upright = _with_warped_truth(sample, level.warp)
    return replace(upright, rgb=level.level(sample.rgb), camera=level.upright)


def _with_warped_truth(sample: Sample, warp: Warp) -> Sample:
    maps = {
        name: np.where(warp.unseen, values.dtype.type(blank), warp.nearest(values))
        for name, blank in UNLABELLED.items()
        if (values := getattr(sample, name)) is not None
    }
    if sample.boxes:
        moved = ((label, warped_box(label.box, warp)) for label in sample.boxes)
        sample = replace(sample, boxes=tuple(one._replace(box=box) for one, box in moved if box))
    return replace(sample, **maps)  # type: ignore[arg-type]
