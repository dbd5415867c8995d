"""What the network says of one frame, in one form for every architecture."""

import math
from dataclasses import dataclass

import numpy as np

from uq_perception.core.classes import UNLABELLED
from uq_perception.geometry.camera import Size, horizon_row, mount_of, resized, view_angles_rad
from uq_perception.geometry.levelling import Levelling
from uq_perception.geometry.mount import Mount
from uq_perception.model.graph import AGREEMENT, FEATURES, HORIZON_UNIT_PX, Tensors
from uq_perception.model.manifest import Manifest

# In place of the heads that architecture 1 lacks: no class, no dirt, no horizon, and upright.
ABSENT_OUTPUTS: Tensors = {
    "class_id": np.full((1, 1, 1, 1), UNLABELLED, np.float32),
    "class_probability": np.ones((1, 1, 1, 1), np.float32),
    "soil_logit": np.full((1, 1, 1, 1), -1, np.float32),
    "orientation": np.array([[np.nan, 0]], np.float32),
}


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
    class_id: np.ndarray  # uint8
    class_probability: np.ndarray
    soil_logit: np.ndarray
    novelty: float  # the frame's distance from all training frames
    depth_novelty: float  # and from those with depth
    pitch_deg: float | None  # by the horizon in the picture
    upright: bool
    agreement: float | None  # of a relative depth net with our own
    features: np.ndarray | None  # h x w x C, if they were asked for
    view_rad: tuple[float, ...]  # of the levelled frame that the network was shown
    mount: Mount  # that it was told


def network_output(
    tensors: Tensors, manifest: Manifest, level: Levelling, input_size: Size
) -> NetworkOutput:
    """Reads the graph's outputs for a frame that was levelled, and resized to `input_size`."""
    tensors = ABSENT_OUTPUTS | tensors

    def plane(name: str) -> np.ndarray:
        return level.restore(tensors[name][0, 0], nearest=name == "class_id")

    novelty, depth_novelty = tensors["novelty"][0].tolist()
    horizon_offset, turned = tensors["orientation"][0].tolist()
    camera = resized(level.upright, level.upright_size, input_size)
    row = horizon_row(camera) + horizon_offset * HORIZON_UNIT_PX
    pitch_deg = math.degrees(math.atan((camera.cy - row) / camera.fy))
    upright = turned < 0.5
    return NetworkOutput(
        log_depth=plane("log_depth"),
        log_error_scale=plane("log_scale"),
        epistemic=plane("epistemic"),
        sky_logit=plane("sky_logit"),
        anomaly_score=plane("anomaly_score"),
        anomaly_threshold=manifest.anomaly_threshold,
        class_id=plane("class_id").astype(np.uint8),
        class_probability=plane("class_probability"),
        soil_logit=plane("soil_logit"),
        novelty=novelty,
        depth_novelty=depth_novelty,
        pitch_deg=pitch_deg if upright and math.isfinite(pitch_deg) else None,
        upright=upright,
        agreement=float(tensors[AGREEMENT][0, 0]) if AGREEMENT in tensors else None,
        features=level.restore_vectors(tensors[FEATURES][0]) if FEATURES in tensors else None,
        view_rad=view_angles_rad(level.upright, *level.upright_size),
        mount=mount_of(level.upright),
    )
