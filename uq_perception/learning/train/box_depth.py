"""Depth on vehicles and people from their true 3-D boxes, for frames that have no depth map."""

from dataclasses import replace
from functools import partial

import numpy as np

from uq_perception.core.classes import PERSON, VEHICLE
from uq_perception.geometry.camera import pixel_rays
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.geometry.images import image_size
from uq_perception.io.sample import Sample, Source

BOXES = "boxes"  # as a sample's `truth`
# The part of its box that each surely fills, as shares of the length, height and width, and how
# far that part lies under the centre: a car's body below its windows, and a person's trunk.
CORES = {VEHICLE: ((0.92, 0.35, 0.9), 0.12), PERSON: ((0.25, 0.4, 0.35), -0.08)}


def with_box_depth(source: Source) -> Source:
    return Source(source.name, len(source), partial(map, _with_depth, source))


def _with_depth(sample: Sample) -> Sample:
    if sample.depth_m is not None or sample.scan or not sample.camera or sample.camera.distortion:
        return sample
    cores = [
        _core(label.cuboid, label.kind)
        for label in sample.boxes or ()
        if label.cuboid and label.kind and not label.occlusion
    ]
    if not cores:
        return sample
    width, height = image_size(sample.rgb)
    rays = pixel_rays(sample.camera, np.arange(0, width, 2), np.arange(0, height, 2))
    depth_m = np.zeros((height, width), np.float32)
    for core in sorted(cores, key=lambda one: -one.centre_m[2]):
        own_m = core.depth_m(rays)
        # A ray that would enter by the core's top meets the rest of the object first.
        by_a_side = own_m * rays[..., 1] > core.centre_m[1] - 0.49 * core.size_m[1]
        np.copyto(depth_m[::2, ::2], own_m, "same_kind", by_a_side & (own_m > 0))
    return replace(sample, depth_m=depth_m, truth=BOXES)


def _core(cuboid: Cuboid, kind: int) -> Cuboid:
    shares, lower = CORES[kind]
    x, y, z = cuboid.centre_m
    length, height, width = np.multiply(cuboid.size_m, shares)
    return Cuboid((x, y + lower * cuboid.size_m[1], z), (length, height, width), cuboid.yaw_rad)
