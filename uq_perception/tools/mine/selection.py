"""Greedy selection of frames that score high and are diverse, as in maximal marginal relevance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from uq_perception.tools.mine.likeness import OBJECT, SCENE, unit_vectors

# Cosines, by SCENE and OBJECT, from which a frame starts to repeat another, and does so wholly.
ALIKE = np.array([0.80, 0.65], np.float32)
SAME = np.array([0.92, 0.85], np.float32)
DUPLICATE = 0.95  # a frame with this cosine to an excluded one, in both ways, is never picked
MIN_SCORE = 0.01  # so that the dull frames, too, come in the order of their variety
EVENT_SCORE = 1.5  # two frames are of one event if both score more than this,
EVENT_COSINE = 0.8  # their objects are this alike,
EVENT_GAP = 3  # and they are at most this many frames apart
BLOCK = 8192  # candidates whose gain is kept up to date
CHUNK = 1024  # known frames that are compared at a time


class Pick(NamedTuple):
    row: int
    score: float  # less what it repeats of those before it


def _events(odd: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Labels the connected components of frames that follow one odd object.

    An object looks different from afar and from near, but much the same from frame to frame.
    """
    links = [np.zeros((2, 0), int)]
    for gap in range(1, EVENT_GAP + 1):
        rows = np.flatnonzero(odd[:-gap] & odd[gap:])
        for part in np.array_split(rows, 1 + len(rows) // BLOCK):
            first, second = (unit_vectors(likeness[part + n, OBJECT]) for n in (0, gap))
            links.append(
                part[(first * second).sum(axis=1) >= EVENT_COSINE] + np.array([[0], [gap]])
            )
    starts, ends = np.hstack(links)
    graph = coo_matrix((np.ones(len(starts), bool), (starts, ends)), (len(odd),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def select(
    scores: np.ndarray, by_object: np.ndarray, likeness: np.ndarray, excluded: np.ndarray
) -> Iterator[Pick]:
    """Takes frames in the order of recording, and yields them best first.

    `likeness` and `excluded` are int8 N x 2 x LENGTH. A frame that is there for an object on the
    road is compared `by_object`, and any other as a scene. One with a negative score is left out.

    The search is lazy: a pick only lowers the others' gains, so only a block of the best is kept up
    to date, until its best falls under what was last known of the rest.
    """
    kinds = np.where(by_object, OBJECT, SCENE)
    gains = np.where(scores < 0, -1, scores + MIN_SCORE).astype(np.float32)
    known = unit_vectors(excluded)
    events = _events(by_object & (scores > EVENT_SCORE), likeness)
    spent = np.zeros(len(scores), bool)  # by event
    while len(rows := np.flatnonzero(gains >= 0)):
        bar = 0.0
        if len(rows) > BLOCK:
            order = np.argpartition(-gains[rows], BLOCK)
            bar = float(gains[rows[order[BLOCK]]])
            rows = np.sort(rows[order[:BLOCK]])
        vectors = unit_vectors(likeness[rows])
        nearest, gone = _nearest(vectors, kinds[rows], known, len(excluded))
        spent[events[rows[gone]]] = True
        picked = []
        while True:
            now = _gains(scores[rows], kinds[rows], nearest, spent[events[rows]])
            # Rounding must not let a frame's gain rise.
            gains[rows] = now = np.minimum(np.where(gone, -1, now), gains[rows])
            if now[best := int(now.argmax())] < bar:
                break
            yield Pick(int(rows[best]), float(now[best]))
            gone[best] = spent[events[rows[best]]] = True
            picked.append(vectors[best])
            cosines = np.einsum("nvl,vl->nv", vectors, vectors[best])
            nearest = np.maximum(nearest, cosines[np.arange(len(rows)), kinds[rows]])
        known = np.concatenate([known, np.reshape(picked, (-1, *known.shape[1:]))], dtype="f4")


def _gains(
    scores: np.ndarray, kinds: np.ndarray, nearest: np.ndarray, spent: np.ndarray
) -> np.ndarray:
    fresh = ((SAME[kinds] - nearest) / (SAME - ALIKE)[kinds]).clip(0, 1) * ~spent
    # More of an odd object that is already picked comes after even the dull frames.
    variety = (1 - nearest).clip(0, 1) * np.where(scores > EVENT_SCORE, MIN_SCORE, 1)
    return np.asarray(scores * fresh + MIN_SCORE * variety, np.float32)


def _nearest(
    vectors: np.ndarray, kinds: np.ndarray, known: np.ndarray, excluded: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each one's highest cosine, and whether it is among the first `excluded` known."""
    nearest = np.zeros(len(vectors), np.float32)
    duplicate = np.zeros(len(vectors), bool)
    for start in range(0, len(known), CHUNK):
        scene, odd = (vectors[:, v] @ known[start : start + CHUNK, v].T for v in (SCENE, OBJECT))
        nearest = np.maximum(nearest, np.where(kinds == OBJECT, odd.max(1), scene.max(1)))
        theirs = np.s_[:, : max(0, excluded - start)]
        duplicate |= (np.minimum(scene[theirs], odd[theirs]) >= DUPLICATE).any(axis=1)
    return nearest, duplicate
