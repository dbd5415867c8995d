"""Replays a drive through the node, says what it published, and writes a bag and a video."""

import logging
import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.cli.commands.replay import add_node_arguments, replay_bag
from uq_perception.geometry.camera import mount_of
from uq_perception.io.bags.layout import is_bag
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.datasets.video_file import VIDEO_SUFFIXES
from uq_perception.io.recording import WHOLE
from uq_perception.io.sample import Source
from uq_perception.io.sources import within
from uq_perception.system.scratch import Scratch
from uq_perception.system.staging import keep, new_folder
from uq_perception.tools.demo import clip, drive

RECORDED = (
    *("camera_info", "depth", "uncertainty", "sky_mask", "anomaly_mask"),
    *("obstacles", "scan", "occupancy", "tracks", "stop"),
)
RENDERED = (
    "no INPUT given: using a rendered street scene. Its camera is %.2f m high and looks %.1f "
    "degrees down, but the node is told only the speed. The car ahead will swerve round a calf, "
    "and at %.1f s a leaf will cover the lens"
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
    text = "write the bag exactly and as SQLite; without this, --compress is on"
    parser.add_argument("--no-compress", dest="compress", action="store_false", help=text)
    parser.set_defaults(outputs=RECORDED, compress=True)
    parser.add_argument("--out", type=Path, help="default: a new folder under ./out")


def _source(arguments: Namespace) -> Source:
    path = arguments.input
    if path is None:
        log.info(RENDERED, drive.MOUNT.height_m, drive.MOUNT.pitch_deg, drive.COVERED_S)
        rendered = drive.open_demo_drive()
        return within(rendered, options.span(arguments), Path(rendered.name))
    source = options.source(path, arguments)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        source = clip.shortened(source, options.span(arguments))
        source = source if arguments.scale else source.changed(clip.shrunk)
        arguments.skips[-1] = source.skips
        arguments.without_input = True  # the file holds it in a hundredth of the room
    return source


def run(arguments: Namespace) -> None:
    import rclpy  # noqa: F401  (named before any work if ROS is missing)

    from uq_perception.tools.demo.story import Story, tell
    from uq_perception.tools.demo.video import filming

    out = arguments.out or Path("out", time.strftime("demo_%Y%m%d_%H%M%S"))
    flags = options.camera_flags(arguments)
    story = Story()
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
            write_samples(chain([first], samples), bag, compress=True)
        with filming(folder / "preview.mp4", folder / "preview.png") as film:
            frames = replay_bag(bag, folder / "result", flags, span, arguments, (story, film))
            keep(folder)
    print("", *tell(story.moments), sep="\n")
    print(f"\n{frames} frames served, into the bag {out}/result")
    print(f"Look at {out}/preview.mp4, or at preview.png beside it")
    print(NEXT)
