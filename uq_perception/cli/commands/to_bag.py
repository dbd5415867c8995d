"""Writes a rosbag2 with images, camera_info, TF, speed and truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.data.bags.writer import write_samples


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=options.INPUT_HELP)
    options.add_camera(parser)
    options.add_out(parser)


def run(arguments: Namespace) -> None:
    source = options.source(arguments.input, arguments)
    write_samples(tqdm(source, "writing", unit="frame"), arguments.out)
    print(f"wrote {arguments.out}")
