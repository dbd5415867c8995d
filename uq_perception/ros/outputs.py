"""The output topics, each computed only while it has a subscriber."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from uq_perception.messages.camera_info import camera_info_of
from uq_perception.perception import clouds
from uq_perception.perception.clouds import Clouds
from uq_perception.perception.prediction import MAPS
from uq_perception.perception.preview import preview
from uq_perception.perception.result import Result
from uq_perception.perception.trust import shows_the_road
from uq_perception.ros.conversions import camera_info_message, cloud_message, image_message


class Output(NamedTuple):
    kind: Any
    needs: tuple[str, ...]  # of `MAPS`
    value: Callable[[Any], Any]  # of the `Result` or, for a cloud, of its `Clouds`


def _map(name: str) -> Output:
    return Output(Image, (name,), lambda result: getattr(result.prediction, name))


def _camera_info(result: Result) -> Any:
    return replace(camera_info_of(result.camera, result.size), r=result.view.lens.rotation)


OUTPUTS = {
    "camera_info": Output(CameraInfo, (), _camera_info),
    "depth": _map("depth"),
    "uncertainty": _map("uncertainty"),
    "depth_lower": Output(Image, ("depth", "uncertainty"), lambda result: result.lower_m),
    "depth_upper": Output(Image, ("depth", "uncertainty"), lambda result: result.upper_m),
    "epistemic": _map("epistemic"),
    "anomaly_score": _map("anomaly_score"),
    "sky_mask": _map("sky"),
    "anomaly_mask": _map("anomaly"),
    "classes": _map("classes"),
    "class_confidence": _map("class_confidence"),
    "obstacles": Output(PointCloud2, clouds.NEEDS, Clouds.obstacles),
    "free_space": Output(PointCloud2, clouds.FREE_SPACE_NEEDS, Clouds.free_space),
    "points": Output(PointCloud2, clouds.NEEDS, Clouds.points),
    "image": Output(Image, (), lambda result: result.rgb),
    "preview": Output(Image, MAPS, lambda result: preview(result.rgb, result.prediction)),
}
_MESSAGES: dict[type, Callable[[Header, Any], Any]] = {
    CameraInfo: camera_info_message,
    Image: image_message,
    PointCloud2: cloud_message,
}


def output_messages(
    names: Collection[str], header: Header, result: Result
) -> Iterator[tuple[str, Any]]:
    """Yields each topic's name and message.

    A blind or frozen camera gives no `obstacles` message at all. Any cloud, even an empty one,
    would keep a costmap current. Nor are there messages of classes from a model that has none.
    """
    frame_clouds = None
    for name in names:
        if name == "obstacles" and not shows_the_road(result.prediction.faults):
            continue
        output = OUTPUTS[name]
        source: Result | Clouds = result
        if output.kind is PointCloud2:
            source = frame_clouds = frame_clouds or Clouds(result)
        if (value := output.value(source)) is not None:
            yield name, _MESSAGES[output.kind](header, value)
