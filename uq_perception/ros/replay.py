"""A bag through a node of its own, over DDS, into a result bag."""

import logging
import os
from pathlib import Path
from typing import Any

from rclpy.node import Node
from tqdm import tqdm

from uq_perception.data.bag_camera import BagCamera
from uq_perception.data.bag_reader import Bag, Record
from uq_perception.data.bag_topics import Topics
from uq_perception.data.bag_writer import new_bag
from uq_perception.data.intrinsics import Intrinsics, required
from uq_perception.errors import PerceptionError
from uq_perception.ros.lidar_relay import LidarRelay
from uq_perception.ros.node import NAME
from uq_perception.ros.node_process import check_alive, isolate, node_process
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.player import Player
from uq_perception.ros.process import ros_context

KINDS = {name: f"sensor_msgs/msg/{output.kind.__name__}" for name, output in OUTPUTS.items()}
KINDS["status"] = "diagnostic_msgs/msg/DiagnosticArray"

log = logging.getLogger(__name__)


def replay(
    path: Path,
    out: Path,
    intrinsics: Intrinsics,
    topics: Topics,
    parameters: dict[str, object],
) -> int:
    """Write the input's topics and every output to `out`, and give the number of frames served."""
    isolate()
    namespace, served, status = f"/replay_{os.getpid()}", 0, b""
    parameters = parameters | {"rectified": not intrinsics.raw, "use_sim_time": True}
    with Bag(path) as bag, new_bag(out) as result, ros_context([]):
        camera = BagCamera(bag, intrinsics, topics)
        if not (camera.calibrated or intrinsics.given):
            required(None, camera.topic)
        with node_process(namespace, parameters) as process:
            node = Node("bag_player", namespace=namespace)
            player = Player(node, OUTPUTS, lambda: check_alive(process))
            lidar = LidarRelay(node, bag, camera.topic, topics.truth)
            player.wait_until_ready()
            with tqdm(desc="replaying", total=bag.counts[camera.topic], unit="frame") as progress:
                for record, answers in player.play(bag, camera, lidar):
                    result.write(record)
                    for name, cdr in (answers or {}).items():
                        result.write(Record(f"/{NAME}/{name}", KINDS[name], record.time_ns, cdr))
                    served += bool(answers)
                    status = answers["status"] if answers else status
                    progress.update(answers is not None)
            node.destroy_node()
        if not served:
            raise PerceptionError(f"no frame of {camera.topic} could be decoded")
    _log_live_check(Record("status", KINDS["status"], 0, status).message())
    return served


def _log_live_check(status: Any) -> None:
    values = {pair.key: pair.value for pair in status.status[0].values}
    if "lidar_scans" in values:
        text = (
            "over the last {lidar_scans} scans: coverage {lidar_coverage}, AbsRel {lidar_abs_rel}"
        )
        log.info("against the LiDAR, %s", text.format(**values))
