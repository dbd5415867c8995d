"""The state of a camera's self-calibration, and what it says with each frame."""

from dataclasses import dataclass, field
from enum import Enum

from uq_perception.calibration.saved import SavedCalibration
from uq_perception.core.faults import NO_FAULTS, Faults
from uq_perception.depth.uncertainty import IntervalCheck
from uq_perception.odometry.ego_motion import Points


class State(Enum):
    OFF = "off"  # there has been no speed and no motion, and there is no file
    CALIBRATING = "calibrating"
    RESTORED = "restored"  # from the file, and not checked yet
    CALIBRATED = "calibrated"  # the tilt is steady, and the scale and the intervals are checked


@dataclass(frozen=True, eq=False)
class CalibrationReport:
    state: State = State.OFF
    intervals: IntervalCheck = field(default_factory=IntervalCheck)
    faults: Faults = NO_FAULTS
    values: dict[str, object] = field(default_factory=dict)  # for a status; none while OFF
    points: Points | None = None  # triangulated in this frame, in log metres
    to_save: SavedCalibration | None = None
