"""Builds the TensorRT engine ahead of time, and tests it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.geometry.camera import mounted
from uq_perception.geometry.mount import Mount
from uq_perception.inference.prebuild import build_and_test
from uq_perception.io.messages.calibration_file import read_calibration
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import size_for_mounted


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--camera-info", metavar="FILE", required=True, help="gives the frame size")
    text = "as the node will have it; it can change the engine's size"
    add("--camera-pitch", type=values.finite, metavar="DEGREES", help=text)
    add("--camera-roll", type=values.finite, metavar="DEGREES", help=text)
    add("--cameras", type=values.whole(1), default=1, help="how many the node will serve")
    add("--out", type=Path, required=True, help="the node looks in the model folder")


def run(arguments: Namespace) -> None:
    model = ModelFolder(arguments.model)
    info = read_calibration(arguments.camera_info)
    pinhole = info.lens(info.image_size, rectified=False).pinhole
    camera = mounted(pinhole, Mount(None, arguments.camera_pitch, arguments.camera_roll))
    size = size_for_mounted(model.manifest, camera, info.image_size)
    for line in build_and_test(model, size, arguments.cameras, arguments.out):
        print(line)
