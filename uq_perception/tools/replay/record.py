"""Runs a bag through a node of its own, over DDS, into a result bag."""

import logging
import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from rclpy.node import Node
from tqdm import tqdm

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.camera import BagCamera
from uq_perception.io.bags.kinds import CLOUD, COMPRESSED, IMAGE
from uq_perception.io.bags.reader import Bag, Record
from uq_perception.io.bags.topics import Topics
from uq_perception.io.bags.writer import BagWriter, new_bag
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.recording import Skips, Span
from uq_perception.io.sample import no_intrinsics
from uq_perception.io.sources import within
from uq_perception.ros.conversions import status_values
from uq_perception.ros.inputs.subscription import name_of
from uq_perception.ros.launching import NAME
from uq_perception.ros.optional import AUTOWARE_OBJECTS, missing_topics
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.parameters import Parameters
from uq_perception.ros.process import ros_context
from uq_perception.tools.predict.rounding import rounded_record
from uq_perception.tools.replay.lidar_relay import LidarRelay
from uq_perception.tools.replay.node_process import check_alive, isolate, node_process
from uq_perception.tools.replay.player import STOP, Player

KINDS = {name: name_of(one.kind) for name, one in OUTPUTS.items() if name != AUTOWARE_OBJECTS}
KINDS["status"] = "diagnostic_msgs/msg/DiagnosticArray"
KINDS[STOP] = "std_msgs/msg/Bool"
LARGE_KINDS = (IMAGE, COMPRESSED, CLOUD)
# The replay's clock waits for the node, but `~/stop` also ages by the wall.
STOP_PATIENCE_S = 60.0

log = logging.getLogger(__name__)


class Watcher(Protocol):
    """Is shown each frame's status and its own `outputs`, whether or not they are recorded."""

    outputs: tuple[str, ...]

    def see(self, time_ns: int, answers: Mapping[str, Record]) -> None: ...


class Contents(NamedTuple):
    """What goes into a result bag, beside each frame's status."""

    outputs: Collection[str]
    with_input: bool = True  # its images and clouds; the small topics are always kept
    compress: bool = False


def replay(
    path: Path,
    out: Path,
    flags: CameraFlags,
    topics: Topics,
    span: Span,
    parameters: Parameters,
    contents: Contents,
    watchers: Sequence[Watcher] = (),
) -> Skips:
    if unknown := [name for name in contents.outputs if name not in KINDS]:
        cause = f"unknown output {unknown[0]!r}; choose from {', '.join(KINDS)}"
        raise PerceptionError(missing_topics().get(unknown[0], cause))
    wanted = set(contents.outputs).union(*(one.outputs for one in watchers))
    heard = [name for name in (*OUTPUTS, STOP) if name in wanted]
    if STOP in heard:
        max_age_s = max(parameters.max_frame_age, STOP_PATIENCE_S)
        parameters = parameters.changed({"max_frame_age": max_age_s})
    if parameters.asks_tf:
        flags = replace(flags, base_frame=flags.base_frame or parameters.base_frame)
    if parameters.camera_info_url and not flags.has_intrinsics:
        flags = replace(flags, info_file=parameters.camera_info_url)
    isolate()
    namespace = f"/replay_{os.getpid()}"
    with Bag(path) as bag, new_bag(out, compress=contents.compress) as result, ros_context([]):
        camera = BagCamera(bag, flags, topics, span)
        if not camera.has_intrinsics:
            raise no_intrinsics(f"{camera.topic} of {path}")
        frame = camera.frame(bag)
        numbers = within(camera.recording(), span, path).numbers.tolist()
        with node_process(namespace, _node_values(parameters, flags, camera)) as process:
            node = Node("bag_player", namespace=namespace)
            player = Player(node, camera, frame, heard, lambda: check_alive(process))
            lidar = LidarRelay(node, bag, camera, frame, topics.truth)
            player.wait_until_ready()
            played = player.play(bag, lidar, numbers)
            status = _record(played, len(numbers), result, contents, watchers)
            node.destroy_node()
    _log_checks(status)
    return player.skips


def _record(
    played: Iterable[Record | tuple[int, dict[str, bytes]]],
    frames: int,
    result: BagWriter,
    contents: Contents,
    watchers: Sequence[Watcher],
) -> bytes:
    """Writes what was played and answered. Returns the last status."""
    status = b""
    with tqdm(desc="replaying", total=frames, unit="frame") as progress:
        for item in played:
            if isinstance(item, Record):
                if item.cdr and (contents.with_input or item.kind not in LARGE_KINDS):
                    result.write(item)
                continue
            time_ns, answers = item
            records = {
                name: Record(f"/{NAME}/{name}", KINDS[name], time_ns, cdr)
                for name, cdr in answers.items()
            }
            for name, record in records.items():
                if name == "status" or name in contents.outputs:
                    result.write(rounded_record(record) if contents.compress else record)
            for watcher in watchers if records else ():
                watcher.see(time_ns, records)
            status = answers.get("status", status)
            progress.update()
    return status


def _node_values(
    parameters: Parameters, flags: CameraFlags, camera: BagCamera
) -> dict[str, object]:
    """Returns the node's parameters. It gets the mount as numbers, so it needs no tf2_ros."""
    mount = camera.mount.with_defaults(parameters.mount)
    place = camera.place or parameters.place
    return dict(parameters) | {
        "camera_height": mount.height_m or 0.0,
        "camera_pitch": math.nan if mount.pitch_deg is None else mount.pitch_deg,
        "camera_roll": math.nan if mount.roll_deg is None else mount.roll_deg,
        **dict(zip(("camera_x", "camera_y", "camera_yaw"), place or (), strict=False)),
        "base_frame": flags.base_frame or parameters.base_frame,
        "rectified": parameters.rectified and not flags.raw,
        "camera_info_url": "",  # the player sends it
        "image_transport": "raw",  # the player decodes
        "autostart": True,
        "use_sim_time": True,
    }


def _log_checks(status: bytes) -> None:
    values = status_values(Record("status", KINDS["status"], 0, status).message().status[0])
    if "self_calibration" in values:
        found = [f"{key} {value}" for key, value in values.items() if key.startswith("measured_")]
        log.info("self-calibration: %s", ", ".join([values["self_calibration"], *found]))
    if "lidar_scans" in values:
        figures = (values[f"lidar_{name}"] for name in ("scans", "coverage", "abs_rel"))
        log.info("against the LiDAR, over the last %s scans: coverage %s, AbsRel %s", *figures)
