"""From a path on the command line to the reader for it."""

from dataclasses import replace
from pathlib import Path

from uq_perception.data import kitti_depth, kitti_raw, media, muad
from uq_perception.data.bag_camera import BagCamera
from uq_perception.data.bag_reader import Bag, is_bag
from uq_perception.data.bag_topics import UNNAMED, Topics
from uq_perception.data.bag_truth import open_bag_with_truth
from uq_perception.data.bag_writer import TRUTH_TOPICS
from uq_perception.data.image_files import IMAGE_SUFFIXES
from uq_perception.data.index_csv import open_index
from uq_perception.data.intrinsics import Intrinsics
from uq_perception.data.sample import Sample, Source
from uq_perception.errors import PerceptionError


def open_source(
    path: Path, intrinsics: Intrinsics, topics: Topics = UNNAMED, sensor_frames: int | None = None
) -> Source:
    """Whatever is at `path`. `intrinsics` serve the frames that have none of their own.

    A bag gives the truth that `to-bag` wrote. With `sensor_frames` it gives that of its own depth
    sensor, and any source gives no more than that many frames.
    """
    if not path.exists():
        raise PerceptionError(f"{path} does not exist")
    if is_bag(path) and sensor_frames:
        source = open_bag_with_truth(path, intrinsics, topics, sensor_frames)
    elif is_bag(path):
        with Bag(path) as bag:
            source = BagCamera(bag, intrinsics, topics).samples(TRUTH_TOPICS)
    else:
        source = _open_folder(path, intrinsics) if path.is_dir() else _open_file(path)
    if not len(source):
        raise PerceptionError(f"{path} holds no frames")

    def with_camera(sample: Sample) -> Sample:
        size = sample.rgb.shape[1], sample.rgb.shape[0]
        lens = None if sample.camera else intrinsics.lens(size)
        return replace(sample, camera=lens.source, lens=lens) if lens else sample

    if sensor_frames:
        source = source.thinned(sensor_frames)
    return Source(source.name, len(source), lambda: map(with_camera, source))


def _open_file(path: Path) -> Source:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return open_index(path)
    if suffix == ".txt":
        return kitti_depth.open_list(path)
    if suffix in media.VIDEO_SUFFIXES:
        return media.open_video(path)
    if suffix in IMAGE_SUFFIXES:
        return media.open_images(path.stem, [path])
    raise PerceptionError(f"{path} is not a bag, an index.csv, a KITTI list, a video or an image")


def _open_folder(path: Path, intrinsics: Intrinsics) -> Source:
    if (path / "index.csv").is_file():
        return open_index(path / "index.csv")
    if (path / "image_02").is_dir():
        return kitti_raw.open_drive(path)
    if (path / "leftImg8bit").is_dir():
        return muad.open_split(path, intrinsics)
    if (path / "image").is_dir() and (path / "intrinsics").is_dir():
        return kitti_depth.open_selection(path)
    if any(path.glob("*_sync/proj_depth")):
        return kitti_depth.open_annotated(path)
    name = path.resolve().name
    if images := [p for p in path.glob("[!.]*") if p.suffix.lower() in IMAGE_SUFFIXES]:
        return media.open_images(name, images)
    drives = sorted([*path.glob("*_sync/image_02"), *path.glob("*/*_sync/image_02")])
    parts = [kitti_raw.open_drive(folder.parent) for folder in drives]
    parts += [muad.open_split(f.parent, intrinsics) for f in sorted(path.glob("*/leftImg8bit"))]
    if not parts:
        raise PerceptionError(f"{path} holds no bag, KITTI drive, MUAD split, index.csv or images")
    return Source(name, sum(map(len, parts)), lambda: (s for part in parts for s in part))
