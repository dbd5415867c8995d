"""Reads single vehicles and people from the votes of the object head's cells."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from uq_perception.core import classes
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Size

KINDS = (classes.VEHICLE, classes.PERSON)
CUES = ("constant", "person", "own_scale", "doubt", "disagreement", "smallness", "cut", "hidden")
MIN_VOTE = 0.15
MIN_SCORE = 0.3
PLAIN_SCORE = 0.67  # of a vehicle; a person in plain view may score less
MAX_PLAIN_HIDDEN = 0.15  # of a box
MAX_VOTES = 1500
MAX_INSTANCES = 64
SAME_OVERLAP = 0.6  # from which on two cells vote for one object
RIVAL_OVERLAP = 0.4  # and a weaker box of the same kind is taken for a poor vote for it
# So is one from a cell in an ellipse of this many times its inscribed one's area, for each kind.
ON_IT = (1.6, 2.2)


class Channel(IntEnum):
    """What each cell of the graph's `objects` holds."""

    VEHICLE = 0  # logits of how well its box will overlap one of this kind
    PERSON = 1
    RIGHTWARD = 2  # from the cell to the box's centre, in widths and heights of the box
    DOWNWARD = 3
    LOG_WIDTH_PX = 4
    LOG_HEIGHT_PX = 5
    LOG_METRES_A_ROW = 6  # the range over the focal length
    LOG_SCALE = 7  # the head's own guess at the error of that
    LOG_FOOT = 8  # the depth of the nearest corner over the range
    LOG_LENGTH_M = 9
    LOG_HEIGHT_M = 10
    LOG_WIDTH_M = 11
    COS = 12  # of the yaw against the line of sight
    SIN = 13
    COS_TWICE = 14  # which shows its axis even where front and back look alike
    SIN_TWICE = 15


CHANNELS = len(Channel)


class Instance(NamedTuple):
    """One vehicle or person. Its metres come from how large such things are, and no mount."""

    kind: int
    score: float
    box: Box
    range_m: float
    foot_m: float  # the depth of its nearest corner
    size_m: tuple[float, float, float]  # length, height and width
    alpha_rad: float  # as a `Cuboid`'s
    cues: np.ndarray  # to its range's error: the values of CUES
    foot_px: tuple[float, float]  # the middle of its lower edge
    sigma: float = math.nan  # of its log range, once a manifest has weighed the cues

    @property
    def is_cut(self) -> bool:
        """Whether it reaches an edge of the picture."""
        return bool(self.cues[CUES.index("cut")])

    @property
    def is_obscured(self) -> bool:
        """Whether it is cut, stands behind another, or is hard for the head to make out."""
        is_hidden = bool(self.cues[CUES.index("hidden")] > MAX_PLAIN_HIDDEN)
        is_faint = self.kind == classes.VEHICLE and self.score < PLAIN_SCORE
        return self.is_cut or is_hidden or is_faint


def read_instances(votes: np.ndarray, size: Size, focal_px: float) -> list[Instance]:
    """Groups CHANNELS x h x w votes on an image of `size`. The surest instance comes first."""
    logits = votes[: len(KINDS)].max(axis=0).ravel()
    cells = np.flatnonzero(logits > math.log(MIN_VOTE / (1 - MIN_VOTE)))
    cells = cells[np.argsort(-logits[cells])[:MAX_VOTES]]
    rows, columns = np.divmod(cells, votes.shape[2])
    chosen = votes[:, rows, columns].astype(float)
    scores = expit(logits[cells])
    kinds = chosen[: len(KINDS)].argmax(axis=0)
    sides = np.exp(chosen[[Channel.LOG_WIDTH_PX, Channel.LOG_HEIGHT_PX]].clip(0, 9))
    places = (np.array([columns, rows]) + 0.5) * size[0] / votes.shape[2] - 0.5
    centres = places + chosen[[Channel.RIGHTWARD, Channel.DOWNWARD]] * sides
    edges = np.vstack([centres - sides / 2, centres + sides / 2])

    found: list[Instance] = []
    left = np.ones(len(cells), bool)
    while len(found) < MAX_INSTANCES and left.any() and scores[best := left.argmax()] > MIN_SCORE:
        overlaps = _overlaps(edges, edges[:, best])
        same = left & (overlaps > SAME_OVERLAP)
        weights = np.square(scores[same]) / np.square(scores[same]).sum()
        box = Box(*(edges[:, same] @ weights).tolist()).within(Box.whole(size))
        if box:
            mean = chosen[:, same] @ weights
            deviations = chosen[Channel.LOG_METRES_A_ROW, same] - mean[Channel.LOG_METRES_A_ROW]
            cues = _cues(mean, scores[best], np.abs(deviations) @ weights, box, size)
            found.append(_instance(mean, float(scores[best]), box, focal_px, cues))
        reach = np.square(2 * (places - centres[:, best, None]) / sides[:, best, None]).sum(axis=0)
        is_rival = (overlaps > RIVAL_OVERLAP) | (reach < ON_IT[kinds[best]])
        left &= ~same & ~(is_rival & (kinds == kinds[best]))
    shares = _hidden_shares(np.reshape([one.box for one in found], (-1, 4)))
    return [one._replace(cues=np.append(one.cues, s)) for one, s in zip(found, shares, strict=True)]


def _hidden_shares(boxes: np.ndarray) -> np.ndarray:
    """Returns how much of each of N x 4 boxes lies behind those whose foot is lower."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    covered = (sides.clip(min=0).prod(axis=2) * (boxes[:, 3] > boxes[:, None, 3])).sum(axis=1)
    return np.minimum(1, covered / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def _overlaps(edges: np.ndarray, one: np.ndarray) -> np.ndarray:
    """Returns the intersection over the union of 4 x N boxes with one."""
    shared = np.minimum(edges[2:], one[2:, None]) - np.maximum(edges[:2], one[:2, None])
    area = shared.clip(min=0).prod(axis=0)
    return area / ((edges[2:] - edges[:2]).prod(axis=0) + (one[2:] - one[:2]).prod() - area)


def _cues(mean: np.ndarray, score: float, disagreement: float, box: Box, size: Size) -> np.ndarray:
    """Returns the CUES to how far off a range may be, but for the last, which needs them all."""
    margins = box.left, box.top, size[0] - 1 - box.right, size[1] - 1 - box.bottom
    is_cut = min(np.divide(margins, box.size * 2)) < 0.05
    is_person = mean[Channel.PERSON] > mean[Channel.VEHICLE]
    smallness = 1 / max(box.size[1], 7)
    own_scale = mean[Channel.LOG_SCALE]
    return np.array([1, is_person, own_scale, 1 - score, min(disagreement, 0.2), smallness, is_cut])


def _instance(
    mean: np.ndarray, score: float, box: Box, focal_px: float, cues: np.ndarray
) -> Instance:
    range_m = focal_px * math.exp(mean[Channel.LOG_METRES_A_ROW])
    length_m, height_m, width_m = np.exp(mean[Channel.LOG_LENGTH_M : Channel.COS]).tolist()
    axis_rad = math.atan2(mean[Channel.SIN_TWICE], mean[Channel.COS_TWICE]) / 2
    forward = mean[Channel.COS] * math.cos(axis_rad) + mean[Channel.SIN] * math.sin(axis_rad)
    return Instance(
        kind=KINDS[int(mean[: len(KINDS)].argmax())],
        score=score,
        box=box,
        range_m=range_m,
        foot_m=range_m * math.exp(min(0, mean[Channel.LOG_FOOT])),
        size_m=(length_m, height_m, width_m),
        alpha_rad=math.remainder(axis_rad + math.pi * (forward < 0), math.tau),
        cues=cues,
        foot_px=(box.centre[0], box.bottom),
    )
