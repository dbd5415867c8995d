"""Picks the best frames that are unlike one another, and unlike those that the user has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from uq_perception.tools.mine.likeness import SCENE, THING, unit_vectors

# Cosines, by SCENE and THING, from which a frame starts to repeat another, and does so wholly.
ALIKE = np.array([0.80, 0.65], np.float32)
SAME = np.array([0.92, 0.85], np.float32)
OWNED = 0.95  # a frame that is this like an excluded one, in both ways, is never picked
MIN_SCORE = 0.01  # so that the dull frames, too, come in the order of their variety
# Two frames are of one event if both score this, with this cosine, and this few frames apart.
ODD_SCORE, LINKED, MAX_GAP = 1.5, 0.8, 3
BLOCK, CHUNK = 8192, 1024


class Pick(NamedTuple):
    row: int
    score: float  # less what it repeats of those before it


def _events(odd: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Numbers the frames so that those which follow one odd thing share a number.

    A thing looks another from afar than from near, but much the same from frame to frame.
    """
    links = [np.zeros((2, 0), int)]
    for gap in range(1, MAX_GAP + 1):
        rows = np.flatnonzero(odd[:-gap] & odd[gap:])
        for part in np.array_split(rows, 1 + len(rows) // BLOCK):
            first, second = (unit_vectors(likeness[part + n, THING]) for n in (0, gap))
            links.append(part[(first * second).sum(axis=1) >= LINKED] + np.array([[0], [gap]]))
    starts, ends = np.hstack(links)
    graph = coo_matrix((np.ones(len(starts), bool), (starts, ends)), (len(odd),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def select(
    scores: np.ndarray, by_thing: np.ndarray, likeness: np.ndarray, excluded: np.ndarray
) -> Iterator[Pick]:
    """Takes frames in the order of recording, and yields them best first.

    `likeness` and `excluded` are int8 N x 2 x LENGTH. A frame that is there for a thing on the
    road is compared `by_thing`, and any other as a scene. One with a negative score is left out.

    A pick only lowers the others' worth. So it is enough to keep a block of the best up to date,
    until its best falls under what was last known of the rest.
    """
    views = np.where(by_thing, THING, SCENE)
    worth = np.where(scores < 0, -1, scores + MIN_SCORE).astype(np.float32)
    known = unit_vectors(excluded)
    events, spent = _events(by_thing & (scores > ODD_SCORE), likeness), np.zeros(len(scores), bool)
    while len(rows := np.flatnonzero(worth >= 0)):
        bar = 0.0
        if len(rows) > BLOCK:
            order = np.argpartition(-worth[rows], BLOCK)
            rows, bar = np.sort(rows[order[:BLOCK]]), float(worth[rows[order[BLOCK]]])
        vectors = unit_vectors(likeness[rows])
        nearest, owned = _nearest(vectors, views[rows], known, len(excluded))
        gone, picked = owned, []
        spent[events[rows[owned]]] = True
        while True:
            now = _worth(scores[rows], views[rows], nearest, spent[events[rows]])
            now = np.where(gone, -1, now)
            # Rounding must not let a frame's worth rise.
            worth[rows] = now = np.minimum(now, worth[rows])
            if now[best := int(now.argmax())] < bar:
                break
            yield Pick(int(rows[best]), float(now[best]))
            gone[best] = spent[events[rows[best]]] = True
            picked.append(vectors[best])
            cosines = np.einsum("nvl,vl->nv", vectors, vectors[best])
            nearest = np.maximum(nearest, cosines[np.arange(len(rows)), views[rows]])
        known = np.concatenate([known, np.reshape(picked, (-1, *known.shape[1:]))], dtype="f4")


def _worth(
    scores: np.ndarray, views: np.ndarray, nearest: np.ndarray, spent: np.ndarray
) -> np.ndarray:
    fresh = ((SAME[views] - nearest) / (SAME - ALIKE)[views]).clip(0, 1) * ~spent
    # More of an odd thing that is already picked comes after even the dull frames.
    variety = (1 - nearest).clip(0, 1) * np.where(scores > ODD_SCORE, MIN_SCORE, 1)
    return np.asarray(scores * fresh + MIN_SCORE * variety, np.float32)


def _nearest(
    vectors: np.ndarray, views: np.ndarray, known: np.ndarray, excluded: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each one's highest cosine, and whether it is among the first `excluded` known."""
    nearest, owned = np.zeros(len(vectors), np.float32), np.zeros(len(vectors), bool)
    for start in range(0, len(known), CHUNK):
        scene, thing = (vectors[:, v] @ known[start : start + CHUNK, v].T for v in (SCENE, THING))
        nearest = np.maximum(nearest, np.where(views == THING, thing.max(1), scene.max(1)))
        theirs = np.s_[:, : max(0, excluded - start)]
        owned |= (np.minimum(scene[theirs], thing[theirs]) >= OWNED).any(axis=1)
    return nearest, owned
