"""The frames that every reader gives, each with whatever truth comes with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.core.frame import Frame
from uq_perception.errors import PerceptionError
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Camera, mount_of, mounted
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.geometry.rectify import Lens

IGNORE = 255  # in label maps
MAX_TRUNCATION = 0.3


@dataclass(frozen=True)
class LidarSweep:
    """A LiDAR sweep."""

    points: np.ndarray  # float32 N x 4: x, y, z in metres in the LiDAR's frame, and intensity
    camera_from_lidar: np.ndarray  # 4 x 4, into the optical frame


class BoxLabel(NamedTuple):
    """A labelled vehicle or person, or a place where nothing is asked for or held against us."""

    kind: int | None  # of `core.classes`; None for such a place
    box: Box
    cuboid: Cuboid | None = None
    truncation: float = 0.0  # the share of it that is outside the frame
    occlusion: float = 0.0  # KITTI's level: 0 for none, 1 for partly hidden, 2 for mostly

    @property
    def is_clear(self) -> bool:
        """Whether enough of it shows for it to be scored."""
        return self.truncation <= MAX_TRUNCATION and self.occlusion <= 1


@dataclass(frozen=True)
class Sample:
    """One frame and whatever truth comes with it. Every map is H x W, on the image's grid."""

    name: str
    rgb: np.ndarray  # uint8 H x W x 3
    camera: Camera | None = None
    drive: str = ""  # frames that may show the same place share a drive
    stamp_ns: int | None = None
    depth_m: np.ndarray | None = None  # float32 along the optical axis; 0 = not measured
    truth: str = "lidar"  # where depth_m comes from
    sky: np.ndarray | None = None  # uint8: 0, 1 or IGNORE
    anomaly: np.ndarray | None = None  # uint8: 0, 1 or IGNORE
    label_ids: np.ndarray | None = None  # uint8: Cityscapes', of the classes
    boxes: tuple[BoxLabel, ...] | None = None
    scan: LidarSweep | None = None
    kitti: bool = False  # depth is scored inside the Garg crop
    lens: Lens | None = None  # where `camera` came from a camera_info
    camera_name: str = ""  # where a drive has several
    frame_id: str = ""
    received_ns: int | None = None  # as in `Frame`
    speed_m_s: float | None = None
    pose: np.ndarray | None = None  # 3 x 4: world from camera, in metres

    @property
    def required_camera(self) -> Camera:
        if self.camera is None:
            raise no_intrinsics(self.name)
        return self.camera

    def frame(self) -> Frame:
        """Returns the sample as a camera's stream takes it."""
        source = mounted(self.required_camera, UNKNOWN_MOUNT)
        return Frame(
            rgb=self.rgb,
            lens=self.lens or Lens(source, source),
            mount=mount_of(self.required_camera),
            stamp_ns=self.stamp_ns,
            received_ns=self.received_ns,
            frame_id=self.frame_id,
            speed_m_s=self.speed_m_s,
        )


def no_intrinsics(name: str) -> PerceptionError:
    return PerceptionError(
        f"{name} has no intrinsics, which metric depth needs; "
        "give --camera-info YAML or --fov DEGREES (or, for a bag, --info-topic)"
    )


def evenly(count: int, most: int) -> list[int]:
    """Returns at most `most` of the numbers under `count`, from end to end."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


class Source:
    """A named sequence of samples, read one at a time on each pass."""

    def __init__(self, name: str, count: int, read: Callable[[], Iterator[Sample]]) -> None:
        self.name = name
        self.count = count
        self.read = read

    def __iter__(self) -> Iterator[Sample]:
        return self.read()

    def __len__(self) -> int:
        return self.count

    def thinned(self, most: int) -> "Source":
        chosen = set(evenly(self.count, most))
        return Source(
            self.name, len(chosen), lambda: (s for n, s in enumerate(self) if n in chosen)
        )
