"""`uq-perception`: the arguments of every command."""

import argparse
import logging
import math
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from uq_perception.cli import commands
from uq_perception.errors import PerceptionError
from uq_perception.runtime.backends import BACKENDS
from uq_perception.runtime.limits import check_frame_size

INPUT_HELP = "a bag, KITTI drive or list, MUAD split, index.csv set, video, folder or image"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _whole(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def _finite(text: str) -> float:
    try:
        if math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.5")


def _positive(text: str) -> float:
    if _finite(text) <= 0:
        raise argparse.ArgumentTypeError("must be over 0")
    return float(text)


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1216x352")
    try:
        check_frame_size(int(sides[1]), int(sides[2]))
    except PerceptionError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return int(sides[1]), int(sides[2])


def _shared_options() -> tuple[argparse.ArgumentParser, ...]:
    camera, model, backend, out = (argparse.ArgumentParser(add_help=False) for _ in range(4))
    given = camera.add_mutually_exclusive_group()
    given.add_argument("--camera-info", metavar="YAML", help="intrinsics, where the input has none")
    given.add_argument(
        "--fov", type=float, metavar="DEGREES", help="or its horizontal field of view"
    )
    camera.add_argument("--raw", action="store_true", help="images are not rectified: use K and D")
    camera.add_argument(
        "--image-topic", metavar="TOPIC", help="the camera, where a bag has several"
    )
    camera.add_argument("--info-topic", metavar="TOPIC", help="its camera_info, if no sibling")
    model.add_argument("--model", type=Path, help="a model folder (default: the package's own)")
    backend.add_argument("--backend", choices=BACKENDS, default="auto")
    out.add_argument("--out", type=Path, required=True, help="must not exist yet, or be empty")
    return camera, model, backend, out


def _fit_options(fit: argparse.ArgumentParser) -> None:
    fit.add_argument(
        "--truth-topic",
        metavar="TOPIC",
        help="a bag's point cloud or depth image, where it has several; or none",
    )
    fit.add_argument("--frames", type=_whole(1), default=300, help="use at most this many")
    fit.add_argument("--steps", type=_whole(1), default=120, help="of each refit of the heads")
    add = fit.add_argument_group("a third-party depth net").add_argument
    add("--depth-model", metavar="NET", help="a Hugging Face id or folder, or an ONNX file")
    add("--correct-scale", action="store_true", help="multiply its depth by a fitted factor")
    add("--input-size", dest="net_size", type=_size, metavar="WxH", help="where it takes any")
    add(
        "--input-range",
        dest="net_white",
        type=float,
        choices=(1, 255),
        help="an ONNX net's value of white before normalising (default: 1)",
    )
    for name, kind in (("mean", _finite), ("std", _positive)):
        text = "in the net's channel order (default: ImageNet's for a range of 1, else none)"
        add(f"--input-{name}", dest=f"net_{name}", type=kind, nargs=3, metavar="X", help=text)
    add("--input-bgr", dest="net_bgr", action="store_true", help="it takes BGR, not RGB")
    add("--output-name", dest="net_output", metavar="NAME", help="where it has several")
    add(
        "--output-kind", dest="net_kind", choices=("depth", "inverse", "log"), help="default: depth"
    )
    add(
        "--metres-per-unit",
        dest="net_metres_per_unit",
        type=_positive,
        metavar="X",
        help="default: 1",
    )


def _parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = _Parser(
        prog="uq-perception", description="Monocular depth with error bars."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    camera, model, backend, out = _shared_options()

    def add(name: str, job: str, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=job, description=job, parents=parents)

    demo = add("demo", "replay through the node; write a bag and a video", camera, model, backend)
    demo.add_argument("input", type=Path, nargs="?", metavar="INPUT", help=INPUT_HELP)
    demo.add_argument("--out", type=Path, help="default: a new folder under ./out")
    add("node", "run the ROS node; takes --ros-args")
    predict = add("predict", "estimate every frame, with no ROS", camera, model, backend, out)
    predict.add_argument("input", type=Path, metavar="INPUT", help=INPUT_HELP)
    to_bag = add("to-bag", "write a rosbag2 with images, camera_info, TF and truth", camera, out)
    to_bag.add_argument("input", type=Path, metavar="INPUT", help=INPUT_HELP)
    replay = add(
        "replay", "feed a bag to the node in lock-step; record", camera, model, backend, out
    )
    replay.add_argument("input", type=Path, metavar="BAG")
    replay.add_argument(
        "--truth-topic", metavar="TOPIC", help="the LiDAR to check against, of several; or none"
    )

    evaluate = add("evaluate", "score against the truth", camera, model, backend, out)
    evaluate.add_argument("input", type=Path, nargs="+", metavar="INPUT", help=INPUT_HELP)
    evaluate.add_argument(
        "--corruption",
        nargs="+",
        default=[],
        metavar="NAME",
        help="also score under these, or 'all'",
    )
    evaluate.add_argument(
        "--severity", nargs="+", type=int, choices=range(1, 6), default=range(1, 6)
    )
    evaluate.add_argument("--step", type=_whole(1), default=1, help="score every n-th frame")

    data = argparse.ArgumentParser(add_help=False)
    data.add_argument(
        "--data", type=Path, nargs="+", required=True, metavar="INPUT", help=INPUT_HELP
    )
    data.add_argument("--seed", type=_whole(0), default=0)
    licence = argparse.ArgumentParser(add_help=False)
    licence.add_argument("--licence", default="not stated", help="of the data, for the manifest")
    train = add("train", "train a whole model; run it again to resume", data, licence, camera, out)
    train.add_argument("--method", default="slurp-laplace", help="see docs/methods.md")
    train.add_argument("--steps", type=_whole(1), default=4000, help="of the depth decoder")
    compare = add(
        "compare", "train and score the methods; run it again to resume", data, camera, out
    )
    compare.add_argument(
        "--test",
        type=Path,
        nargs="+",
        default=[],
        metavar="INPUT",
        help="sets to score on: with depth, with sky labels, or with neither as unfamiliar",
    )
    compare.add_argument("--method", nargs="+", default=[], metavar="NAME", help="default: all")
    compare.add_argument("--steps", type=_whole(1), default=800, help="of each depth net")
    job = "fit a model to your camera, and to your depth net if you have one"
    _fit_options(add("fit", job, data, licence, camera, model, out))

    add("export", "write a model folder that needs no torch and no network", model, out)
    engine = add("build-engine", "build the TensorRT engine ahead of time", model)
    engine.add_argument("--camera-info", metavar="YAML", required=True, help="gives the frame size")
    engine.add_argument(
        "--out", type=Path, required=True, help="the node looks in the model folder"
    )
    benchmark = add("benchmark", "time the model beside the peer, and the node", model, backend)
    benchmark.add_argument("--rounds", type=_whole(1), default=20, help="of every timed call")
    benchmark.add_argument("--seconds", type=_whole(1), default=10, help="of the node at each rate")
    benchmark.add_argument("--out", type=Path, help="a new folder for benchmark.json")
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    is_node = argv[:1] == ["node"] and argv[1:2] == ["--ros-args"]
    arguments = _parser().parse_args(argv[:1] if is_node else argv)
    arguments.argv = argv
    logging.basicConfig(format="%(message)s")
    logging.getLogger("uq_perception").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as on Ctrl-C
    try:
        return getattr(commands, arguments.command.replace("-", "_"))(arguments) or 0
    except (PerceptionError, OSError) as error:
        cause = " ".join(str(error).split("\n"))
    except ModuleNotFoundError as error:
        remedy = (
            "source ROS 2, or run it" if error.name == "rclpy" else "install the extras, or run it"
        )
        cause = f"this command needs {error.name}: {remedy} from the .venv that `make venv` makes"
    except KeyboardInterrupt:
        print("uq-perception: interrupted", file=sys.stderr)
        return 130
    print(f"uq-perception: {cause}", file=sys.stderr)
    return 1
