"""Finds the stretches in which a camera was blind, frozen or unreadable."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uq_perception.core.faults import Fault
from uq_perception.pipeline.checks.history import DRIVER_BUFFERS
from uq_perception.tools.mine.records import BLINDED, FROZEN, GOOD, UNREADABLE

NAMES = {
    BLINDED: Fault.BLINDED.label,
    FROZEN: Fault.FROZEN.label,
    UNREADABLE: Fault.BAD_FRAME.label,
}
CAUSES = {
    BLINDED: "the picture is black, washed out, featureless or largely blank",
    FROZEN: "the same pictures keep arriving",
    UNREADABLE: "the picture cannot be decoded, or its calibration does not fit",
}


class Stretch(NamedTuple):
    first: int  # rows of the records
    last: int
    state: int


def _streams(records: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.asarray(inputs.astype(np.int64) << 16 | records["camera"])


def mark_frozen(records: np.ndarray, inputs: np.ndarray) -> None:
    """Marks, in place, each frame that repeats one of its camera's last few."""
    streams, pictures = _streams(records, inputs), records["picture"].copy()
    repeats = np.zeros(len(records), bool)
    for lag in range(1, DRIVER_BUFFERS + 1):
        repeats[lag:] |= (pictures[lag:] == pictures[:-lag]) & (streams[lag:] == streams[:-lag])
    records["state"][repeats & (records["state"] == GOOD)] = FROZEN


def stretches(records: np.ndarray, inputs: np.ndarray) -> Iterator[Stretch]:
    keys = _streams(records, inputs) << 8 | records["state"]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    for first, end in zip(firsts, [*firsts[1:], len(records)], strict=False):
        if (state := int(records["state"][first])) != GOOD:
            yield Stretch(int(first), int(end) - 1, state)
