"""Feeds a bag to the node in lock-step, and records its outputs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uq_perception.cli import options
from uq_perception.errors import PerceptionError
from uq_perception.io.bags.layout import is_bag
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.recording import Span
from uq_perception.model.folder import ModelFolder

if TYPE_CHECKING:
    from uq_perception.tools.replay.record import Watcher

RECORDED = (
    *("camera_info", "image", "depth", "uncertainty", "depth_lower", "depth_upper", "epistemic"),
    *("anomaly_score", "sky_mask", "anomaly_mask", "obstacles", "free_space", "points", "preview"),
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="BAG", help="a ROS 1 bag or a rosbag2")
    add_node_arguments(parser)
    options.add_out(parser)
    text = "the LiDAR to check against, of several; or none"
    parser.add_argument("--truth-topic", metavar="TOPIC", help=text)


def add_node_arguments(parser: ArgumentParser) -> None:
    options.add_input(parser)
    options.add_model_and_backend(parser)
    text = "the node's parameters, which flags override"
    parser.add_argument("--params-file", type=Path, metavar="YAML", help=text)
    text = "the topics to record beside status, such as depth obstacles (default: maps and clouds)"
    parser.add_argument("--outputs", nargs="+", default=RECORDED, metavar="NAME", help=text)
    options.add_size(parser)
    text = "leave the input's images and point clouds out of the result"
    parser.add_argument("--without-input", action="store_true", help=text)


def replay_bag(
    bag: Path,
    out: Path,
    flags: CameraFlags,
    span: Span,
    arguments: Namespace,
    watchers: Sequence["Watcher"] = (),
) -> int:
    """Returns the number of frames served."""
    import rclpy  # noqa: F401  (named first if ROS is missing)

    from uq_perception.ros.parameters import Parameters
    from uq_perception.tools.replay.params_file import read_params_file
    from uq_perception.tools.replay.record import Contents, replay

    if not is_bag(bag):
        cause = "is not a bag; convert it with to-bag" if bag.exists() else "does not exist"
        raise PerceptionError(f"{bag} {cause}")
    parameters = read_params_file(arguments.params_file) if arguments.params_file else Parameters()
    model = ModelFolder(arguments.model or parameters.model)
    backend = parameters.backend if arguments.backend == "auto" else arguments.backend
    parameters = parameters.changed({"model": str(model.path), "backend": backend})
    parameters = parameters.changed({"output_scale": arguments.scale or parameters.output_scale})
    contents = Contents(arguments.outputs, not arguments.without_input, arguments.compress)
    topics = options.topics(arguments)
    skips = replay(bag, out, flags, topics, span, parameters, contents, watchers)
    arguments.skips.append(skips)
    return skips.frames - skips.skipped


def run(arguments: Namespace) -> None:
    flags = options.camera_flags(arguments)
    frames = replay_bag(arguments.input, arguments.out, flags, options.span(arguments), arguments)
    print(f"{frames} frames served; wrote {arguments.out}")
