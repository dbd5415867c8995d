"""What the network says of one frame, in one form for every architecture."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from uq_perception.core.classes import UNLABELLED
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import (
    Camera,
    Size,
    horizon_row,
    mount_of,
    resized,
    view_angles_rad,
)
from uq_perception.geometry.levelling import Levelling
from uq_perception.geometry.mount import Mount
from uq_perception.model.graph import AGREEMENT, FEATURES, HORIZON_UNIT_PX, OBJECTS, Tensors
from uq_perception.model.instances import CUES, Instance, read_instances
from uq_perception.model.manifest import Manifest

# In place of the heads that architecture 1 lacks: no class, no dirt, no horizon, and upright.
ABSENT_OUTPUTS: Tensors = {
    "class_id": np.full((1, 1, 1, 1), UNLABELLED, np.float32),
    "class_probability": np.ones((1, 1, 1, 1), np.float32),
    "soil_logit": np.full((1, 1, 1, 1), -1, np.float32),
    "orientation": np.array([[np.nan, 0]], np.float32),
}
# By architecture. On training drives, one clean frame in eight has a suspect speck on its road, and
# 29 of 30 people who were pasted lying down are suspect over most of their length.
SUSPECT_MARGINS = {3: 0.08}
CLEAR_PEAK = 0.22  # over the threshold, from which on an anomaly is whole as it is


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """The float32 h x w maps lie over the rectified camera's view, each on its own grid.

    `model.graph` says what they mean.
    """

    log_depth: np.ndarray
    log_error_scale: np.ndarray
    epistemic: np.ndarray
    sky_logit: np.ndarray
    anomaly_score: np.ndarray
    anomaly_threshold: float
    suspect_threshold: float  # a little lower: no anomaly alone, but no free road either
    class_id: np.ndarray  # uint8
    class_probability: np.ndarray
    soil_logit: np.ndarray
    novelty: float  # the frame's distance from all training frames
    depth_novelty: float  # and from those with depth
    pitch_deg: float | None  # by the horizon in the picture
    upright: bool
    agreement: float | None  # of a relative depth net with our own
    features: np.ndarray | None  # h x w x C, if they were asked for
    instances: Callable[[], list[Instance]] | None  # read once, if asked for; None with no head
    camera: Camera  # of the rectified frame, in whose pixels the instances are
    view_rad: tuple[float, ...]  # of the levelled frame that the network was shown
    mount: Mount  # that it was told

    @cached_property
    def anomaly_level(self) -> np.ndarray:
        """Over 0 on an anomaly. One that barely passes the threshold takes in what is suspect."""
        level = self.anomaly_score - np.float32(self.anomaly_threshold)
        if not (certain := level > 0).any():
            return level
        suspect = self.anomaly_score > self.suspect_threshold
        count, patches = cv2.connectedComponents(suspect.view(np.uint8))
        peaks = np.zeros(count, np.float32)
        np.maximum.at(peaks, patches[certain], level[certain])
        margin = self.anomaly_threshold - self.suspect_threshold
        lifts = (CLEAR_PEAK - peaks).clip(0, margin) * (peaks > 0)
        return np.asarray(level + lifts[patches])


def network_output(
    tensors: Tensors, manifest: Manifest, level: Levelling, input_size: Size
) -> NetworkOutput:
    """Reads the graph's outputs for a frame that was levelled, and resized to `input_size`."""
    tensors = ABSENT_OUTPUTS | tensors

    def plane(name: str) -> np.ndarray:
        return level.restore(tensors[name][0, 0], nearest=name == "class_id")

    def instances() -> list[Instance]:
        weights = [(manifest.range_weights or {})[name] for name in CUES]
        found = read_instances(tensors[OBJECTS][0], input_size, camera.fy)
        return [
            _restored(one, level, input_size)._replace(sigma=math.exp(one.cues @ weights))
            for one in found
        ]

    novelty, depth_novelty = tensors["novelty"][0].tolist()
    horizon_offset, turned = tensors["orientation"][0].tolist()
    camera = resized(level.upright, level.upright_size, input_size)
    row = horizon_row(camera) + horizon_offset * HORIZON_UNIT_PX
    pitch_deg = math.degrees(math.atan((camera.cy - row) / camera.fy))
    upright = turned < 0.5
    margin = SUSPECT_MARGINS.get(manifest.architecture, 0)
    return NetworkOutput(
        log_depth=plane("log_depth"),
        log_error_scale=plane("log_scale"),
        epistemic=plane("epistemic"),
        sky_logit=plane("sky_logit"),
        anomaly_score=plane("anomaly_score"),
        anomaly_threshold=manifest.anomaly_threshold,
        suspect_threshold=manifest.anomaly_threshold - margin,
        class_id=plane("class_id").astype(np.uint8),
        class_probability=plane("class_probability"),
        soil_logit=plane("soil_logit"),
        novelty=novelty,
        depth_novelty=depth_novelty,
        pitch_deg=pitch_deg if upright and math.isfinite(pitch_deg) else None,
        upright=upright,
        agreement=float(tensors[AGREEMENT][0, 0]) if AGREEMENT in tensors else None,
        features=level.restore_vectors(tensors[FEATURES][0]) if FEATURES in tensors else None,
        instances=cache(instances) if manifest.range_weights else None,
        camera=level.lens.source if level.lens else level.upright,
        view_rad=view_angles_rad(level.upright, *level.upright_size),
        mount=mount_of(level.upright),
    )


def _restored(instance: Instance, level: Levelling, input_size: Size) -> Instance:
    """Moves an instance into the frame's own pixels, where its box holds its turned ellipse."""
    box = instance.box
    x, y = box.centre
    points = np.array([(x, y), (box.right, y), (x, box.bottom)])
    centre, side, foot = level.restore_points(points, input_size)
    sides = 2 * np.hypot(side - centre, foot - centre)
    return instance._replace(box=Box.around(*centre.tolist(), *sides.tolist()), foot_px=tuple(foot))
