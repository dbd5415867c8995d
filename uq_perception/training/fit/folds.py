"""Cutting a recording into stretches, each of which is held out in turn."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

STRETCHES = 5
GUARD_SHARE = 0.1  # of a stretch, left out on each side, as those frames show the same place


class StretchFold(NamedTuple):
    held_out: list[int]  # numbers of frames
    seen: list[int]


def split_into_folds(drives: Sequence[str]) -> list[StretchFold]:
    """Cuts frames, given by drive in recorded order, into folds that end with a drive if near."""
    first = {drive: number for number, drive in reversed(list(enumerate(drives)))}
    order = sorted(range(len(drives)), key=lambda number: first[drives[number]])
    names, length = [drives[number] for number in order], len(order) / STRETCHES
    ends = [place for place in range(1, len(order)) if names[place] != names[place - 1]]

    def cut(ideal: float) -> int:
        nearest = min(ends, key=lambda end: abs(end - ideal), default=-len(order))
        return nearest if abs(nearest - ideal) <= length / 4 else round(ideal)

    result, guard = [], math.ceil(GUARD_SHARE * length)
    for start, stop in pairwise([0, *(cut(n * length) for n in range(1, STRETCHES)), len(order)]):
        near = {p for p in range(start - guard, start) if p >= 0 and names[p] == names[start]}
        near |= {
            p for p in range(stop, min(stop + guard, len(order))) if names[p] == names[stop - 1]
        }
        seen = [n for p, n in enumerate(order) if p not in near and not start <= p < stop]
        result.append(StretchFold(order[start:stop], seen))
    return result
