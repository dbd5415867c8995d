"""manifest.json: everything about a model that is not in its graph."""

import json
import math
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime import graph
from uq_perception.runtime.camera import Camera, scaled
from uq_perception.runtime.graph import Size, Tensors

FORMAT_VERSION = 1
PROTOTYPES = (1536, 512)
OTHER_VIEW_RAD = (0.05, 0.1)  # a view this far from the calibrated ones starts, then is, another


@dataclass(frozen=True)
class Calibration:
    """From the graph's scale to a standard deviation and to intervals, in log depth."""

    sigma_per_scale: float
    shift_start: float  # the frame's distance from the depth training data at which doubt begins
    shift_gain: float  # sigma added, in quadrature, for each unit of distance past that
    views_rad: list[list[float]]  # `view_angles_rad` of the cameras that it was measured on
    other_camera_sigma: float  # added, in quadrature, for any other camera
    probabilities: list[float]
    quantiles: list[float]  # of log(truth / depth) / sigma, at those probabilities
    drives: int  # that it was measured on

    def __post_init__(self) -> None:
        table = np.array([self.probabilities, self.quantiles], float)
        if not (np.diff(table) >= 0).all() or not self.sigma_per_scale > 0:
            raise ValueError("its calibration is not an ascending table with a positive scale")

    def camera_sigma(self, view_rad: tuple[float, ...]) -> float:
        """What a camera of this view adds, in quadrature, to the sigma of log depth."""
        gap_rad = np.abs(np.subtract(self.views_rad, view_rad)).max(axis=1).min()
        return float(np.interp(gap_rad, OTHER_VIEW_RAD, (0, self.other_camera_sigma)))

    def bounds(self, confidence: float) -> tuple[float, float]:
        """The central interval of this probability, in standard deviations. It holds zero."""
        most = round(1 - 2 * self.probabilities[0], 9)
        if not isinstance(confidence, Real) or not 0 < confidence <= most:
            raise PerceptionError(
                f"confidence must be over 0 and at most {most}, not {confidence!r}"
            )
        tails = (1 - confidence) / 2, (1 + confidence) / 2
        low, high = np.interp(tails, self.probabilities, self.quantiles).tolist()
        return min(low, 0.0), max(high, 0.0)


@dataclass(frozen=True)
class Manifest:
    method: str  # of `uncertainty`
    epistemic_method: str
    encoder: str
    encoder_revision: str
    focal_px: float  # of the canonical camera
    height_m: float
    input_sizes: list[Size]
    outputs: list[str]
    calibration: Calibration
    anomaly_threshold: float
    novelty_threshold: float
    training: dict[str, Any]  # the command, the data and its licence
    checksums: dict[str, str]  # SHA-256 by file name
    prototypes: tuple[int, int] = PROTOTYPES  # of the anomaly model: with depth truth, and without
    depth_scale: float | None = None  # from `fit`; it replaces the ratio of mounting heights
    depth_net_size: Size | None = None  # of a third-party depth net's input

    def log_metres_factor(self, camera: Camera) -> float:
        """Of metres over canonical depth, for the camera of an image at network size."""
        if self.depth_scale is None:
            return graph.log_metres_factor(camera, self.focal_px, self.height_m)
        return math.log(camera.fy / self.focal_px * self.depth_scale)

    def graph_inputs(self, rgb: np.ndarray, camera: Camera) -> Tensors:
        """For a rectified H x W x 3 frame."""
        frame = rgb.shape[1], rgb.shape[0]
        size = graph.input_size(self.input_sizes, frame, camera, self.focal_px)
        small = scaled(camera, size[0] / frame[0], size[1] / frame[1])
        return self.inputs_at(size, rgb, [small.cx, small.cy, self.log_metres_factor(small)])

    def inputs_at(self, size: Size, rgb: np.ndarray, camera_row: list[float]) -> Tensors:
        inputs: Tensors = {
            "image": graph.resize_image(rgb, size)[None],
            "camera": np.array([camera_row], np.float32),
        }
        if self.depth_net_size:
            inputs[graph.NET_IMAGE] = graph.resize_image(rgb, self.depth_net_size)[None]
        return inputs


def read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format_version")) != FORMAT_VERSION:
            raise PerceptionError(
                f"{path} has format version {version}, which is unknown here: upgrade uq_perception"
            )
        fields["calibration"] = Calibration(**fields["calibration"])
        fields["input_sizes"] = [(width, height) for width, height in fields["input_sizes"]]
        pairs = {
            name: tuple(fields[name])
            for name in ("prototypes", "depth_net_size")
            if fields.get(name)
        }
        return Manifest(**fields | pairs)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise PerceptionError(f"{path} is not a valid manifest: {error!r}") from None


def write_manifest(manifest: Manifest, path: Path) -> None:
    path.write_text(
        json.dumps({"format_version": FORMAT_VERSION} | asdict(manifest), indent=1) + "\n"
    )
