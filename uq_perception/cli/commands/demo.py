"""Replays a drive through the node, and writes a bag and a video."""

import logging
import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.cli.commands.replay import RECORDED, add_node_arguments, replay_bag
from uq_perception.geometry.camera import mount_of
from uq_perception.io.bags.layout import is_bag
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.recording import WHOLE
from uq_perception.io.sample import Source
from uq_perception.io.sources import within
from uq_perception.system.scratch import Scratch
from uq_perception.system.staging import keep, new_folder
from uq_perception.tools.demo.drive import MOUNT, open_demo_drive
from uq_perception.tools.predict.results import PANELS, write_preview_video

RENDERED = (
    "no INPUT given: using a rendered street scene. Its camera is %.2f m high and looks %.1f "
    "degrees down, but the node is told only the speed"
)
NEXT = """
What to try next:
  Your own video or bag     make demo INPUT=my.mp4 ARGS="--fov 70"
  Can you trust it?         .venv/bin/uq-perception evaluate my_bag_with_lidar --out report
  A real drive to try       docs/data.md
  Put it on a vehicle       docs/install.md
  Give a planner its view   docs/planning.md"""

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    text = f"{options.INPUT_HELP} (default: a rendered drive)"
    parser.add_argument("input", type=Path, nargs="?", metavar="INPUT", help=text)
    add_node_arguments(parser)
    parser.set_defaults(outputs=(*RECORDED, "scan", "occupancy", "tracks"))
    parser.add_argument("--out", type=Path, help="default: a new folder under ./out")


def _source(arguments: Namespace) -> Source:
    if arguments.input:
        return options.source(arguments.input, arguments)
    log.info(RENDERED, MOUNT.height_m, MOUNT.pitch_deg)
    return within(drive := open_demo_drive(), options.span(arguments), Path(drive.name))


def run(arguments: Namespace) -> None:
    import rclpy  # noqa: F401  (named before any work if ROS is missing)

    from uq_perception.tools.demo.summary import summarise

    out = arguments.out or Path("out", time.strftime("demo_%Y%m%d_%H%M%S"))
    flags = options.camera_flags(arguments)
    arguments.outputs = [*arguments.outputs, *PANELS]
    with new_folder(out) as folder, Scratch(folder.parent) as scratch:
        bag = arguments.input
        span = options.span(arguments)
        if not (bag and is_bag(bag)):
            bag = scratch / "input"
            span = WHOLE
            samples = iter(tqdm(_source(arguments), "reading", unit="frame"))
            first = next(samples)
            mount = flags.mount.with_defaults(mount_of(first.required_camera))
            flags = replace(flags, mount=mount, info_file=None, fov_deg=None)
            write_samples(chain([first], samples), bag)
        frames = replay_bag(bag, folder / "result", flags, span, arguments)
        keep(folder)
        summary = summarise(folder / "result")
        pictures = folder / "preview.mp4", folder / "preview.png"
        write_preview_video(folder / "result", *pictures, summary.telling_ns)
    print("", *summary.sentences, sep="\n")
    print(f"\n{frames} frames served, into the bag {out}/result")
    print(f"Look at {out}/preview.png, or at preview.mp4 beside it")
    print(NEXT)
