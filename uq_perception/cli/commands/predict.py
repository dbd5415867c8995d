"""Estimates every frame, as the node would, with no ROS."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.settings import StreamSettings
from uq_perception.system.staging import new_folder
from uq_perception.tools.predict.results import PREDICTED, write_predictions
from uq_perception.tools.streams import Streams

MAP_OF_TOPIC = {"sky_mask": "sky", "anomaly_mask": "anomaly"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=options.INPUT_HELP)
    options.add_input(parser)
    options.add_model_and_backend(parser)
    options.add_out(parser)
    options.add_size(parser)
    text = f"some of {', '.join(PREDICTED)} (default: all)"
    parser.add_argument("--outputs", nargs="+", metavar="NAME", help=text)


def run(arguments: Namespace) -> None:
    outputs = [MAP_OF_TOPIC.get(name, name) for name in arguments.outputs or PREDICTED]
    if unknown := [name for name in outputs if name not in PREDICTED]:
        raise PerceptionError(f"unknown output {unknown[0]!r}; choose from {', '.join(PREDICTED)}")
    source = options.source(arguments.input, arguments)
    with new_folder(arguments.out) as folder:
        model = LoadedModel(ModelFolder(arguments.model), arguments.backend)
        streams = Streams(model, StreamSettings(output_scale=arguments.scale or 1.0))
        samples = tqdm(source, "predicting", unit="frame")
        write_predictions(samples, streams, folder, outputs, compress=arguments.compress)
    print(f"wrote {arguments.out}")
