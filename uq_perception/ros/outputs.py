"""The output topics, each computed only while it has a subscriber."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2
from std_msgs.msg import Header

from uq_perception.core.maps import MAPS
from uq_perception.io.messages.camera_info import camera_info_of
from uq_perception.io.messages.cloud import as_xyzirc
from uq_perception.io.messages.depth_image import in_millimetres
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import OBJECTS
from uq_perception.planning import clouds
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import TopDownView
from uq_perception.ros import conversions
from uq_perception.ros.object_messages import detections_message, markers_message, track_points
from uq_perception.ros.optional import messages_of
from uq_perception.ros.parameters import Parameters
from uq_perception.viz.planner_view import planner_view
from uq_perception.viz.preview import preview

ROAD_SUFFIX = "_road"
FROM_ABOVE = ("scan", "occupancy")


@dataclass
class Answer:
    """One frame's result, and what several of its messages share."""

    header: Header
    result: Result
    parameters: Parameters

    @cached_property
    def clouds(self) -> Clouds:
        return Clouds(self.result)

    @cached_property
    def ground(self) -> TopDownView:
        return TopDownView(self.result, self.clouds)

    @cached_property
    def ground_header(self) -> Header:
        """In `base_frame` if the camera's place in it is known, or else in the road frame."""
        own = self.header.frame_id.lstrip("/") + ROAD_SUFFIX
        frame = self.parameters.base_frame.lstrip("/") if self.result.view.frame.place else own
        return Header(stamp=self.header.stamp, frame_id=frame)


class Output(NamedTuple):
    kind: Any
    needs: tuple[str, ...]  # of `MAPS`, or `OBJECTS`
    message: Callable[[Answer], Any]  # None to publish nothing
    needs_sight: bool = False  # even an empty message would tell a planner that it can see


def _image(needs: tuple[str, ...], pixels: Callable[[Answer], np.ndarray | None]) -> Output:
    def message(answer: Answer) -> Any:
        found = pixels(answer)
        return None if found is None else conversions.image_message(answer.header, found)

    return Output(Image, needs, message)


def _map(name: str) -> Output:
    return _image((name,), lambda answer: getattr(answer.result.prediction, name))


def _depth(answer: Answer) -> np.ndarray:
    depth_m = answer.result.prediction.depth
    return in_millimetres(depth_m) if answer.parameters.depth_encoding == "16UC1" else depth_m


def _cloud(needs: tuple[str, ...], points: Callable[[Clouds], np.ndarray]) -> Output:
    def message(answer: Answer) -> Any:
        found = points(answer.clouds)
        found = as_xyzirc(found) if answer.parameters.point_type == "xyzirc" else found
        return conversions.cloud_message(answer.header, found)

    return Output(PointCloud2, needs, message)


def _camera_info(answer: Answer) -> Any:
    result = answer.result
    info = replace(camera_info_of(result.camera, result.size), r=result.view.lens.rotation)
    return conversions.camera_info_message(answer.header, info)


def _scan(answer: Answer) -> Any:
    return (scan := answer.ground.scan) and conversions.scan_message(answer.ground_header, scan)


def _occupancy(answer: Answer) -> Any:
    return conversions.grid_message(answer.ground_header, answer.ground.occupancy)


def _tracks(answer: Answer) -> Any:
    return conversions.cloud_message(answer.header, track_points(answer.result))


_BOUNDS, _OBJECTS = ("depth", "uncertainty"), (OBJECTS,)
OUTPUTS = {
    "camera_info": Output(CameraInfo, (), _camera_info),
    "depth": _image(("depth",), _depth),
    "uncertainty": _map("uncertainty"),
    "depth_lower": _image(_BOUNDS, lambda answer: answer.result.lower_m),
    "depth_upper": _image(_BOUNDS, lambda answer: answer.result.upper_m),
    "epistemic": _map("epistemic"),
    "anomaly_score": _map("anomaly_score"),
    "sky_mask": _map("sky"),
    "anomaly_mask": _map("anomaly"),
    "classes": _map("classes"),
    "class_confidence": _map("class_confidence"),
    "obstacles": _cloud(clouds.NEEDS, Clouds.obstacles)._replace(needs_sight=True),
    "free_space": _cloud(clouds.FREE_SPACE_NEEDS, Clouds.free_space),
    "points": _cloud(clouds.NEEDS, Clouds.points),
    "scan": Output(LaserScan, clouds.FREE_SPACE_NEEDS, _scan),
    "occupancy": Output(OccupancyGrid, clouds.FREE_SPACE_NEEDS, _occupancy),
    "tracks": Output(PointCloud2, _OBJECTS, _tracks, needs_sight=True),
    "image": _image((), lambda answer: answer.result.rgb),
    "preview": _image(MAPS, lambda answer: preview(answer.result.rgb, answer.result.prediction)),
    "planner_view": _image(
        (OBJECTS, *clouds.FREE_SPACE_NEEDS),
        lambda answer: planner_view(answer.result, answer.ground),
    ),
}
if vision := messages_of("vision_msgs"):
    OUTPUTS["objects"] = Output(
        vision.Detection3DArray,
        _OBJECTS,
        lambda answer: detections_message(answer.header, answer.result),
        needs_sight=True,
    )
if visualization := messages_of("visualization_msgs"):
    OUTPUTS["object_markers"] = Output(
        visualization.MarkerArray,
        _OBJECTS,
        lambda answer: markers_message(answer.header, answer.result),
    )


def output_messages(names: Collection[str], answer: Answer) -> Iterator[tuple[str, Any]]:
    """Yields the name and message of each topic that has one for this frame."""
    sees = answer.result.faults.image_is_live
    for name in names:
        output = OUTPUTS[name]
        if (sees or not output.needs_sight) and (message := output.message(answer)) is not None:
            yield name, message
