"""`benchmark`: our call beside the peer's, and the node under load."""

import logging
import os
import platform
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from uq_perception.data.datasets.street import open_street
from uq_perception.geometry.camera import Camera, Size, scaled
from uq_perception.geometry.images import image_size
from uq_perception.geometry.rectify import Lens
from uq_perception.inference.model import Model
from uq_perception.model.folder import ModelFolder
from uq_perception.perception.frame import Frame
from uq_perception.perception.stream import CameraStream
from uq_perception.system.stopwatch import Stopwatch

KITTI_SIZE, KITTI_CAMERA = (1242, 375), Camera(721.5, 721.5, 609.6, 172.9)
PEER_SIZE = (518, 518)
RATES_HZ = (2, 10, 30, 60)  # the first is one that a CPU keeps up with
LARGE_FRAMES = (((1920, 1080), 10), ((3840, 2160), 2))  # with a rate that leaves the node idle
WARM_UP_ROUNDS = 2
CPU_REST_S = 0.1  # torch's idle threads spin for a while, which the next call would pay for
OURS, DEPTH_ALONE, PEER_518, PEER_OURS = (
    "all outputs",
    "depth net alone",
    "peer at 518 x 518",
    "peer at our input size",
)

Picture = tuple[np.ndarray, Camera]
# From a model folder, a backend, frames with their rates, and seconds a rate, to a row a rate.
LoadTest = Callable[[Path, str, list[tuple[Picture, int]], float], list[dict[str, Any]]]

log = logging.getLogger(__name__)


def _frame(size: Size) -> Picture:
    (sample,) = open_street(1)
    zoom = size[0] / KITTI_SIZE[0]
    camera = scaled(KITTI_CAMERA, zoom, zoom)
    return cv2.resize(sample.rgb, size), Camera(camera.fx, camera.fy, camera.cx, 0.46 * size[1])


def interleaved_ms(
    calls: dict[str, Callable[[], object]], rounds: int, rest_s: float
) -> dict[str, list[float]]:
    """Times the calls in a new order each round, so that drift and heat fall on all alike."""
    times_ms: dict[str, list[float]] = {name: [] for name in calls}
    rng = np.random.default_rng(0)
    for _ in tqdm(range(WARM_UP_ROUNDS + rounds), "timing", unit="round"):
        for name in rng.permutation(list(calls)):
            time.sleep(rest_s)
            start_s = time.perf_counter()
            calls[name]()
            times_ms[name].append(1000 * (time.perf_counter() - start_s))
    return {name: times[WARM_UP_ROUNDS:] for name, times in times_ms.items()}


def _hardware(gpu: str | None) -> str:
    names = (
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    cpu = next(names, platform.machine()).split(":")[-1].strip()
    return f"{len(os.sched_getaffinity(0))} cores of {cpu}; {gpu or 'no GPU used'}"


def run_benchmark(
    model: ModelFolder, backend: str, rounds: int, seconds: float, load_test: LoadTest | None
) -> dict[str, Any]:
    """Times the model. What needs a missing torch or `load_test` is listed as left out."""
    stream = CameraStream(Model(model, backend))
    backend = stream.model.runner.name
    gpu = stream.model.runner.gpu
    manifest = model.manifest
    rgb, camera = _frame(KITTI_SIZE)
    frame = Frame(rgb, Lens(camera, camera))
    frames = [((rgb, camera), rate_hz) for rate_hz in RATES_HZ]
    large = [(_frame(size), rate_hz) for size, rate_hz in LARGE_FRAMES]
    sizes = [
        manifest.input_size(lens, image_size(image)) for (image, lens), _ in (frames[0], *large)
    ]
    watches: list[Stopwatch] = []

    def ours() -> None:
        watches.append(Stopwatch())
        stream.process(frame, watch=watches[-1])

    calls: dict[str, Callable[[], object]] = {OURS: ours}
    result: dict[str, Any] = {"hardware": _hardware(gpu), "backend": backend, "left_out": []}
    with tempfile.TemporaryDirectory() as scratch:
        stand_in = None
        if find_spec("torch") and find_spec("transformers"):
            import torch

            from uq_perception.evaluation.benchmark_nets import (
                Peer,
                StandIn,
                depth_alone,
                variant_folder,
            )

            if gpu and not torch.cuda.is_available():
                result["left_out"].append("the peer: this torch cannot use the GPU")
            else:
                peer = Peer(gpu=bool(gpu))
                calls |= {PEER_518: peer.at(PEER_SIZE), PEER_OURS: peer.at(sizes[0])}
            if manifest.depth_net_size:
                result["left_out"].append("the depth net alone: it is a third party's")
            else:
                alone = CameraStream(depth_alone(model, backend, sizes[0], Path(scratch, "a")))
                calls[DEPTH_ALONE] = lambda: alone.process(frame, ["depth"])
            stand_in = variant_folder(model, StandIn, sizes, Path(scratch, "b"))
        else:
            result["left_out"].append("the peer, the depth net alone and the stand-in: no torch")

        times_ms = interleaved_ms(calls, rounds, 0 if gpu else CPU_REST_S)
        medians = {name: float(np.median(times)) for name, times in times_ms.items()}
        result["input_size"] = sizes[0]
        result["calls"] = [
            {
                "call": name,
                "p50_ms": medians[name],
                "p99_ms": float(np.percentile(times, 99)),
                "ours_over_it": medians[OURS] / medians[name],
            }
            for name, times in times_ms.items()
        ]
        result["stages_ms"] = {
            stage: float(np.median([watch.stages_ms[stage] for watch in watches[WARM_UP_ROUNDS:]]))
            for stage in watches[0].stages_ms
        }

        result["node"] = []
        if load_test is None:
            result["left_out"].append("the node: no ROS")
            return result
        runs = [("real", model.path, backend, frames)]
        if stand_in:  # which is a graph alone, so torch cannot load it
            graph_backend = "cpu" if backend == "torch" else backend
            runs.append(("stand-in", stand_in.path, graph_backend, frames + large))
        for name, path, its_backend, loads in runs:
            log.info("loading the node with the %s model", name)
            rows = load_test(path, its_backend, loads, seconds)
            result["node"] += [{"model": name} | row for row in rows]
    return result


def _table(rows: list[dict[str, Any]]) -> list[str]:
    def cell(value: object) -> str:
        return f"{value:.{2 if value < 10 else 1}f}" if isinstance(value, float) else str(value)

    lines = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def as_text(result: dict[str, Any]) -> str:
    stages = ", ".join(f"{stage} {ms:.1f} ms" for stage, ms in result["stages_ms"].items())
    lines = [
        f"backend {result['backend']}; {result['hardware']}",
        "a {} x {} frame, at an input size of {} x {}".format(*KITTI_SIZE, *result["input_size"]),
        "",
        *_table(result["calls"]),
        f"by stage: {stages}",
    ]
    if result["node"]:
        lines += ["", *_table(result["node"])]
    return "\n".join([*lines, *(f"left out: {cause}" for cause in result["left_out"])])
