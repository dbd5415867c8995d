"""One function a command. Each imports its own heavy dependencies, so that the rest need none."""

import json
import logging
import os
import shlex
import time
from argparse import Namespace
from dataclasses import fields
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tqdm import tqdm

from uq_perception.data.bag_reader import is_bag
from uq_perception.data.bag_topics import Topics
from uq_perception.data.bag_writer import write_samples
from uq_perception.data.intrinsics import Intrinsics
from uq_perception.data.results import write_predictions, write_preview_video
from uq_perception.data.sample import Source
from uq_perception.data.sources import open_source
from uq_perception.data.street import open_street
from uq_perception.errors import PerceptionError
from uq_perception.messages.calibration_file import read_calibration
from uq_perception.runtime.backends import tensorrt_build
from uq_perception.runtime.estimator import Estimator
from uq_perception.runtime.graph import input_size
from uq_perception.runtime.heap import keep_freed_memory
from uq_perception.runtime.model_folder import ModelFolder, export_folder
from uq_perception.staging import new_folder, require_unused

log = logging.getLogger(__name__)


def _intrinsics(arguments: Namespace) -> Intrinsics:
    info = read_calibration(arguments.camera_info) if arguments.camera_info else None
    return Intrinsics(info, arguments.fov, arguments.raw)


def _topics(arguments: Namespace) -> Topics:
    return Topics(arguments.image_topic, arguments.info_topic, vars(arguments).get("truth_topic"))


def _sources(
    paths: list[Path], arguments: Namespace, sensor_frames: int | None = None
) -> list[Source]:
    intrinsics = _intrinsics(arguments)
    return [open_source(path, intrinsics, _topics(arguments), sensor_frames) for path in paths]


def _replay(bag: Path, out: Path, arguments: Namespace) -> int:
    import rclpy  # noqa: F401  (named first if ROS is missing)

    from uq_perception.ros.replay import replay as run

    if not is_bag(bag):
        cause = "is not a bag; convert it with to-bag" if bag.exists() else "does not exist"
        raise PerceptionError(f"{bag} {cause}")
    parameters = {"model": str(ModelFolder(arguments.model).path), "backend": arguments.backend}
    return run(bag, out, _intrinsics(arguments), _topics(arguments), parameters)


def _demo_source(arguments: Namespace) -> Source:
    if arguments.input:
        return _sources([arguments.input], arguments)[0]
    data = Path(os.environ.get("UQ_DATA", "../shared/data"))
    if drives := sorted(data.glob("kitti_raw/*/*_sync")) or sorted(data.glob("*/*_sync")):
        log.info("no INPUT given: using the KITTI drive %s", drives[0])
        return _sources(drives[:1], arguments)[0]
    log.info("no INPUT given, and no KITTI drive under UQ_DATA: using a rendered street scene")
    return open_street()


def demo(arguments: Namespace) -> None:
    out = arguments.out or Path("out", time.strftime("demo_%Y%m%d_%H%M%S"))
    with new_folder(out) as folder:
        bag = arguments.input
        if not (bag and is_bag(bag)):
            bag = folder.parent / "demo_input"  # in the staging area, so it is not kept
            write_samples(tqdm(_demo_source(arguments), "reading", unit="frame"), bag)
        frames = _replay(bag, folder / "result", arguments)
        write_preview_video(folder / "result", folder / "preview.mp4", folder / "preview.png")
    print(
        f"{frames} frames served. Look at {out}/preview.png or preview.mp4; the bag is {out}/result"
    )


def node(arguments: Namespace) -> int:
    from uq_perception.ros.process import node_main

    return node_main(arguments.argv)


def predict(arguments: Namespace) -> None:
    (source,) = _sources([arguments.input], arguments)
    with new_folder(arguments.out) as folder:
        estimator = Estimator(arguments.model, arguments.backend)
        write_predictions(tqdm(source, "predicting", unit="frame"), estimator, folder)
    print(f"wrote {arguments.out}")


def to_bag(arguments: Namespace) -> None:
    (source,) = _sources([arguments.input], arguments)
    write_samples(tqdm(source, "writing", unit="frame"), arguments.out)
    print(f"wrote {arguments.out}")


def replay(arguments: Namespace) -> None:
    print(
        f"{_replay(arguments.input, arguments.out, arguments)} frames served; wrote {arguments.out}"
    )


def evaluate(arguments: Namespace) -> None:
    from uq_perception.evaluation.corruptions import conditions
    from uq_perception.evaluation.report import write_report
    from uq_perception.evaluation.run import evaluate_sources

    sources = _sources(arguments.input, arguments)
    corruptions = conditions(arguments.corruption, arguments.severity)
    with new_folder(arguments.out) as folder:
        estimator = Estimator(arguments.model, arguments.backend)
        write_report(evaluate_sources(sources, estimator, corruptions, arguments.step), folder)
    print(f"wrote {arguments.out}/metrics.json and {arguments.out}/report.html")


def _record(arguments: Namespace) -> dict[str, str]:
    return {"command": shlex.join(["uq-perception", *arguments.argv]), "licence": arguments.licence}


def train(arguments: Namespace) -> None:
    from uq_perception.nets.methods.registry import method_named
    from uq_perception.training.train import train_model

    keep_freed_memory()
    method = method_named(arguments.method)
    sources = _sources(arguments.data, arguments)
    train_model(sources, arguments.out, method, arguments.steps, arguments.seed, _record(arguments))
    print(f"wrote {arguments.out}")


def fit(arguments: Namespace) -> None:
    from uq_perception.fitting.fit import Options, fit_model
    from uq_perception.fitting.report import as_text
    from uq_perception.fitting.third_party import Convention

    require_unused(arguments.out)
    flags = {field.name: getattr(arguments, f"net_{field.name}") for field in fields(Convention)}
    given: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in flags.items() if v
    }
    if (given or arguments.correct_scale) and not arguments.depth_model:
        raise PerceptionError("the flags that describe a third-party net need --depth-model")
    options = Options(
        arguments.steps,
        arguments.seed,
        arguments.depth_model,
        Convention(**given),
        arguments.correct_scale,
        _record(arguments),
    )
    keep_freed_memory()
    sources = _sources(arguments.data, arguments, -(-arguments.frames // len(arguments.data)))
    print(as_text(fit_model(sources, ModelFolder(arguments.model), arguments.out, options)))
    print(f"wrote {arguments.out}")


def export(arguments: Namespace) -> None:
    export_folder(ModelFolder(arguments.model), arguments.out)
    print(f"wrote {arguments.out}")


def build_engine(arguments: Namespace) -> None:
    model = ModelFolder(arguments.model)
    info, manifest = read_calibration(arguments.camera_info), model.manifest
    camera = info.lens(info.image_size, rectified=False).pinhole
    size = input_size(manifest.input_sizes, info.image_size, camera, manifest.focal_px)
    plan = tensorrt_build.Planner(model).network(size)
    path = arguments.out / plan.name
    tensorrt_build.build_engine(plan, path)
    print(f"wrote {path}")


def benchmark(arguments: Namespace) -> None:
    from uq_perception.evaluation.benchmark import as_text, run_benchmark

    if arguments.out:
        require_unused(arguments.out)
    load_test = import_module("uq_perception.ros.load").load_test if find_spec("rclpy") else None
    model = ModelFolder(arguments.model)
    result = run_benchmark(model, arguments.backend, arguments.rounds, arguments.seconds, load_test)
    print(as_text(result))
    if arguments.out:
        with new_folder(arguments.out) as folder:
            (folder / "benchmark.json").write_text(json.dumps(result, indent=1))


def compare(arguments: Namespace) -> None:
    from uq_perception.comparing.compare import compare_methods
    from uq_perception.comparing.report import write_comparison

    require_unused(arguments.out)
    keep_freed_memory()
    data, tests = _sources(arguments.data, arguments), _sources(arguments.test, arguments)
    comparison = compare_methods(data, tests, arguments.method, arguments.steps, arguments.seed)
    with new_folder(arguments.out) as folder:
        print(write_comparison(comparison, folder))
    print(f"wrote {arguments.out}")
