"""Feeds a bag to the node in lock-step, and records its outputs."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from uq_perception.cli import options
from uq_perception.data.bags.reader import is_bag
from uq_perception.data.camera_flags import CameraFlags
from uq_perception.errors import PerceptionError
from uq_perception.model.folder import ModelFolder

RECORDED = (
    *("camera_info", "image", "depth", "uncertainty", "depth_lower", "depth_upper", "epistemic"),
    *("anomaly_score", "sky_mask", "anomaly_mask", "obstacles", "free_space", "points", "preview"),
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="BAG")
    add_node_arguments(parser)
    options.add_out(parser)
    text = "the LiDAR to check against, of several; or none"
    parser.add_argument("--truth-topic", metavar="TOPIC", help=text)


def add_node_arguments(parser: ArgumentParser) -> None:
    options.add_camera(parser)
    options.add_model_and_backend(parser)
    text = "the node's parameters, which flags override"
    parser.add_argument("--params-file", type=Path, metavar="YAML", help=text)
    text = "the topics to record beside status, such as depth obstacles (default: maps and clouds)"
    parser.add_argument("--outputs", nargs="+", action=_TopicNames, metavar="NAME", help=text)
    parser.set_defaults(outputs=RECORDED)


class _TopicNames(Action):
    """Takes names apart by spaces or commas, with or without the node's prefix."""

    def __call__(self, _: ArgumentParser, arguments: Namespace, given: Any, *__: Any) -> None:
        names = ",".join(given).replace(",", " ").split()
        arguments.outputs = [name.rpartition("/")[2] for name in names]


def replay_bag(bag: Path, out: Path, flags: CameraFlags, arguments: Namespace) -> int:
    """Returns the number of frames served."""
    import rclpy  # noqa: F401  (named first if ROS is missing)

    from uq_perception.ros.parameters import Parameters
    from uq_perception.ros.replay.params_file import read_params_file
    from uq_perception.ros.replay.record import replay

    if not is_bag(bag):
        cause = "is not a bag; convert it with to-bag" if bag.exists() else "does not exist"
        raise PerceptionError(f"{bag} {cause}")
    parameters = read_params_file(arguments.params_file) if arguments.params_file else Parameters()
    model = ModelFolder(arguments.model or parameters.model)
    backend = parameters.backend if arguments.backend == "auto" else arguments.backend
    parameters = parameters.changed({"model": str(model.path), "backend": backend})
    return replay(bag, out, flags, options.topics(arguments), parameters, arguments.outputs)


def run(arguments: Namespace) -> None:
    frames = replay_bag(arguments.input, arguments.out, options.camera_flags(arguments), arguments)
    print(f"{frames} frames served; wrote {arguments.out}")
