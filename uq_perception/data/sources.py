"""Chooses the reader for a path on the command line."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from uq_perception.data.bags.camera import BagCamera
from uq_perception.data.bags.reader import Bag, is_bag
from uq_perception.data.bags.topics import NO_ODOMETRY, UNNAMED, Topics, truth_topic
from uq_perception.data.bags.truth import with_sensor_truth
from uq_perception.data.bags.writer import TRUTH_TOPICS
from uq_perception.data.camera_flags import CameraFlags
from uq_perception.data.datasets import kitti_depth, kitti_raw, media, muad
from uq_perception.data.datasets.index_csv import open_index
from uq_perception.data.image_files import IMAGE_SUFFIXES
from uq_perception.data.sample import Sample, Source
from uq_perception.errors import PerceptionError


def open_source(
    path: Path,
    flags: CameraFlags,
    topics: Topics = UNNAMED,
    *,
    with_truth: bool = False,
    most: int | None = None,
) -> Source:
    """Opens whatever is at `path`, and gives no more than `most` frames, from end to end.

    With `with_truth`, a bag gives the frames that its depth sensor has truth for, unless `to-bag`
    stored the truth in it.
    """
    if not path.exists():
        raise PerceptionError(f"{path} does not exist")
    if is_bag(path):
        source = _open_bag(path, flags, topics, with_truth, most)
    elif flags.base_frame:
        raise PerceptionError(
            f"--base-frame needs a bag's TF, and {path} is no bag; give --camera-height and "
            "--camera-pitch"
        )
    elif topics.odometry not in (None, NO_ODOMETRY):
        raise PerceptionError(f"{path} is no bag, so --odometry-topic can only be {NO_ODOMETRY}")
    else:
        source = _open_folder(path, flags) if path.is_dir() else _open_file(path, flags)
    if not len(source):
        raise PerceptionError(f"{path} holds no frames")
    if most:
        source = source.thinned(most)

    def read() -> Iterator[Sample]:
        for sample in map(flags.applied, source):
            yield replace(sample, speed_m_s=None) if topics.odometry == NO_ODOMETRY else sample

    return Source(source.name, len(source), read)


def _open_bag(
    path: Path, flags: CameraFlags, topics: Topics, with_truth: bool, most: int | None
) -> Source:
    with Bag(path) as bag:
        camera = BagCamera(bag, flags, topics)
        stored = TRUTH_TOPICS["depth_m"] in bag.kinds
        if not with_truth or (stored and not topics.truth):
            return camera.samples(TRUTH_TOPICS)
        if topic := truth_topic(bag, topics.truth, camera.topic):
            return with_sensor_truth(bag, camera, topic, most)
        return camera.samples({} if topics.truth else TRUTH_TOPICS)


def _open_file(path: Path, flags: CameraFlags) -> Source:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return open_index(path, flags)
    if suffix == ".txt":
        return kitti_depth.open_list(path)
    if suffix in media.VIDEO_SUFFIXES:
        return media.open_video(path)
    if suffix in IMAGE_SUFFIXES:
        return media.open_images(path.stem, [path])
    raise PerceptionError(f"{path} is not a bag, an index.csv, a KITTI list, a video or an image")


def _open_folder(path: Path, flags: CameraFlags) -> Source:
    if (path / "index.csv").is_file():
        return open_index(path / "index.csv", flags)
    if (path / "image_02").is_dir():
        return kitti_raw.open_drive(path)
    if (path / "leftImg8bit").is_dir():
        return muad.open_split(path, flags)
    if (path / "image").is_dir() and (path / "intrinsics").is_dir():
        return kitti_depth.open_selection(path)
    if any(path.glob("*_sync/proj_depth")):
        return kitti_depth.open_annotated(path)
    name = path.resolve().name
    if images := [p for p in path.glob("[!.]*") if p.suffix.lower() in IMAGE_SUFFIXES]:
        return media.open_images(name, images)
    drives = sorted([*path.glob("*_sync/image_02"), *path.glob("*/*_sync/image_02")])
    parts = [kitti_raw.open_drive(folder.parent) for folder in drives]
    parts += [muad.open_split(f.parent, flags) for f in sorted(path.glob("*/leftImg8bit"))]
    if not parts:
        raise PerceptionError(f"{path} holds no bag, KITTI drive, MUAD split, index.csv or images")
    return Source(name, sum(map(len, parts)), lambda: (s for part in parts for s in part))
