"""Writes a rosbag2 with images, camera_info, TF, speed and truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.io.bags.writer import write_samples


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=options.INPUT_HELP)
    options.add_input(parser)
    options.add_out(parser)
    parser.add_argument("--compress", action="store_true", help="write zstd MCAP, losing nothing")


def run(arguments: Namespace) -> None:
    source = options.source(arguments.input, arguments, to_serve=False)
    write_samples(tqdm(source, "writing", unit="frame"), arguments.out, compress=arguments.compress)
    print(f"wrote {arguments.out}")
