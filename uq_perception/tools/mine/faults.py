"""Finds the stretches in which a camera was blind, frozen or unreadable."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from uq_perception.core.faults import Fault
from uq_perception.pipeline.checks.history import DRIVER_BUFFERS
from uq_perception.tools.mine.records import BLINDED, FROZEN, GOOD, UNREADABLE

FAULTS = {
    BLINDED: (Fault.BLINDED, "the picture is black, washed out, featureless or largely blank"),
    FROZEN: (Fault.FROZEN, "the same pictures keep arriving"),
    UNREADABLE: (Fault.BAD_FRAME, "the picture cannot be decoded, or its calibration does not fit"),
}


def _streams(records: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.asarray(inputs.astype(np.int64) << 16 | records["camera"])


def mark_repeats(records: np.ndarray, inputs: np.ndarray) -> None:
    """Marks as frozen, in place, each frame that repeats one of its camera's last few.

    The node waits for `history.FROZEN_S` before it says so, as a short stutter should not stop a
    vehicle. Here the first repeat counts, as no copy of a frame is worth labelling.
    """
    streams = _streams(records, inputs)
    pictures = records["picture"].copy()
    repeats = np.zeros(len(records), bool)
    for lag in range(1, DRIVER_BUFFERS + 1):
        repeats[lag:] |= (pictures[lag:] == pictures[:-lag]) & (streams[lag:] == streams[:-lag])
    records["state"][repeats & (records["state"] == GOOD)] = FROZEN


def stretches(records: np.ndarray, inputs: np.ndarray) -> Iterator[tuple[int, int]]:
    """Returns the first and last row of each run of one camera's frames with one fault."""
    keys = _streams(records, inputs) << 8 | records["state"]
    edges = np.flatnonzero(np.diff(keys, prepend=-1, append=-1)).tolist()
    return ((first, end - 1) for first, end in pairwise(edges) if records["state"][first] != GOOD)
