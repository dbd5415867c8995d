"""`benchmark`: our call beside the peer's, and the node under load."""

import logging
import os
import platform
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from tqdm import tqdm

from uq_perception.core.frame import Frame
from uq_perception.geometry.camera import Camera, Size, scaled
from uq_perception.geometry.images import image_size
from uq_perception.geometry.rectify import Lens
from uq_perception.inference.backends import BACKENDS
from uq_perception.inference.backends.runner import Job
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.inference.maps import ALL_MAPS, SOME_CONSTANTS, Request
from uq_perception.model.folder import FAST_MODEL, ModelFolder
from uq_perception.model.inputs import graph_inputs, network_size
from uq_perception.pipeline.stream import CameraStream
from uq_perception.system.file_cache import cache_folder
from uq_perception.system.scratch import Scratch
from uq_perception.system.stopwatch import Stopwatch
from uq_perception.tools.demo.street import open_street

KITTI_SIZE, KITTI_CAMERA = (1242, 375), Camera(721.5, 721.5, 609.6, 172.9)
PEER_SIZE = (518, 518)
RATES_HZ = (2, 10, 30, 60)  # the first is one that a CPU keeps up with
LARGE_FRAMES = (((1920, 1080), 10), ((3840, 2160), 2))  # with a rate that leaves the node idle
RIG_CAMERAS = 6
CPU_RIG_HZ, GPU_RIG_HZ = 4, 30  # of each camera: more than a CPU serves
WARM_UP_ROUNDS = 2
FAST, BATCHED = "fast model, all outputs", "six frames in a batch, engine alone"
CPU_REST_S = 0.1  # torch's idle threads spin for a while, which the next call would pay for
OURS, DEPTH_ALONE, PEER_518, PEER_OURS = (
    "all outputs",
    "depth net alone",
    "peer at 518 x 518",
    "peer at our input size",
)

Picture = tuple[np.ndarray, Camera]
Rows = list[dict[str, Any]]


class Call(NamedTuple):
    run: Callable[[], object]
    runtime: str


class LoadTests(Protocol):
    """What `ros.replay.load` offers, where there is a ROS."""

    def load_test(
        self, model: Path, backend: str, frames: list[tuple[Picture, int]], seconds: float
    ) -> Rows: ...

    def rig_test(
        self,
        model: Path,
        backend: str,
        picture: Picture,
        cameras: int,
        rate_hz: int,
        seconds: float,
    ) -> Rows: ...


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
    model: ModelFolder, backend: str, rounds: int, seconds: float, loads: LoadTests | None
) -> dict[str, Any]:
    """Times the model. What needs a missing torch or `loads` is listed as left out."""
    stream = CameraStream(LoadedModel(model, backend))
    picture = rgb, camera = _frame(KITTI_SIZE)
    frame = Frame(rgb, Lens(camera, camera))
    stream.process(frame)  # after which the backend is the one that works
    runner = stream.model.runner
    large = [(_frame(size), rate_hz) for size, rate_hz in LARGE_FRAMES]
    pictures = [picture, *(one for one, _ in large)]
    sizes = [network_size(model.manifest, lens, image_size(image)) for image, lens in pictures]
    watches: list[Stopwatch] = []

    def ours() -> None:
        watches.append(Stopwatch())
        stream.process(frame, watch=watches[-1])

    result: dict[str, Any] = {
        "hardware": _hardware(runner.gpu),
        "backend": runner.name,
        "input_size": sizes[0],
        "left_out": [runner.fallback] * bool(runner.fallback),
    }
    calls = {OURS: Call(ours, _runtime(stream.model))}
    if runner.gpu:
        calls[BATCHED] = _batched(LoadedModel(model, runner.name, RIG_CAMERAS), picture)
    with Scratch(cache_folder()) as scratch:
        stand_in = None
        if find_spec("torch") and find_spec("transformers"):
            from uq_perception.tools.benchmark.nets import StandIn, variant_folder

            calls |= _others(model, stream.model, frame, sizes[0], scratch, result["left_out"])
            stand_in = variant_folder(model, StandIn, sizes, Path(scratch, "b"))
        else:
            result["left_out"].append("the peer, the depth net alone and the stand-in: no torch")

        result["calls"] = _timed(calls, rounds, 0 if runner.gpu else CPU_REST_S)
        result["stages_ms"] = {
            stage: float(np.median([watch.stages_ms[stage] for watch in watches[WARM_UP_ROUNDS:]]))
            for stage in watches[0].stages_ms
        }
        calls.clear()  # and their memory, before the nodes need it

        result |= {"node": [], "rig": []}
        if loads is None:
            result["left_out"].append("the node: no ROS")
            return result
        frames = [(picture, rate_hz) for rate_hz in RATES_HZ]
        runs = [("real", model.path, backend, frames)]
        if stand_in:  # which is a graph alone, so torch cannot load it
            graph_backend = "cpu" if runner.name == "torch" else backend
            runs.append(("stand-in", stand_in.path, graph_backend, frames + large))
        for name, path, its_backend, its_frames in runs:
            log.info("loading the node with the %s model", name)
            rows = loads.load_test(path, its_backend, its_frames, seconds)
            result["node"] += [{"model": name} | row for row in rows]
    log.info("loading %d cameras, on one node and on one each", RIG_CAMERAS)
    rate_hz = GPU_RIG_HZ if runner.gpu else CPU_RIG_HZ
    result["rig"] = loads.rig_test(model.path, backend, picture, RIG_CAMERAS, rate_hz, 3 * seconds)
    return result


def _runtime(model: LoadedModel) -> str:
    name = model.runner.name
    return f"{'onnxruntime' if name == 'cpu' else name}, {model.runner.precision}"


def _batched(model: LoadedModel, picture: Picture) -> Call:
    """The engine's part for a whole rig: from its inputs on the host to all maps on the host."""
    request = Request(frozenset(ALL_MAPS), KITTI_SIZE, SOME_CONSTANTS)
    jobs = [Job(graph_inputs(model.manifest, *picture), request, Stopwatch())] * RIG_CAMERAS
    model.runner(jobs)
    return Call(lambda: model.runner(jobs), _runtime(model))


def _others(
    folder: ModelFolder,
    model: LoadedModel,
    frame: Frame,
    size: Size,
    scratch: Path,
    left_out: list[str],
) -> dict[str, Call]:
    """Returns the calls that need torch to be set up."""
    import torch

    from uq_perception.tools.benchmark.nets import Peer, depth_alone

    calls, backend = {}, model.runner.name
    if backend not in BACKENDS:
        backend = "auto"
    if not folder.manifest.fast:
        fast = CameraStream(LoadedModel(ModelFolder(FAST_MODEL), backend))
        fast.process(frame)
        calls[FAST] = Call(lambda: fast.process(frame), _runtime(fast.model))
    if folder.manifest.depth_net_size or folder.manifest.fast:
        left_out.append("the depth net alone: it is a third party's, or a fast model's")
    else:
        alone = CameraStream(depth_alone(folder, backend, size, scratch / "a"))
        calls[DEPTH_ALONE] = Call(lambda: alone.process(frame, ["depth"]), _runtime(alone.model))
    peer = Peer()
    for name, its_size in ((PEER_OURS, size), (PEER_518, PEER_SIZE)):
        if not model.runner.gpu:
            calls[name] = Call(peer.in_onnxruntime(its_size, scratch), "onnxruntime, fp32")
        elif torch.cuda.is_available():
            calls[name] = Call(peer.on_gpu(its_size), "eager torch, fp16")
        else:
            left_out.append(f"the {name}: this torch cannot use the GPU")
    return calls


def _timed(calls: dict[str, Call], rounds: int, rest_s: float) -> list[dict[str, Any]]:
    times_ms = interleaved_ms({name: call.run for name, call in calls.items()}, rounds, rest_s)
    medians = {name: float(np.median(times)) for name, times in times_ms.items()}
    ratios = {"ours_over_it": OURS} | ({"fast_over_it": FAST} if FAST in calls else {})
    return [
        {
            "call": name,
            "runtime": calls[name].runtime,
            "p50_ms": medians[name],
            "p99_ms": float(np.percentile(times, 99)),
            **{key: medians[ours] / medians[name] for key, ours in ratios.items()},
        }
        for name, times in times_ms.items()
    ]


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
    for rows in filter(None, (result["node"], result["rig"])):
        lines += ["", *_table(rows)]
    return "\n".join([*lines, *(f"left out: {cause}" for cause in result["left_out"])])
