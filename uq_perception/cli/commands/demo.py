"""Replays a drive through the node, and writes a bag and a video."""

import logging
import os
import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from uq_perception.cli import options
from uq_perception.cli.commands.replay import RECORDED, add_node_arguments, replay_bag
from uq_perception.data.bags.layout import is_bag
from uq_perception.data.bags.writer import write_samples
from uq_perception.data.datasets.street import open_street
from uq_perception.data.recording import WHOLE
from uq_perception.data.results import PANELS, write_preview_video
from uq_perception.data.sample import Source
from uq_perception.geometry.camera import mount_of
from uq_perception.system.scratch import Scratch
from uq_perception.system.staging import keep, new_folder

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, nargs="?", metavar="INPUT", help=options.INPUT_HELP)
    add_node_arguments(parser)
    parser.set_defaults(outputs=(*RECORDED, "scan", "occupancy", "tracks"))
    parser.add_argument("--out", type=Path, help="default: a new folder under ./out")


def _source(arguments: Namespace) -> Source:
    if arguments.input:
        return options.source(arguments.input, arguments)
    data = Path(os.environ.get("UQ_DATA", "../shared/data"))
    if drives := sorted(data.glob("kitti_raw/*/*_sync")) or sorted(data.glob("*/*_sync")):
        log.info("no INPUT given: using the KITTI drive %s", drives[0])
        return options.source(drives[0], arguments)
    log.info("no INPUT given, and no KITTI drive under UQ_DATA: using a rendered street scene")
    return open_street()


def run(arguments: Namespace) -> None:
    out = arguments.out or Path("out", time.strftime("demo_%Y%m%d_%H%M%S"))
    flags = options.camera_flags(arguments)
    arguments.outputs = [*arguments.outputs, *PANELS]
    with new_folder(out) as folder, Scratch(folder.parent) as scratch:
        bag, span = arguments.input, options.span(arguments)
        if not (bag and is_bag(bag)):
            bag, span, source = scratch / "input", WHOLE, _source(arguments)
            own_mount = mount_of(next(iter(source)).required_camera)
            write_samples(tqdm(source, "reading", unit="frame"), bag)
            flags = replace(flags, mount=flags.mount.over(own_mount), info_file=None, fov_deg=None)
        frames = replay_bag(bag, folder / "result", flags, span, arguments)
        keep(folder)
        write_preview_video(folder / "result", folder / "preview.mp4", folder / "preview.png")
    print(
        f"{frames} frames served. Look at {out}/preview.png or preview.mp4; the bag is {out}/result"
    )
