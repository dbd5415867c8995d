"""Scores the vehicles and people that are found against labelled boxes, one by one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from uq_perception.depth.conformal import CONFIDENCE
from uq_perception.io.sample import BoxLabel
from uq_perception.objects.blobs import KNOWN
from uq_perception.objects.detection import NAMES, Detection

REACH_M = 40.0
MIN_OVERLAP = 0.3
EXCUSED_SHARE = 0.5  # of a box, inside one that was left unlabelled

Row = dict[str, Any]


class BoxTally:
    """Asks for each clear object within reach, and for one answer to each object."""

    def __init__(self) -> None:
        self.frames = 0
        self.rows: list[Row] = []  # one for each such object, and for each false one
        self._hard_covered: dict[str, list[bool]] = {name: [] for name in NAMES.values()}
        self._right = dict.fromkeys(NAMES.values(), 0)

    def add(self, frame: str, found: Sequence[Detection], labels: Sequence[BoxLabel]) -> None:
        self.frames += 1
        found = [one for one in found if one.kind in KNOWN]
        matches = _matches(found, labels)
        for number, label in enumerate(labels):
            is_near = label.cuboid is None or label.cuboid.face_m[2] < REACH_M
            if label.kind and label.is_clear and is_near:
                answer = found[matches[number]] if number in matches else None
                row = {"frame": frame, "kind": NAMES[label.kind], "box": list(label.box)}
                self.rows.append(row | _compared(answer, label))
            elif label.kind and label.cuboid and number in matches:
                _, lower_m, upper_m = found[matches[number]].ranged.bounded(CONFIDENCE)
                covered = lower_m <= label.cuboid.face_m[2] <= upper_m
                self._hard_covered[NAMES[label.kind]].append(covered)
        for number, one in enumerate(found):
            if one.ranged.range_m >= REACH_M:
                continue
            if number in matches.values():
                self._right[NAMES[one.kind]] += 1
            elif not _is_excused(one, labels):
                row = {"frame": frame, "kind": NAMES[one.kind], "box": list(map(float, one.box))}
                self.rows.append(row | {"outcome": "false", "range_m": one.ranged.range_m})

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {}
        for kind in map(NAMES.__getitem__, KNOWN):
            own = _figures([row for row in self.rows if row["kind"] == kind], self._right[kind])
            if hard := self._hard_covered[kind]:
                own |= {"hard_count": len(hard), "hard_coverage90": float(np.mean(hard))}
            figures |= {f"{kind}_{name}": value for name, value in own.items()}
        return figures


def _matches(found: Sequence[Detection], labels: Sequence[BoxLabel]) -> dict[int, int]:
    """Returns the number of each label's detection, by the label's."""
    overlaps = [[a.box.overlap(b.box) * (a.kind == b.kind) for a in found] for b in labels]
    table = np.reshape(overlaps, (len(labels), len(found)))
    pairs = zip(*linear_sum_assignment(table * (table > MIN_OVERLAP), maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if table[row, column] > MIN_OVERLAP}


def _is_excused(found: Detection, labels: Sequence[BoxLabel]) -> bool:
    parts = (found.box.within(label.box) for label in labels if label.kind is None)
    least = EXCUSED_SHARE * math.prod(found.box.size)
    return any(part and math.prod(part.size) > least for part in parts)


def _compared(found: Detection | None, label: BoxLabel) -> Row:
    row: Row = {"outcome": "missed" if found is None else "found"}
    if label.cuboid:
        row["true_range_m"] = float(label.cuboid.face_m[2])
    if found:
        bounded = found.ranged.bounded(CONFIDENCE)
        row |= dict(zip(("range_m", "lower_m", "upper_m"), bounded, strict=True))
    if found and label.cuboid and found.size_m and found.alpha_rad is not None:
        row["size_error"] = float(np.abs(np.divide(found.size_m, label.cuboid.size_m) - 1).mean())
        turn_rad = math.remainder(found.alpha_rad - label.cuboid.alpha_rad, math.tau)
        row["heading_error_deg"] = abs(math.degrees(turn_rad))
    return row


def _figures(rows: list[Row], right: int) -> dict[str, float]:
    """`right` counts the answers within reach that lie on any labelled object."""
    found, missed, false = (
        [row for row in rows if row["outcome"] == one] for one in ("found", "missed", "false")
    )
    figures: dict[str, float] = {}
    if count := len(found) + len(missed):
        figures |= {"count": count, "recall": len(found) / count}
    if right or false:
        figures["precision"] = right / (right + len(false))
    if ranged := [row for row in found if "true_range_m" in row]:
        true_m, range_m, lower_m, upper_m = (
            np.array([row[name] for row in ranged])
            for name in ("true_range_m", "range_m", "lower_m", "upper_m")
        )
        figures["range_error"] = float(np.median(np.abs(range_m / true_m - 1)))
        figures["coverage90"] = float(np.mean((lower_m <= true_m) & (true_m <= upper_m)))
        figures["width90"] = float(np.median((upper_m - lower_m) / true_m))
    for name in ("size_error", "heading_error_deg"):
        if values := [row[name] for row in found if name in row]:
            figures[name] = float(np.median(values))
    return figures
