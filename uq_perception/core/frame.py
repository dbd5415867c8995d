"""What goes into a camera's stream."""

from dataclasses import dataclass

import numpy as np

from uq_perception.core.faults import NO_FAULTS, Faults
from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.geometry.rectify import Lens

NS_PER_S = 10**9
REST_M_S = 0.05  # under which a speed means standing


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture as the camera sent it, with what is known of the camera at that time."""

    rgb: np.ndarray  # uint8 H x W x 3
    lens: Lens
    mount: Mount = UNKNOWN_MOUNT  # of the lens's source camera, whose frame is the one TF knows
    stamp_ns: int | None = None  # without one, a frame is not compared with earlier ones
    received_ns: int | None = None  # by the stamp's clock; the default is at the stamp
    frame_id: str = ""
    faults: Faults = NO_FAULTS  # that its sender knows of
    speed_m_s: float | None = None  # the vehicle's at the stamp; negative when reversing
    place: PlanarPose | None = None  # of the camera on its vehicle

    @property
    def time_s(self) -> float:
        """When it was taken or, from a driver that leaves every stamp at 0, received."""
        return (self.stamp_ns or self.received_ns or 0) / NS_PER_S

    @property
    def has_speed(self) -> bool:
        return self.speed_m_s is not None and self.stamp_ns is not None

    @property
    def is_moving(self) -> bool:
        """Whether the speed says that the vehicle moves, either way."""
        return self.has_speed and abs(self.speed_m_s or 0) >= REST_M_S

    @property
    def is_at_rest(self) -> bool:
        """Whether the speed says that it stands. With no speed, neither is known."""
        return self.has_speed and abs(self.speed_m_s or 0) < REST_M_S
