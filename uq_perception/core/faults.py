"""The one decision on whether a frame's outputs may be acted on."""

from collections.abc import Mapping

from uq_perception.errors import PerceptionError

BLINDED = "blinded"
FROZEN = "frozen"
MIXED_CAMERAS = "mixed cameras"
WRONG_CLOCK = "wrong clock"
STALE = "stale"
NO_TRANSFORM = "no transform"
MOUNT_MISMATCH = "mount mismatch"
SPEED_MISMATCH = "speed mismatch"
UNFAMILIAR = "unfamiliar"
NO_SCALE = "no scale"
# The causes for which a frame gets no outputs.
BAD_FRAME = "bad frame"
NO_CALIBRATION = "no calibration"
# Warnings, which are kept apart from a frame's faults.
SPEED_UNUSABLE = "speed unusable"
MOUNT_CHANGED = "mount changed"

Faults = dict[str, str]  # a sentence for each of the kinds above


def is_trusted(faults: Mapping[str, str]) -> bool:
    """Any fault of a frame withdraws trust from all of it."""
    return not faults


def image_is_live(faults: Mapping[str, str]) -> bool:
    """Whether the picture is of what lies ahead now, so that its obstacles are worth marking."""
    return not faults.keys() & {BLINDED, FROZEN}


class DroppedFrameError(PerceptionError):
    """A frame gets no outputs. `kind` names the fault that is to blame."""

    def __init__(self, kind: str, cause: object) -> None:
        super().__init__(str(cause))
        self.kind = kind
