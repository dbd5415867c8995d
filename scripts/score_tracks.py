"""Scores the tracks' bounds on KITTI raw drives, against each drive's tracklet_labels.xml.

    python scripts/score_tracks.py 2011_09_26/2011_09_26_drive_000{1,5}_sync

It prints how often the 90 % bounds hold the truth, and their median width. The filter's calibrated
values were raised until those of the closing speed held it nine times in ten.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from scipy.optimize import linear_sum_assignment

from uq_perception.core import classes
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.datasets.kitti_raw import open_drive, read_lidar_pose
from uq_perception.model.folder import ModelFolder
from uq_perception.objects.tracked import TrackedObject
from uq_perception.pipeline.stream import OBJECTS, CameraStream

KINDS = dict.fromkeys(("Car", "Van", "Truck"), classes.VEHICLE)
KINDS |= dict.fromkeys(("Pedestrian", "Cyclist"), classes.PERSON)
FRAME_S = 0.1035  # between KITTI's scans
OXTS_TURN = 22  # to the left, in radians a second
REACH_M = 40.0
YOUNG_S = 0.5


class Truth(NamedTuple):
    kind: int
    face_m: np.ndarray
    closing_m_s: float


Pair = tuple[TrackedObject, Truth]


def read_truths(drive: Path) -> dict[int, list[Truth]]:
    """Returns the vehicles and people of each frame, in the left colour camera's frame."""
    pose = read_lidar_pose(drive.parent)
    truths = defaultdict(list)
    for item in ElementTree.parse(drive / "tracklet_labels.xml").iterfind("tracklets/item"):
        length_m, height_m, width_m = (float(item.findtext(name, "")) for name in "lhw")
        cuboids = []
        for place in item.iterfind("poses/item"):
            x, y, z, yaw = (float(place.findtext(name, "")) for name in ("tx", "ty", "tz", "rz"))
            centre_m = pose[:3] @ (x, y, z + height_m / 2, 1)
            size_m = length_m, height_m, width_m
            cuboids.append(Cuboid(tuple(centre_m), size_m, -yaw - math.pi / 2))
        kind = KINDS.get(item.findtext("objectType", ""))
        if kind and len(cuboids) > 1:
            speeds = -np.gradient([one.centre_m[2] for one in cuboids], FRAME_S)
            first = int(item.findtext("first_frame", ""))
            for number, (cuboid, speed) in enumerate(zip(cuboids, speeds, strict=True), first):
                oxts = (drive / f"oxts/data/{number:010}.txt").read_text().split()
                speed -= float(oxts[OXTS_TURN]) * cuboid.centre_m[0]  # a turn brings nothing nearer
                truths[number].append(Truth(kind, cuboid.face_m, speed))
    return truths


def followed(drive: Path, model: LoadedModel, *, speed: bool) -> Iterator[Sequence[TrackedObject]]:
    stream = CameraStream(model)
    for sample in open_drive(drive):
        frame = sample.frame() if speed else replace(sample.frame(), speed_m_s=None)
        yield stream.process(frame, [OBJECTS]).objects


def paired(objects: Sequence[TrackedObject], truths: list[Truth]) -> list[Pair]:
    """Gives each truth within reach at most one track, of its kind and in its place."""

    def misfit(found: TrackedObject, truth: Truth) -> float:
        x_m, _, z_m = found.track.face_m
        aside_m = truth.face_m[0] - x_m * truth.face_m[2] / z_m
        gap = math.hypot(aside_m / 1.5, (z_m / truth.face_m[2] - 1) / 0.3)
        return min(gap, 1) if truth.kind == found.track.kind else 1

    near = [truth for truth in truths if 0 < truth.face_m[2] < REACH_M]
    costs = np.reshape([misfit(*two) for two in product(objects, near)], (len(objects), len(near)))
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return [(objects[row], near[column]) for row, column in pairs if costs[row, column] < 1]


def compared(found: TrackedObject, truth: Truth) -> dict[str, float]:
    range_m = truth.face_m[2]
    seconds = range_m / truth.closing_m_s if truth.closing_m_s > 0 else math.inf
    closing, time = found.closing_m_s, found.time_to_collision_s
    return {
        "range held": found.range_m.lower <= range_m <= found.range_m.upper,
        "speed held": closing.lower <= truth.closing_m_s <= closing.upper,
        "time held": time.lower <= seconds <= time.upper,
        "range error": abs(found.range_m.value / range_m - 1),
        "speed error": abs(closing.value - truth.closing_m_s),
        "speed width": closing.upper - closing.lower,
        "time error": abs(time.value / seconds - 1) if seconds < 5 else math.nan,
    }


def report(pairs: Sequence[Pair]) -> None:
    groups = defaultdict(list)
    for found, truth in pairs:
        age = "young" if found.track.age_s < YOUNG_S else "old"
        sight = "seen" if found.track.seen_m else "coasting"
        for group in ("all", classes.NAMES[found.track.kind], age, sight):
            groups[group].append(compared(found, truth))
    for group, rows in sorted(groups.items()):
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        figures = (
            f"{name} {(np.mean if 'held' in name else np.nanmedian)(values):.3f}"
            for name, values in columns.items()
        )
        print(f"{group} ({len(rows)}):", ", ".join(figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("drives", type=Path, nargs="+")
    parser.add_argument("--model")
    parser.add_argument("--no-speed", action="store_true", help="withhold the vehicle's speed")
    arguments = parser.parse_args()
    model = LoadedModel(ModelFolder(arguments.model))
    pairs = []
    for drive in arguments.drives:
        truths = read_truths(drive.resolve())
        for number, objects in enumerate(followed(drive, model, speed=not arguments.no_speed)):
            pairs += paired(objects, truths[number])
    report(pairs)


if __name__ == "__main__":
    main()
