"""What a frame costs the CPU outside the network, in the real node, on a drive with its speed."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from uq_perception.geometry.camera import Size, camera_from_fov, mounted, resized
from uq_perception.geometry.mount import Mount
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.topics import UNNAMED
from uq_perception.io.bags.writer import BASE_FRAME, write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.recording import WHOLE
from uq_perception.io.sample import Sample
from uq_perception.model.folder import ModelFolder
from uq_perception.ros.conversions import status_values
from uq_perception.ros.launching import NAME
from uq_perception.ros.parameters import Parameters
from uq_perception.system.file_cache import cache_folder, writable
from uq_perception.system.scratch import Scratch
from uq_perception.tools.benchmark.run import KITTI_SIZE, Rows, street_picture
from uq_perception.tools.demo.drive import leafy_street
from uq_perception.tools.demo.street import FRAME_S, SPEED_M_S
from uq_perception.tools.replay.record import Contents, replay

LOADS = {
    "maps": "depth uncertainty sky_mask anomaly_mask",
    "planner": "depth depth_lower depth_upper obstacles free_space tracks scan occupancy",
}
SIZES = (KITTI_SIZE, (1920, 1080))
FRAMES = 24  # of which the first half is left out, as the node settles
RENDERED_WIDTH_PX = 828


def host_rows(model: ModelFolder, backend: str) -> Rows:
    """Returns each load's CPU time for a frame, also in decodes of a JPEG of KITTI's size."""
    parameters = Parameters().changed({"model": str(model.path), "backend": backend})
    flags = CameraFlags(base_frame=BASE_FRAME)
    rows = []
    with _on_one_core():
        decode_ms = _decode_ms()
        for size in SIZES:
            with Scratch(writable(cache_folder())) as scratch:
                write_samples(_drive(size), scratch / "bag")
                for load, outputs in LOADS.items():
                    contents = Contents(outputs.split(), with_input=False)
                    replay(
                        scratch / "bag", scratch / load, flags, UNNAMED, WHOLE, parameters, contents
                    )
                    host_ms = _host_ms(scratch / load)
                    row = {"load": load, "frame": f"{size[0]}x{size[1]}"}
                    rows.append(row | {"host_ms": host_ms, "decodes": host_ms / decode_ms})
    return rows


@contextmanager
def _on_one_core() -> Iterator[None]:
    """The node inherits this, and then runs a network on the CPU in the calling thread alone."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _decode_ms() -> float:
    _, jpeg = cv2.imencode(".jpg", street_picture(KITTI_SIZE)[0])
    times_s = []
    for _ in range(100):
        start_s = time.thread_time()
        cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        times_s.append(time.thread_time() - start_s)
    return 1000 * float(np.median(times_s))


def _drive(size: Size) -> Iterator[Sample]:
    small = RENDERED_WIDTH_PX, round(RENDERED_WIDTH_PX * size[1] / size[0])
    camera = mounted(camera_from_fov(81, *small), Mount(1.65, 0, 0))
    street = leafy_street([], small)
    for number in range(FRAMES):
        time_s = number * FRAME_S
        speed_m_s = SPEED_M_S + 0.01 * (number % 2)  # one that never changes counts as frozen
        sample = street.sample(time_s, SPEED_M_S * time_s, speed_m_s, camera)
        rgb = cv2.resize(sample.rgb, size)
        yield replace(sample, rgb=rgb, camera=resized(camera, small, size), depth_m=None, sky=None)


def _host_ms(result: Path) -> float:
    with Bag(result) as bag:
        statuses = [one.message().status[0] for one in bag.records([f"/{NAME}/status"])]
    used_s = [float(status_values(status)["host_cpu_s"]) for status in statuses]
    return 1000 * float(np.diff(used_s[len(used_s) // 2 :]).mean())
