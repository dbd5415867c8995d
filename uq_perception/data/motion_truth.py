"""Depth truth for a drive that has none, triangulated from the vehicle's own motion."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from tqdm import tqdm

from uq_perception.data.rectified import rectified
from uq_perception.data.sample import Sample, Source, evenly
from uq_perception.data.streams import Streams
from uq_perception.geometry.camera import mount_of, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.projection import depth_map, in_frame
from uq_perception.inference.model import Model

MOTION = "motion"  # as a sample's `truth`
PEEKED_FRAMES = 50
MAX_SIGMA, LEAST_POINTS = 0.07, 120

log = logging.getLogger(__name__)


def has_only_speed(source: Source) -> bool:
    """Whether the source starts with frames that have a speed, and no measured depth."""
    has_speed = False
    for sample in islice(source, PEEKED_FRAMES):
        if sample.depth_m is not None or sample.scan:
            return False
        has_speed |= sample.speed_m_s is not None
    return has_speed


def with_motion_truth(source: Source, model: Model, most: int) -> Source:
    """Drives through the source, and gives at most `most` of the frames that were well measured.

    They come rectified, on the mount that was found. If there are none, it gives plain frames.
    """
    streams, cause = Streams(model), "the vehicle moves too little, or too little can be tracked"
    found: dict[int, tuple[np.ndarray, tuple[str, str]]] = {}
    mounts: dict[tuple[str, str], Mount] = {}
    for number, sample in enumerate(tqdm(source, "triangulating", unit="frame")):
        result = streams.process(sample, names=())
        if result.motion is None:
            continue
        cause = next(iter((result.motion.faults | result.motion.warnings).values()), cause)
        if result.motion.to_save and (points := result.motion.points):
            xy, log_depth, _ = points.only(points.sigma < MAX_SIGMA)
            if len(xy) >= LEAST_POINTS:
                camera = sample.drive, sample.camera_name
                xyz_m = np.c_[xy, np.ones(len(xy))] * np.exp(log_depth)[:, None]
                found[number] = xyz_m.astype(np.float32), camera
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
                sample, (xyz_m, name) = rectified(raw), found[number]
                camera, size = mounted(sample.required_camera, mounts[name]), image_size(sample.rgb)
                depth_m = depth_map(in_frame(xyz_m, camera, size), size)
                yield replace(sample, camera=camera, depth_m=depth_m, truth=MOTION)

    return Source(source.name, len(chosen), read)
