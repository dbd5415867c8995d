"""Chooses the reader for a path on the command line."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.io.bags.camera import BagCamera
from uq_perception.io.bags.layout import is_bag, is_storage
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.topics import NO_ODOMETRY, UNNAMED, Topics, truth_topic
from uq_perception.io.bags.truth import with_sensor_truth
from uq_perception.io.bags.writer import TRUTH_TOPICS
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.datasets import kitti_depth, kitti_objects, kitti_odometry, kitti_raw, muad
from uq_perception.io.datasets.images import images_in, open_images
from uq_perception.io.datasets.index_csv import open_index
from uq_perception.io.datasets.video_file import VIDEO_SUFFIXES, open_video
from uq_perception.io.image_files import IMAGE_SUFFIXES
from uq_perception.io.recording import WHOLE, Recording, Span, joined


def open_source(
    path: Path,
    flags: CameraFlags,
    topics: Topics = UNNAMED,
    *,
    with_truth: bool = False,
    every_frame: bool = False,
    most: int | None = None,
    span: Span = WHOLE,
) -> Recording:
    """Opens whatever is at `path`, and gives no more than `most` frames of `span`, end to end.

    With `with_truth`, a bag gives the frames that its depth sensor has truth for, unless `to-bag`
    stored the truth in it. With `every_frame` too, it also gives the rest.
    """
    if not path.exists():
        raise PerceptionError(f"{path} does not exist")
    if opens_as_bag(path):
        with Bag(path) as bag:
            camera = BagCamera(bag, flags, topics, span)
            found = camera.recording(TRUTH_TOPICS)
            if with_truth and (topics.truth or TRUTH_TOPICS["depth_m"] not in bag.kinds):
                if topic := truth_topic(bag, topics.truth, camera.topic):
                    found = with_sensor_truth(bag, camera, topic, every_frame=every_frame)
                elif topics.truth:
                    found = camera.recording()
    elif flags.base_frame:
        raise PerceptionError(
            f"--base-frame needs a bag's TF, and {path} is no bag; give --camera-height and "
            "--camera-pitch"
        )
    elif topics.odometry not in (None, NO_ODOMETRY):
        raise PerceptionError(f"{path} is no bag, so --odometry-topic can only be {NO_ODOMETRY}")
    else:
        flags = flags.for_topic(topics.image)
        found = _open_folder(path, flags) if path.is_dir() else _open_file(path, flags)
        found = found.changed(flags.applied)
    if topics.odometry == NO_ODOMETRY:
        found = found.changed(lambda sample: replace(sample, speed_m_s=None))
    found = within(found, span, path)
    return found.thinned(most) if most else found


def opens_as_bag(path: Path) -> bool:
    return is_bag(path) and not is_data_set(path)


def within(recording: Recording, span: Span, path: Path) -> Recording:
    """Returns that part of a recording, which must have a frame."""
    if not len(recording):
        raise PerceptionError(f"{path} holds no frames")
    if not len(part := recording.within(span)):
        last_s = recording.times_ns.max() / NS_PER_S
        too_late = f"its last is {last_s:g} s after its first"
        cause = too_late if last_s < span.start_s else "see --duration"
        raise PerceptionError(f"{path} has no frame at --start {span.start_s:g}; {cause}")
    return part


def _open_file(path: Path, flags: CameraFlags) -> Recording:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return open_index(path, flags)
    if suffix == ".txt":
        return kitti_depth.open_list(path)
    if suffix in VIDEO_SUFFIXES:
        return open_video(path)
    if suffix in IMAGE_SUFFIXES:
        return open_images(path.stem, [path])
    raise PerceptionError(f"{path} is not a bag, an index.csv, a KITTI list, a video or an image")


def is_data_set(folder: Path) -> bool:
    """Whether a folder is one drive or set in a known layout, whatever else lies in it."""
    return _reader_of(folder, CameraFlags()) is not None


def _reader_of(folder: Path, flags: CameraFlags) -> Callable[[], Recording] | None:
    if (folder / "index.csv").is_file():
        return partial(open_index, folder / "index.csv", flags)
    if (folder / "image_02").is_dir():
        return partial(kitti_raw.open_drive, folder)
    if (folder / "leftImg8bit").is_dir():
        return partial(muad.open_split, folder, flags)
    if kitti_objects.is_split(folder):
        return partial(kitti_objects.open_split, folder)
    if kitti_odometry.is_sequence(folder):
        return partial(kitti_odometry.open_sequence, folder)
    if (folder / "image").is_dir() and (folder / "intrinsics").is_dir():
        return partial(kitti_depth.open_selection, folder)
    if any(folder.glob("*_sync/proj_depth")):
        return partial(kitti_depth.open_annotated, folder)
    return None


def _open_folder(path: Path, flags: CameraFlags) -> Recording:
    if read := _reader_of(path, flags):
        return read()
    name = path.resolve().name
    if images := images_in(path):
        return open_images(name, images)
    marks = ["*_sync/image_02", "*/*_sync/image_02", "*/leftImg8bit"]
    marks += ["*/image_[0-3]", "sequences/*/image_[0-3]"]
    folders = sorted({found.parent for mark in marks for found in path.glob(mark)})
    if parts := [read() for folder in folders if (read := _reader_of(folder, flags))]:
        return joined(name, parts)
    if bags := sorted(filter(is_storage, path.iterdir())):
        raise PerceptionError(f"{path} is a folder of bags; name one, such as {bags[0].name}")
    raise PerceptionError(f"{path} holds no bag, KITTI drive, MUAD split, index.csv or images")
