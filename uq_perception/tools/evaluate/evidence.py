"""What a verdict rests on: how depth and intervals met the truth, by range and by frame."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from uq_perception.tools.evaluate.error_map import error_map
from uq_perception.tools.evaluate.metrics import DELTA
from uq_perception.tools.evaluate.points import Points

# Depth is scored to 80 m, so a point that is past 60 m by both ranges could hardly be wrong.
EDGES_M = (0, 10, 20, 30, 45, 60)
MIN_POINTS = 100  # for a share to be stated
MISLEADING_COVERAGE = 0.5
WORST_FRAMES = 3


class Shares(NamedTuple):
    """Of some points, those within 25 % of the truth, and those whose 90 % interval holds it."""

    close: float
    covered: float


class Band(NamedTuple):
    near_m: int
    far_m: int
    everything: Shares | None  # None where too little was measured
    standing: Shares | None

    @property
    def measured(self) -> list[Shares]:
        return [shares for shares in (self.everything, self.standing) if shares]


class WorstFrame(NamedTuple):
    abs_rel: float
    name: str
    coverage: float
    faults: list[str]
    jpeg: bytes


class Evidence:
    """Accuracy and coverage by range, over trusted frames alone: no user acts on another."""

    def __init__(self) -> None:
        self.frames = 0
        self.trusted = 0
        self.misleading = 0  # frames that were trusted, and whose intervals missed most truth
        self.faults: Counter[str] = Counter()
        self.scales: list[float] = []  # the median of depth over truth, in each trusted frame
        self.worst: list[WorstFrame] = []
        # For everything and for standing things, in each band and beyond: all, close, covered.
        self._sums = np.zeros((2, len(EDGES_M), 3))
        self._counts = np.zeros(self._sums.shape[:2], int)

    def add(self, name: str, rgb: np.ndarray, points: Points | None, faults: list[str]) -> None:
        self.frames += 1
        self.trusted += not faults
        self.faults.update(faults)
        if points is None:
            return
        ratio = points.depth_m / points.truth_m
        coverage = float(points.covered.mean())
        abs_rel = float(np.abs(ratio - 1).mean())
        if len(self.worst) < WORST_FRAMES or abs_rel > self.worst[-1].abs_rel:
            entry = WorstFrame(abs_rel, name, coverage, faults, error_map(rgb, points))
            self.worst = sorted([*self.worst, entry], reverse=True)[:WORST_FRAMES]
        if faults:
            return
        self.misleading += coverage < MISLEADING_COVERAGE
        self.scales.append(float(np.median(ratio)))
        # At the nearer of the two ranges, so that an object that is missed or a phantom is near.
        band = np.digitize(np.minimum(points.depth_m, points.truth_m), EDGES_M[1:])
        close = np.maximum(ratio, 1 / ratio) < DELTA
        for row, chosen in enumerate((np.ones_like(close), points.standing)):
            counts = [
                np.bincount(band[chosen & also], minlength=len(EDGES_M))
                for also in (True, close, points.covered)
            ]
            self._counts[row] += counts[0]
            self._sums[row] += np.transpose(counts) / len(ratio)  # so that frames weigh alike

    def _shares(self, row: int, bands: slice) -> Shares | None:
        if self._counts[row, bands].sum() < MIN_POINTS:
            return None
        points, close, covered = self._sums[row, bands].sum(axis=0).tolist()
        return Shares(close / points, covered / points)

    @property
    def everything(self) -> Shares | None:
        return self._shares(0, slice(None))

    @property
    def standing(self) -> Shares | None:
        return self._shares(1, slice(None))

    @property
    def bands(self) -> list[Band]:
        return [
            Band(near_m, EDGES_M[n + 1], *(self._shares(row, slice(n, n + 1)) for row in (0, 1)))
            for n, near_m in enumerate(EDGES_M[:-1])
        ]
