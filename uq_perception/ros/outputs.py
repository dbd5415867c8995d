"""The output topics, each computed only while it has a subscriber."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from uq_perception.messages.camera_info import camera_info_of
from uq_perception.ros.conversions import camera_info_message, cloud_message, image_message
from uq_perception.runtime.camera import Camera
from uq_perception.runtime.clouds import Clouds
from uq_perception.runtime.graph import Size, resize_image
from uq_perception.runtime.ground import Ground
from uq_perception.runtime.prediction import MAPS, Prediction
from uq_perception.runtime.preview import preview


@dataclass
class Result:
    """One rectified frame, and what several outputs share."""

    full_rgb: np.ndarray
    size: Size  # of the outputs, which `prediction` and `camera` are for
    prediction: Prediction
    camera: Camera
    rotation: tuple[float, ...]  # of the rectified camera from the one that TF knows
    ground: Ground | None
    bounds_m: tuple[np.ndarray, np.ndarray]
    confidence: float
    trusted: bool

    @cached_property
    def rgb(self) -> np.ndarray:
        return resize_image(self.full_rgb, self.size)

    @cached_property
    def clouds(self) -> Clouds:
        return Clouds(self.rgb, self.prediction, self.bounds_m, self.camera, self.ground)


class Output(NamedTuple):
    kind: Any
    needs: tuple[str, ...]  # of `maps.ALL_MAPS`
    value: Callable[[Result], Any]


_CLOUD = ("depth", "uncertainty", "lower", "sky", "anomaly")
OUTPUTS = {
    "camera_info": Output(CameraInfo, (), lambda r: camera_info_of(r.camera, r.size)),
    "depth": Output(Image, ("depth",), lambda r: r.prediction.depth),
    "uncertainty": Output(Image, ("uncertainty",), lambda r: r.prediction.uncertainty),
    "depth_lower": Output(Image, ("lower",), lambda r: r.bounds_m[0]),
    "depth_upper": Output(Image, ("upper",), lambda r: r.bounds_m[1]),
    "epistemic": Output(Image, ("epistemic",), lambda r: r.prediction.epistemic),
    "anomaly_score": Output(Image, ("anomaly_score",), lambda r: r.prediction.anomaly_score),
    "sky_mask": Output(Image, ("sky",), lambda r: r.prediction.sky),
    "anomaly_mask": Output(Image, ("anomaly",), lambda r: r.prediction.anomaly),
    "obstacles": Output(PointCloud2, _CLOUD, lambda r: r.clouds.obstacles()),
    "free_space": Output(PointCloud2, _CLOUD, lambda r: r.clouds.free_space(trusted=r.trusted)),
    "points": Output(PointCloud2, _CLOUD, lambda r: r.clouds.points()),
    "image": Output(Image, (), lambda r: r.rgb),
    "preview": Output(Image, MAPS, lambda r: preview(r.rgb, r.prediction)),
}
_MESSAGES: dict[type, Callable[[Header, Any], Any]] = {
    CameraInfo: camera_info_message,
    Image: image_message,
    PointCloud2: cloud_message,
}


def output_message(name: str, header: Header, result: Result) -> Any:
    return _MESSAGES[OUTPUTS[name].kind](header, OUTPUTS[name].value(result))
