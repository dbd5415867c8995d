"""KITTI with its accumulated ground truth: the depth benchmark's folders, and Eigen lists."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, mounted
from uq_perception.io.datasets.kitti_raw import MOUNT, read_camera, read_frame
from uq_perception.io.image_files import read_depth_m, read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import Sample
from uq_perception.system.text_files import read_text

MAX_LIST_BYTES = 64 * 2**20
DRIVE = re.compile(r"(\d{4}_\d\d_\d\d)_drive_\d{4}")
# "DAY/DRIVE_sync/image_02/data/0000000069.png ..." and "DAY/DRIVE_sync 69 l" are both in use.
LIST_LINE = re.compile(
    rf"(?P<drive>{DRIVE.pattern})_sync"
    r"(?:[/\\]image_0(?P<camera>[23])[/\\]data[/\\]|\s+)(?P<frame>\d+)(?:\s+(?P<side>[lr])\b)?"
)

log = logging.getLogger(__name__)


def open_selection(folder: Path) -> Recording:
    """Opens the benchmark's val_selection_cropped: image/, groundtruth_depth/, intrinsics/.

    Its frames are scored whole, as the benchmark does.
    """
    images = sorted((folder / "image").glob("[!.]*.png"))
    return of_items(folder.name, images, lambda path: _selected(folder, path))


def _selected(folder: Path, image: Path) -> Sample:
    rgb = read_rgb(image)
    intrinsics = folder / "intrinsics" / f"{image.stem}.txt"
    try:
        k = np.array(read_text(intrinsics).split(), float).reshape(3, 3)
    except ValueError:
        raise PerceptionError(f"{intrinsics} must hold the nine numbers of K") from None
    truth = folder / "groundtruth_depth" / image.name.replace("_image_", "_groundtruth_depth_", 1)
    drive = DRIVE.match(image.name)
    return Sample(
        image.stem,
        rgb,
        mounted(Camera(k[0, 0], k[1, 1], k[0, 2], k[1, 2]), MOUNT),
        drive[0] if drive else folder.name,
        depth_m=read_depth_m(truth, rgb.shape) if truth.parent.is_dir() else None,
        truth="lidar_accumulated",
    )


def open_list(path: Path) -> Recording:
    """Opens a split list that lies beside KITTI's day folders.

    Truth is the annotated depth, unpacked there too (train/ and val/). Frames without it are
    left out, as is usual. Where none is unpacked at all, truth is the single scan.
    """
    root = path.resolve().parent
    frames = []
    for number, line in enumerate(read_text(path, MAX_LIST_BYTES).splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            match = LIST_LINE.search(line)
            if match is None:
                raise PerceptionError(f"{path} line {number} names no KITTI frame: {line[:80]!r}")
            frames.append(_listed(root, match))
    annotated = [frame for frame in frames if frame[1]]
    if annotated and len(annotated) < len(frames):
        log.info("%s: %d frames have no annotated depth", path, len(frames) - len(annotated))
    return of_items(path.stem, annotated or frames, lambda frame: _sample(*frame))


def open_annotated(split: Path) -> Recording:
    """Opens the benchmark's train/ or val/, unpacked beside KITTI's day folders."""
    split = split.resolve()
    frames = []
    for truth in sorted(split.glob("*_sync/proj_depth/groundtruth/image_02/*.png")):
        drive = truth.parents[3].name
        frames.append((split.parent / drive[:10] / drive / "image_02" / "data" / truth.name, truth))
    return of_items(split.name, frames, lambda frame: _sample(*frame))


def _listed(root: Path, match: re.Match[str]) -> tuple[Path, Path | None]:
    drive = f"{match['drive']}_sync"
    name = f"{int(match['frame']):010d}.png"
    camera = "image_03" if match["camera"] == "3" or match["side"] == "r" else "image_02"
    splits = ("train", "val", "data_depth_annotated/train", "data_depth_annotated/val", ".")
    truths = (root / split / drive / "proj_depth/groundtruth" / camera / name for split in splits)
    image = root / drive[:10] / drive / camera / "data" / name
    if not image.is_file():
        raise PerceptionError(f"{image} does not exist; put the list beside KITTI's day folders")
    return image, next(filter(Path.is_file, truths), None)


def _sample(image: Path, truth: Path | None) -> Sample:
    drive = image.parents[2]
    sample = read_frame(drive, image)
    if image.parents[1].name == "image_03":
        name = f"{sample.name}_right"
        sample = Sample(name, sample.rgb, read_camera(drive.parent, 3), sample.drive, kitti=True)
    if truth is None:
        return sample
    return replace(sample, depth_m=read_depth_m(truth, sample.rgb.shape), truth="lidar_accumulated")
