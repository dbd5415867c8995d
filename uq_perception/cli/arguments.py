"""The arguments of every command."""

import argparse
from pathlib import Path
from typing import NoReturn

from uq_perception.cli import values
from uq_perception.runtime.backends import BACKENDS

INPUT_HELP = "a bag, KITTI drive or list, MUAD split, index.csv set, video, folder or image"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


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
    fit.add_argument("--frames", type=values.whole(1), default=300, help="use at most this many")
    fit.add_argument(
        "--steps", type=values.whole(1), default=120, help="of each refit of the heads"
    )
    add = fit.add_argument_group("a third-party depth net").add_argument
    add("--depth-model", metavar="NET", help="a Hugging Face id or folder, or an ONNX file")
    add("--correct-scale", action="store_true", help="multiply its depth by a fitted factor")
    add("--input-size", dest="net_size", type=values.size, metavar="WxH", help="where it takes any")
    add(
        "--input-range",
        dest="net_white",
        type=float,
        choices=(1, 255),
        help="an ONNX net's value of white before normalising (default: 1)",
    )
    for name, kind in (("mean", values.finite), ("std", values.positive)):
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
        type=values.positive,
        metavar="X",
        help="default: 1",
    )


def command_line() -> argparse.ArgumentParser:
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
    evaluate.add_argument("--step", type=values.whole(1), default=1, help="score every n-th frame")

    data = argparse.ArgumentParser(add_help=False)
    data.add_argument(
        "--data", type=Path, nargs="+", required=True, metavar="INPUT", help=INPUT_HELP
    )
    data.add_argument("--seed", type=values.whole(0), default=0)
    licence = argparse.ArgumentParser(add_help=False)
    licence.add_argument("--licence", default="not stated", help="of the data, for the manifest")
    train = add("train", "train a whole model; run it again to resume", data, licence, camera, out)
    train.add_argument("--method", default="slurp-laplace", help="see docs/methods.md")
    train.add_argument("--steps", type=values.whole(1), default=4000, help="of the depth decoder")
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
    compare.add_argument("--steps", type=values.whole(1), default=600, help="of each depth net")
    job = "fit a model to your camera, and to your depth net if you have one"
    _fit_options(add("fit", job, data, licence, camera, model, out))

    add("export", "write a model folder that needs no torch and no network", model, out)
    engine = add("build-engine", "build the TensorRT engine ahead of time", model)
    engine.add_argument("--camera-info", metavar="YAML", required=True, help="gives the frame size")
    engine.add_argument(
        "--out", type=Path, required=True, help="the node looks in the model folder"
    )
    benchmark = add("benchmark", "time the model beside the peer, and the node", model, backend)
    benchmark.add_argument("--rounds", type=values.whole(1), default=20, help="of every timed call")
    benchmark.add_argument(
        "--seconds", type=values.whole(1), default=10, help="of the node at each rate"
    )
    benchmark.add_argument("--out", type=Path, help="a new folder for benchmark.json")
    return parser
