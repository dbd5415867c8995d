"""A bag through a node of its own, over DDS, into a result bag."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from rclpy.node import Node
from tqdm import tqdm

from uq_perception.data.bag_camera import BagCamera
from uq_perception.data.bag_reader import Bag, Record
from uq_perception.data.bag_writer import new_bag
from uq_perception.data.intrinsics import Intrinsics, required
from uq_perception.errors import PerceptionError
from uq_perception.ros.node import NAME
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.player import Player
from uq_perception.ros.process import ros_context
from uq_perception.ros.transport import PROFILE_VARIABLES

KINDS = {name: f"sensor_msgs/msg/{output.kind.__name__}" for name, output in OUTPUTS.items()}
KINDS["status"] = "diagnostic_msgs/msg/DiagnosticArray"


def _isolate() -> None:
    """Stay on this machine, and out of the domain of a vehicle that may be running on it."""
    others = [n for n in range(1, 101) if str(n) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = str(secrets.choice(others))
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *PROFILE_VARIABLES):
        os.environ.pop(name, None)


@contextmanager
def _node_process(
    namespace: str, parameters: dict[str, object]
) -> Iterator[subprocess.Popen[bytes]]:
    command = [
        sys.executable,
        "-m",
        "uq_perception",
        "node",
        "--ros-args",
        "-r",
        f"__ns:={namespace}",
    ]
    for name, value in parameters.items():
        quoted = yaml.safe_dump(value, default_style='"', allow_unicode=True, width=10**6).strip()
        command += ["-p", f"{name}:={quoted if isinstance(value, str) else value}"]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()


def replay(
    path: Path,
    out: Path,
    intrinsics: Intrinsics,
    image_topic: str | None,
    parameters: dict[str, object],
) -> int:
    """Write the input's topics and every output to `out`, and give the number of frames served."""
    _isolate()
    namespace, served = f"/replay_{os.getpid()}", 0
    parameters = parameters | {"rectified": not intrinsics.raw, "use_sim_time": True}
    with Bag(path) as bag, new_bag(out) as result, ros_context([]):
        camera = BagCamera(bag, intrinsics, image_topic)
        if not (camera.calibrated or intrinsics.given):
            required(None, camera.topic)
        with _node_process(namespace, parameters) as process:

            def check() -> None:
                if process.poll() is not None:
                    raise PerceptionError(f"the node ended with status {process.returncode}")

            node = Node("bag_player", namespace=namespace)
            player = Player(node, OUTPUTS, check)
            player.wait_until_ready()
            with tqdm(desc="replaying", total=bag.counts[camera.topic], unit="frame") as progress:
                for record, answers in player.play(bag, camera):
                    result.write(record)
                    for name, cdr in (answers or {}).items():
                        result.write(Record(f"/{NAME}/{name}", KINDS[name], record.time_ns, cdr))
                    served += bool(answers)
                    progress.update(answers is not None)
            node.destroy_node()
        if not served:
            raise PerceptionError(f"no frame of {camera.topic} could be decoded")
    return served
