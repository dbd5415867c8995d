"""Runs a bag through a node of its own, over DDS, into a result bag."""

import logging
import math
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from rclpy.node import Node
from tqdm import tqdm

from uq_perception.data.bags.camera import BagCamera
from uq_perception.data.bags.reader import Bag, Record
from uq_perception.data.bags.topics import Topics
from uq_perception.data.bags.writer import new_bag
from uq_perception.data.camera_flags import CameraFlags
from uq_perception.data.sample import no_intrinsics
from uq_perception.errors import PerceptionError
from uq_perception.ros.conversions import status_values
from uq_perception.ros.node import NAME
from uq_perception.ros.optional import missing_topics
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.parameters import Parameters
from uq_perception.ros.process import ros_context
from uq_perception.ros.replay.lidar_relay import LidarRelay
from uq_perception.ros.replay.node_process import check_alive, isolate, node_process
from uq_perception.ros.replay.player import Player

KINDS = {
    name: f"{output.kind.__module__.partition('.')[0]}/msg/{output.kind.__name__}"
    for name, output in OUTPUTS.items()
} | {"status": "diagnostic_msgs/msg/DiagnosticArray"}

log = logging.getLogger(__name__)


def replay(
    path: Path,
    out: Path,
    flags: CameraFlags,
    topics: Topics,
    parameters: Parameters,
    outputs: Collection[str],
) -> int:
    """Writes the input's topics, `outputs` and each status to `out`. Counts the frames served."""
    if unknown := [name for name in outputs if name not in KINDS]:
        cause = f"unknown output {unknown[0]!r}; choose from {', '.join(KINDS)}"
        raise PerceptionError(missing_topics().get(unknown[0], cause))
    recorded = [name for name in OUTPUTS if name in outputs]
    if parameters.asks_tf:
        flags = replace(flags, base_frame=flags.base_frame or parameters.base_frame)
    isolate()
    namespace = f"/replay_{os.getpid()}"
    served = 0
    status = b""
    with Bag(path) as bag, new_bag(out) as result, ros_context([]):
        camera = BagCamera(bag, flags, topics)
        if not (camera.has_intrinsics or flags.has_intrinsics or parameters.camera_info_url):
            raise no_intrinsics(camera.topic)
        with node_process(namespace, _node_values(parameters, flags, camera)) as process:
            node = Node("bag_player", namespace=namespace)
            player = Player(node, camera, recorded, lambda: check_alive(process))
            lidar = LidarRelay(node, bag, camera.topic, topics.truth)
            player.wait_until_ready()
            with tqdm(desc="replaying", total=bag.counts[camera.topic], unit="frame") as progress:
                for record, answers in player.play(bag, lidar):
                    result.write(record)
                    for name, cdr in (answers or {}).items():
                        result.write(Record(f"/{NAME}/{name}", KINDS[name], record.time_ns, cdr))
                    served += bool(answers)
                    status = answers["status"] if answers else status
                    progress.update(answers is not None)
            node.destroy_node()
        if not served:
            raise PerceptionError(f"no frame of {camera.topic} could be decoded")
    _log_checks(Record("status", KINDS["status"], 0, status).message())
    return served


def _node_values(
    parameters: Parameters, flags: CameraFlags, camera: BagCamera
) -> dict[str, object]:
    """Returns the node's parameters. It gets the mount as numbers, so it needs no tf2_ros."""
    mount, place = camera.mount.over(parameters.mount), camera.place or parameters.place
    return dict(parameters) | {
        "camera_height": mount.height_m or 0.0,
        "camera_pitch": math.nan if mount.pitch_deg is None else mount.pitch_deg,
        "camera_roll": math.nan if mount.roll_deg is None else mount.roll_deg,
        **dict(zip(("camera_x", "camera_y", "camera_yaw"), place or (), strict=False)),
        "base_frame": flags.base_frame or parameters.base_frame,
        "rectified": parameters.rectified and not flags.raw,
        "camera_info_url": "" if flags.has_intrinsics else parameters.camera_info_url,
        "image_transport": "raw",  # the player decodes
        "autostart": True,
        "use_sim_time": True,
    }


def _log_checks(status: Any) -> None:
    values = status_values(status.status[0])
    if "self_calibration" in values:
        found = [f"{key} {value}" for key, value in values.items() if key.startswith("measured_")]
        log.info("self-calibration: %s", ", ".join([values["self_calibration"], *found]))
    if "lidar_scans" in values:
        text = (
            "over the last {lidar_scans} scans: coverage {lidar_coverage}, AbsRel {lidar_abs_rel}"
        )
        log.info("against the LiDAR, %s", text.format(**values))
