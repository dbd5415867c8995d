"""Where a bag's camera is in its TF tree, whichever frame its images name."""

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount, mount_from_pose
from uq_perception.geometry.optical_frame import RIGHT_SUFFIX, beside, is_left_frame
from uq_perception.geometry.planar_pose import PlanarPose, planar_pose_of
from uq_perception.io.bags.kinds import INFO
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.storage import warn_once
from uq_perception.io.bags.topics import of_kind
from uq_perception.io.bags.transforms import BagTransforms
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.messages.header import frame_id, stamp_ns


class CameraFrame:
    """A camera's TF frames: `name` is its optical frame, and `named` that of its images.

    A stereo pair's second camera, which ROS puts in the first one's frame, gets a frame of its own.
    `link` is then that frame's parent and its pose there.
    """

    def __init__(self, bag: Bag, topic: str, info_topic: str | None, baseline_m: float) -> None:
        if (image := bag.first(topic)) is None:
            raise PerceptionError(f"no message on {topic} of {bag.path} can be decoded")
        self.transforms = BagTransforms(bag)
        self.named = frame_id(image)
        self._stamp_ns = stamp_ns(image)
        infos = {name: info for name in of_kind(bag, INFO) if (info := bag.first(name)) is not None}
        hint = f"{topic} {frame_id(infos[info_topic]) if info_topic in infos else ''}"
        self.name = self.transforms.optical(self.named, self._stamp_ns, hint)
        self.link: tuple[str, np.ndarray] | None = None
        if not baseline_m:
            return
        firsts = {
            frame_id(message)
            for name, message in infos.items()
            if name != info_topic and not CameraInfo.from_message(message).baseline_m
        }
        if self.named in firsts or is_left_frame(self.named, baseline_m):
            self.link = self.name, beside(baseline_m)
            self.name += RIGHT_SUFFIX
            self.transforms.add_static(self.name, *self.link)
        elif not firsts:
            warn_once(
                f"{topic} has a stereo baseline in P, which is not applied, as {self.named} seems "
                "to be its own frame; if it is the other camera's, record that one's camera_info"
            )

    def mount(self, base_frame: str) -> tuple[Mount, PlanarPose]:
        pose = self.transforms.between(base_frame, self._stamp_ns, self.name, self._stamp_ns)
        return mount_from_pose(pose, self.name, base_frame), planar_pose_of(pose)
