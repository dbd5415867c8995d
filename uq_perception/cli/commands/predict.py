"""Estimates every frame, as the node would, with no ROS."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.data.results import write_predictions
from uq_perception.inference.model import Model
from uq_perception.model.folder import ModelFolder
from uq_perception.system.staging import new_folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=options.INPUT_HELP)
    options.add_camera(parser)
    options.add_model_and_backend(parser)
    options.add_out(parser)


def run(arguments: Namespace) -> None:
    source = options.source(arguments.input, arguments)
    with new_folder(arguments.out) as folder:
        model = Model(ModelFolder(arguments.model), arguments.backend)
        write_predictions(tqdm(source, "predicting", unit="frame"), model, folder)
    print(f"wrote {arguments.out}")
