"""The flags that several commands share, and what is made of them."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from uq_perception.cli import values
from uq_perception.geometry.mount import Mount
from uq_perception.inference.backends import BACKENDS
from uq_perception.io.bags.topics import Topics
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.recording import Recording, Span
from uq_perception.io.sample import Source
from uq_perception.io.sources import open_source
from uq_perception.tools.streams import servable

INPUT_HELP = "a bag, KITTI drive or list, MUAD split, index.csv set, video, folder or image"


def add_input(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the camera")
    lens = group.add_mutually_exclusive_group().add_argument
    lens("--camera-info", metavar="FILE", help="intrinsics, in place of the input's own")
    lens("--fov", type=float, metavar="DEGREES", help="or its horizontal field of view")
    add = group.add_argument
    add("--raw", action="store_true", help="images are not rectified: use K and D")
    add("--image-topic", metavar="TOPIC", help="the camera, where a bag has several")
    add("--info-topic", metavar="TOPIC", help="its camera_info, if no sibling")
    text = "the vehicle's speed, where a bag has several; none ignores any input's"
    add("--odometry-topic", metavar="TOPIC", help=text)
    add("--camera-height", type=values.finite, metavar="METRES", help="above the road")
    add("--camera-pitch", type=values.finite, metavar="DEGREES", help="positive looking down")
    add("--camera-roll", type=values.finite, metavar="DEGREES", help="positive right side down")
    add("--base-frame", metavar="FRAME", help="take the mount from a bag's TF; z = 0 is the road")
    add = parser.add_argument_group("a part of the input").add_argument
    add("--start", type=values.not_negative, metavar="SECONDS", help="after the first frame")
    add("--duration", type=values.positive, metavar="SECONDS", help="from there")
    add("--every", type=values.positive, metavar="SECONDS", help="take one frame in this time")


def add_size(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--scale", type=values.share, metavar="X", help="of the maps' sides, from 0.05 to 1")
    text = "round the maps by up to 0.05 %%, to under half their size; a bag becomes zstd MCAP"
    add("--compress", action="store_true", help=text)


def add_truth(parser: ArgumentParser) -> None:
    text = "a bag's point cloud or depth image, where it has several; or none"
    parser.add_argument("--truth-topic", metavar="TOPIC", help=text)


def add_model(parser: ArgumentParser) -> None:
    text = "a model folder, or fast for the package's fast one (default: its accurate one)"
    parser.add_argument("--model", help=text)


def add_model_and_backend(parser: ArgumentParser) -> None:
    add_model(parser)
    text = "default: the fastest here"
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help=text)


def add_out(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, help="must not exist yet, or be empty")


def add_training_data(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, nargs="+", required=True, metavar="INPUT", help=INPUT_HELP)
    add("--seed", type=values.whole(0), default=0, help="of every random draw (default: 0)")
    add_input(parser)
    add_truth(parser)
    add_out(parser)


def add_licence(parser: ArgumentParser) -> None:
    parser.add_argument("--licence", default="not stated", help="of the data, for the manifest")


def camera_flags(arguments: Namespace) -> CameraFlags:
    return CameraFlags(
        info_file=arguments.camera_info or None,
        fov_deg=arguments.fov,
        raw=arguments.raw,
        mount=Mount(arguments.camera_height, arguments.camera_pitch, arguments.camera_roll),
        base_frame=arguments.base_frame,
    )


def topics(arguments: Namespace) -> Topics:
    truth = vars(arguments).get("truth_topic")
    return Topics(arguments.image_topic, arguments.info_topic, truth, arguments.odometry_topic)


def span(arguments: Namespace) -> Span:
    return Span(arguments.start or 0.0, arguments.duration, arguments.every)


def source(path: Path, arguments: Namespace, *, to_serve: bool = True, **options: Any) -> Recording:
    """Opens an input, whose skipped frames the command's summary then counts."""
    flags = camera_flags(arguments)
    found = open_source(path, flags, topics(arguments), span=span(arguments), **options)
    found = found.changed(servable) if to_serve else found
    arguments.skips.append(found.skips)
    return found


def sources_with_truth(
    paths: list[Path], arguments: Namespace, most: int | None = None
) -> list[Source]:
    return [source(path, arguments, with_truth=True, most=most) for path in paths]


def training_record(arguments: Namespace) -> dict[str, str]:
    """Returns what a manifest keeps of the command that made it."""
    return {"command": shlex.join(["uq-perception", *arguments.argv]), "licence": arguments.licence}
