"""Fetches a small sample of KITTI or MUAD from its publisher."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uq_perception.cli import values
from uq_perception.io.download import SAMPLES, download


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data_set", choices=SAMPLES)
    add("--out", type=Path, required=True, help="a download that was cut off goes on in it")
    add("--frames", type=values.whole(1), default=20, help="the first so many (default: 20)")
    add("--mirror", metavar="URL", help="a server with a copy of the publisher's archives")


def run(arguments: Namespace) -> None:
    sample = SAMPLES[arguments.data_set]
    print(f"{sample.terms}\nBy using the data you accept those terms.", flush=True)
    print(f"wrote {download(sample, arguments.out, arguments.frames, arguments.mirror)}")
