"""A bag's TF tree, without ROS."""

import array
from collections import defaultdict

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.optical_frame import optical_frame
from uq_perception.geometry.poses import pose_between, pose_matrix, pose_numbers
from uq_perception.io.bags.kinds import TF
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.topics import of_kind
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.transform import pose_of


class BagTransforms:
    """A TF buffer of a whole bag, which interpolates between stamps."""

    def __init__(self, bag: Bag) -> None:
        self._path = bag.path
        self._parents: dict[str, str] = {}
        stamps_ns: dict[str, array.array[int]] = defaultdict(lambda: array.array("q"))
        poses: dict[str, array.array[float]] = defaultdict(lambda: array.array("d"))
        for record in bag.records(of_kind(bag, TF)):
            message = bag.decoded(record)
            for link in message.transforms if message else ():
                child = link.child_frame_id.lstrip("/")
                pose = pose_of(link.transform)
                if not np.isfinite(pose).all() or not any(pose[3:]):  # tf2 ignores these too
                    continue
                parent = link.header.frame_id.lstrip("/")
                if record.topic.endswith("tf_static") or self._parents.get(child) != parent:
                    del stamps_ns[child][:], poses[child][:]
                self._parents[child] = parent
                stamps_ns[child].append(stamp_ns(link))
                poses[child].extend(pose)
        self._links = {}
        for child, stamps in stamps_ns.items():
            ordered_ns, order = np.unique(stamps, return_index=True)
            self._links[child] = ordered_ns, np.reshape(poses[child], (-1, 7))[order]

    def add_static(self, child: str, parent: str, parent_from_child: np.ndarray) -> None:
        self._parents[child] = parent
        self._links[child] = np.zeros(1, np.int64), np.array([pose_numbers(parent_from_child)])

    def optical(self, named: str, time_ns: int, hint: str) -> str:
        """Returns the optical frame of a camera whose messages name this one."""
        return optical_frame(
            named, self._parents, lambda frame: self.between(named, time_ns, frame, time_ns), hint
        )

    def between(self, target: str, target_ns: int, source: str, source_ns: int) -> np.ndarray:
        """Returns the 4 x 4 transform to `target` at its time from `source` at its own.

        It goes by the tree's root, so odometry, where the bag has it, takes out the vehicle's
        motion between the two times.
        """
        target = target.lstrip("/")
        source = source.lstrip("/")
        target_root, root_from_target = self._from_root(target, target_ns)
        source_root, root_from_source = self._from_root(source, source_ns)
        if target_root != source_root:
            frames = ", ".join(sorted({*self._parents, *self._parents.values()})) or "none"
            raise PerceptionError(
                f"{self._path} has no transform from {source!r} to {target!r}; record /tf_static "
                f"and /tf too (the frames in it: {frames})"
            )
        return np.linalg.solve(root_from_target, root_from_source)

    def _from_root(self, frame: str, time_ns: int) -> tuple[str, np.ndarray]:
        matrix = np.eye(4)
        for _ in range(len(self._parents) + 1):
            if frame not in self._parents:
                return frame, matrix
            matrix = self._link(frame, time_ns) @ matrix
            frame = self._parents[frame]
        raise PerceptionError(f"the TF tree of {self._path} has a loop through {frame!r}")

    def _link(self, child: str, time_ns: int) -> np.ndarray:
        stamps_ns, poses = self._links[child]
        after = int(np.searchsorted(stamps_ns, time_ns))
        if after in (0, len(poses)):
            return pose_matrix(poses[max(0, after - 1)])
        share = (time_ns - stamps_ns[after - 1]) / (stamps_ns[after] - stamps_ns[after - 1])
        return pose_between(poses[after - 1 : after + 1], share)
