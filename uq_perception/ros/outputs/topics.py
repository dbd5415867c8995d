"""The output topics, each computed only while it has a subscriber."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from nav_msgs.msg import MapMetaData, OccupancyGrid
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2
from std_msgs.msg import Header

from uq_perception.core.maps import MAPS
from uq_perception.io.messages.camera_info import camera_info_of
from uq_perception.io.messages.cloud import as_xyzirc
from uq_perception.io.messages.depth_image import in_millimetres
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import OBJECTS
from uq_perception.planning import clouds
from uq_perception.planning.blind_zone import BlindZone
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import CELL_M, NEAREST_M, TopDownView
from uq_perception.ros import conversions
from uq_perception.ros.optional import AUTOWARE_OBJECTS, autoware, vision, visualization
from uq_perception.ros.outputs.autoware import tracked_objects_message
from uq_perception.ros.outputs.objects import detections_message, markers_message, tracks_message
from uq_perception.ros.parameters import Parameters
from uq_perception.viz.planner_view import planner_view
from uq_perception.viz.preview import preview

ROAD_SUFFIX = "_road"
FROM_ABOVE = ("scan", "occupancy", AUTOWARE_OBJECTS)


@dataclass
class Answer:
    """One frame's result, and what several of its messages share."""

    header: Header
    result: Result
    parameters: Parameters
    blind_zone: BlindZone

    @cached_property
    def clouds(self) -> Clouds:
        return Clouds(self.result, self.blind_zone)

    @cached_property
    def top_down(self) -> TopDownView:
        return TopDownView(self.result, self.clouds)

    @cached_property
    def top_down_header(self) -> Header:
        """Names `base_frame` if the camera's place in it is known, or else the road frame."""
        own = self.header.frame_id.lstrip("/") + ROAD_SUFFIX
        frame = self.parameters.base_frame.lstrip("/") if self.result.view.frame.place else own
        return Header(stamp=self.header.stamp, frame_id=frame)


class Output(NamedTuple):
    """One topic: its type, what the stream must draw for it, and how its message is made."""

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
    return _image((name,), lambda answer: getattr(answer.result.maps, name))


def _depth(answer: Answer) -> np.ndarray:
    depth_m = answer.result.maps.depth
    return in_millimetres(depth_m) if answer.parameters.depth_encoding == "16UC1" else depth_m


def _cloud(points: Callable[[Answer], np.ndarray]) -> Output:
    def message(answer: Answer) -> Any:
        found = points(answer)
        found = as_xyzirc(found) if answer.parameters.point_type == "xyzirc" else found
        return conversions.cloud_message(answer.header, found)

    return Output(PointCloud2, clouds.NEEDS, message)


def _obstacles(answer: Answer) -> np.ndarray:
    if answer.parameters.point_type == "xyzirc":
        return answer.clouds.obstacles_for_clustering()
    return answer.clouds.obstacles()


def _camera_info(answer: Answer) -> Any:
    result = answer.result
    info = replace(camera_info_of(result.camera, result.size), r=result.view.lens.rotation)
    return conversions.camera_info_message(answer.header, info)


def _scan(answer: Answer) -> LaserScan | None:
    if (scan := answer.top_down.scan) is None:
        return None
    message = LaserScan(
        header=answer.top_down_header,
        angle_min=scan.first_rad,
        angle_max=scan.first_rad + (len(scan.ranges_m) - 1) * scan.step_rad,
        angle_increment=scan.step_rad,
        range_min=NEAREST_M,
        range_max=answer.result.settings.obstacle_range,
    )
    message.ranges.frombytes(scan.ranges_m.tobytes())
    return message


def _occupancy(answer: Answer) -> OccupancyGrid:
    """Returns the grid, which is centred on the origin of its frame."""
    header = answer.top_down_header
    cells = answer.top_down.occupancy
    height, width = cells.shape
    info = MapMetaData(map_load_time=header.stamp, resolution=CELL_M, width=width, height=height)
    info.origin.position.x = -width * CELL_M / 2
    info.origin.position.y = -height * CELL_M / 2
    return conversions.filled(OccupancyGrid, header, {"info": info, "data": cells.tobytes()})


def _objects(kind: Any, message: Callable[[Header, Result], Any], **options: bool) -> Output:
    return Output(kind, (OBJECTS,), lambda one: message(one.header, one.result), **options)


def _autoware_objects(answer: Answer) -> Any:
    from_rectified = answer.top_down.base_from_rectified
    return tracked_objects_message(answer.top_down_header, answer.result, from_rectified)


_BOUNDS = ("depth", "uncertainty")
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
    # The prediction has None for these two where the model has no class head.
    "classes": _image(("classes",), lambda answer: answer.result.prediction.classes),
    "class_confidence": _image(
        ("class_confidence",), lambda answer: answer.result.prediction.class_confidence
    ),
    "obstacles": _cloud(_obstacles)._replace(needs_sight=True),
    "free_space": _cloud(lambda answer: answer.clouds.free_space()),
    "points": _cloud(lambda answer: answer.clouds.points()),
    "scan": Output(LaserScan, clouds.NEEDS, _scan),
    "occupancy": Output(OccupancyGrid, clouds.NEEDS, _occupancy),
    "tracks": _objects(PointCloud2, tracks_message, needs_sight=True),
    "image": _image((), lambda answer: answer.result.rgb),
    "preview": _image(MAPS, lambda answer: preview(answer.result.rgb, answer.result.prediction)),
    "planner_view": _image(
        (OBJECTS, *clouds.NEEDS),
        lambda answer: planner_view(answer.result, answer.top_down),
    ),
}
if vision:
    OUTPUTS["objects"] = _objects(vision.Detection3DArray, detections_message, needs_sight=True)
if visualization:
    OUTPUTS["object_markers"] = _objects(visualization.MarkerArray, markers_message)
if autoware:
    OUTPUTS[AUTOWARE_OBJECTS] = Output(
        autoware.TrackedObjects, (OBJECTS, *clouds.NEEDS), _autoware_objects, needs_sight=True
    )
