"""Depth truth for a drive that has none, triangulated from the vehicle's own motion."""

import copy
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from tqdm import tqdm

from uq_perception.depth.scale import ScaleSource
from uq_perception.geometry.camera import mount_of, mounted, pixel_rays
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.projection import depth_map, in_frame
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.rectified import rectified
from uq_perception.io.sample import Sample, Source, evenly
from uq_perception.pipeline.result import Result
from uq_perception.tools.streams import Streams

MOTION = "motion"  # as a sample's `truth`
PEEKED_FRAMES = 50
MAX_SIGMA = 0.07
MIN_POINTS = 60
MAX_ABOVE_ROAD_M = 4.0
ON_ROAD_M = 0.1
ROAD_REACH_M = 25.0

log = logging.getLogger(__name__)


def has_only_speed(source: Source) -> bool:
    """Whether the source starts with frames that have a speed, and no measured depth."""
    has_speed = False
    for sample in islice(source, PEEKED_FRAMES):
        if sample.depth_m is not None or sample.scan:
            return False
        has_speed |= sample.speed_m_s is not None
    return has_speed


def with_motion_truth(source: Source, model: LoadedModel, most: int) -> Source:
    """Drives through the source, and gives at most `most` of the frames that were well measured.

    They come rectified, on the mount that was found. If there are none, it gives plain frames.
    """
    streams = Streams(_taking_any_scene(model))
    cause = "the vehicle moves too little, or too little can be tracked"
    found: dict[int, tuple[np.ndarray, tuple[str, str]]] = {}
    mounts: dict[tuple[str, str], Mount] = {}
    for number, sample in enumerate(tqdm(source, "triangulating", unit="frame")):
        result = streams.process(sample, names=("depth",))
        cause = next(iter(result.faults.by_label().values()), cause)
        by_speed = result.scale.source is ScaleSource.SPEED
        if by_speed and result.calibration.to_save and len(xyz_m := _measured_m(result)):
            camera = sample.drive, sample.camera_name
            found[number] = xyz_m, camera
            mounts[camera] = mount_of(result.view.camera)
    if not found:
        log.warning("the motion of %s gives no depth: %s", source.name, cause)
        return source.thinned(most)
    log.info("truth from motion: %d of %d frames have it", len(found), len(source))
    numbers = list(found)
    chosen = {numbers[place] for place in evenly(len(numbers), most)}

    def read() -> Iterator[Sample]:
        for number, raw in enumerate(source):
            if number in chosen:
                sample = rectified(raw)
                xyz_m, name = found[number]
                camera = mounted(sample.required_camera, mounts[name])
                size = image_size(sample.rgb)
                depth_m = depth_map(in_frame(xyz_m, camera, size), size)
                yield replace(sample, camera=camera, depth_m=depth_m, truth=MOTION)

    return Source(source.name, len(chosen), read)


def _taking_any_scene(model: LoadedModel) -> LoadedModel:
    """Calibration learns nothing from an unfamiliar scene, but those are what `fit` is for."""
    model = copy.copy(model)
    model.prior = replace(model.prior, novelty_threshold=math.inf)
    return model


def _measured_m(result: Result) -> np.ndarray:
    """Returns a frame's float32 N x 3 truth: triangulated points, and as many of the road.

    What can be tracked is mostly leaves and edges, high up. Fitted to that alone, a model's scale
    is that of the treetops. So those are left out, and the road that the points placed is added.
    """
    points = result.calibration.points
    road = result.road.plane
    if not (points and road):
        return np.zeros((0, 3))
    xy, log_depth, _ = points.only(points.sigma < MAX_SIGMA)
    tracked_m = np.c_[xy, np.ones(len(xy))] * np.exp(log_depth)[:, None]
    tracked_m = tracked_m[road.height_m(tracked_m) < MAX_ABOVE_ROAD_M]
    if len(tracked_m) < MIN_POINTS:
        return np.zeros((0, 3))
    depth_m = result.prediction.depth
    near = depth_m < ROAD_REACH_M
    near_m = pixel_rays(result.camera, *map(np.arange, result.size))[near] * depth_m[near, None]
    road_m = near_m[np.abs(road.height_m(near_m)) < ON_ROAD_M]
    return np.r_[tracked_m, road_m[evenly(len(road_m), len(tracked_m))]].astype(np.float32)
