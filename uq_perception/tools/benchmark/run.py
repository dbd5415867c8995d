"""Times one call of the model beside other networks, and lays out the benchmark's report."""

import os
import platform
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from uq_perception.core.frame import Frame
from uq_perception.geometry.camera import Camera, Size, scaled
from uq_perception.geometry.rectify import Lens
from uq_perception.inference.backends.runner import Job
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import FAST_MODEL, ModelFolder
from uq_perception.model.graph import FEATURES
from uq_perception.model.inputs import graph_inputs, network_size
from uq_perception.pipeline.stream import CameraStream
from uq_perception.system.stopwatch import Stopwatch
from uq_perception.tools.demo.street import open_street

KITTI_SIZE = (1242, 375)
KITTI_CAMERA = Camera(721.5, 721.5, 609.6, 172.9)
PEER_SIZE = (518, 518)
RIG_CAMERAS = 6
WARM_UP_ROUNDS = 2
CPU_REST_S = 0.1  # torch's idle threads spin for a while, which the next call would pay for

OURS = "all outputs"
FAST = "fast model, all outputs"
BATCHED = "six frames in a batch, engine alone"
DEPTH_ALONE = "depth net alone"
PEER_518 = "peer at 518 x 518"
PEER_OURS = "peer at our input size"

Picture = tuple[np.ndarray, Camera]
Rows = list[dict[str, Any]]


class Call(NamedTuple):
    """A function to be timed, and the name and precision of what it runs on."""

    run: Callable[[], object]
    runtime: str


def can_export() -> bool:
    """Whether the networks that are compared with the model can be made here."""
    return bool(find_spec("torch") and find_spec("transformers"))


def street_picture(size: Size) -> Picture:
    """Returns a rendered street at `size`, and a camera with KITTI's horizontal field of view."""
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


def time_calls(model: ModelFolder, backend: str, rounds: int) -> dict[str, Any]:
    """Returns the report without the node's rows. What needs a missing torch is `left_out`."""
    stream = CameraStream(LoadedModel(model, backend))
    rgb, camera = street_picture(KITTI_SIZE)
    frame = Frame(rgb, Lens(camera, camera))
    stream.process(frame)  # after which the backend is the one that works
    runner = stream.model.runner
    size = network_size(model.manifest, camera, KITTI_SIZE)
    left_out = [runner.fallback] if runner.fallback else []
    watches: list[Stopwatch] = []

    def ours() -> None:
        watches.append(Stopwatch())
        stream.process(frame, watch=watches[-1])

    calls = {OURS: Call(ours, _runtime(stream.model))}
    if runner.gpu:
        calls[BATCHED] = _batched(LoadedModel(model, runner.name, RIG_CAMERAS), (rgb, camera))
    with TemporaryDirectory() as scratch:
        if can_export():
            calls |= _others(model, stream.model, frame, size, Path(scratch), left_out)
        else:
            left_out.append("the peer, the depth net alone and the stand-in: no torch")
        rows = _timed(calls, rounds, 0 if runner.gpu else CPU_REST_S)
    stages_ms = {
        stage: float(np.median([watch.stages_ms[stage] for watch in watches[WARM_UP_ROUNDS:]]))
        for stage in watches[0].stages_ms
    }
    return {
        "hardware": _hardware(runner.gpu),
        "backend": runner.name,
        "gpu": runner.gpu,
        "input_size": size,
        "left_out": left_out,
        "calls": rows,
        "stages_ms": stages_ms,
        "node": [],
        "rig": [],
        "host": [],
    }


def _runtime(model: LoadedModel) -> str:
    name = model.runner.name
    return f"{'onnxruntime' if name == 'cpu' else name}, {model.runner.precision}"


def _batched(model: LoadedModel, picture: Picture) -> Call:
    """Returns the backend's part for a whole rig, from inputs to outputs on the host."""
    outputs = frozenset(model.manifest.outputs) - {FEATURES}
    jobs = [Job(graph_inputs(model.manifest, *picture), outputs, Stopwatch())] * RIG_CAMERAS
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

    calls = {}
    backend = model.runner.name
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


def _timed(calls: dict[str, Call], rounds: int, rest_s: float) -> Rows:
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


def _table(rows: Rows) -> list[str]:
    def cell(value: object) -> str:
        return f"{value:.{2 if value < 10 else 1}f}" if isinstance(value, float) else str(value)

    lines = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def as_text(result: dict[str, Any]) -> str:
    """Returns the report as tables of plain text."""
    stages = ", ".join(f"{stage} {ms:.1f} ms" for stage, ms in result["stages_ms"].items())
    lines = [
        f"backend {result['backend']}; {result['hardware']}",
        "a {} x {} frame, at an input size of {} x {}".format(*KITTI_SIZE, *result["input_size"]),
        "",
        *_table(result["calls"]),
        f"by stage: {stages}",
    ]
    for rows in filter(None, (result["node"], result["rig"], result["host"])):
        lines += ["", *_table(rows)]
    return "\n".join([*lines, *(f"left out: {cause}" for cause in result["left_out"])])
