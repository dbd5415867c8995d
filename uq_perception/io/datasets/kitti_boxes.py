"""Label files in the format of KITTI's object benchmark: one line for each box."""

import math
from pathlib import Path

from uq_perception.core.classes import PERSON, VEHICLE
from uq_perception.errors import PerceptionError
from uq_perception.geometry.box import Box
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.io.sample import BoxLabel
from uq_perception.system.text_files import read_text
from uq_perception.system.validation import errors_in

KINDS: dict[str, int | None] = {
    **dict.fromkeys(("car", "van", "truck", "bus", "tram"), VEHICLE),
    **dict.fromkeys(("pedestrian", "person", "person_sitting", "cyclist"), PERSON),
    **dict.fromkeys(("misc", "dontcare")),
}
NUMBERS = 14  # after the type; a detector's score may follow
MAX_BOXES = 1000


def read_boxes(path: Path) -> tuple[BoxLabel, ...]:
    """An empty file says that the frame shows no vehicle and no person."""
    labels = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        with errors_in(f"{path} line {number}"):
            if cells := line.split():
                labels.append(_label(*cells))
            if len(labels) > MAX_BOXES:
                raise PerceptionError(f"the file is over the limit of {MAX_BOXES:,} boxes")
    return tuple(labels)


def _label(name: str, *cells: str) -> BoxLabel:
    if name.lower() not in KINDS:
        raise PerceptionError(f"the type must be one of {', '.join(KINDS)}, not {name!r:.40}")
    try:
        numbers = list(map(float, cells))
    except ValueError:
        numbers = []
    if len(numbers) not in (NUMBERS, NUMBERS + 1) or not all(map(math.isfinite, numbers)):
        raise PerceptionError(f"the type must be followed by {NUMBERS} numbers with decimal points")
    truncation, occlusion, _, *edges, height, width, length, x, y, z, yaw = numbers[:NUMBERS]
    if min((box := Box(*edges)).size) < 0:
        raise PerceptionError("the box must be left, top, right and bottom, in pixels")
    cuboid = Cuboid((x, y - height / 2, z), (length, height, width), yaw)
    has_3d = min(cuboid.size_m) > 0 and z > 0 and cuboid.face_m[2] > 0
    return BoxLabel(KINDS[name.lower()], box, cuboid if has_3d else None, truncation, occlusion)
