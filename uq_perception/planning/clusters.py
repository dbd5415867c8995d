"""Thins an obstacle cloud to suit Euclidean clustering, which keeps only clusters of some sizes.

Autoware's drops a cluster of under 10 points, or of over 1,000. A near car has thousands.
"""

import cv2
import numpy as np

CELL_M = 0.25  # so that two cells which touch are within Autoware's tolerance of 0.7 m
CROP_M = 1.9  # Autoware looks at nothing over 2 m
MIN_POINTS = 12
MAX_POINTS = 950
JOINING = np.ones((4, 4), np.uint8)  # joins all cells that may be within that tolerance


def thinned_for_clustering(places_m: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
    """Returns which of N points to keep, from their N x 2 places and their heights above the road.

    That is the lowest or the highest of each cell. A cluster that would be too small gets more, and
    at need the same again. One that is too large loses its inside, those, and then its far end.
    """
    if not len(places_m):
        return np.zeros(0, int)
    cells = np.floor((places_m - places_m.min(axis=0)) / CELL_M).astype(int)
    occupied = np.zeros(cells.max(axis=0) + 1, np.uint8)
    where = tuple(cells.T)
    occupied[where] = 1
    wanted_m = np.where(cells.sum(axis=1) % 2, CROP_M, 0)
    is_high = heights_m > CROP_M
    numbers = np.ravel_multi_index(where, occupied.shape)
    is_extra = _ranks(numbers, np.abs(heights_m - wanted_m), is_high) > 0

    low = np.zeros_like(occupied)
    low[tuple(cells[~is_high].T)] = 1
    touching = cv2.connectedComponents(low)[1][where] * ~is_high
    kept = np.flatnonzero(~is_extra | (_ranks(touching, is_extra) < MIN_POINTS))
    kept = kept.repeat(-(-MIN_POINTS // np.bincount(touching[kept])[touching[kept]]))

    joined = cv2.connectedComponents(cv2.dilate(occupied, JOINING))[1][where][kept]
    is_inside = cv2.erode(occupied, np.ones((3, 3), np.uint8), borderValue=(0,))[where][kept]
    is_filler = is_extra[kept] | (np.diff(kept, prepend=-1) == 0)
    ranks = _ranks(joined, np.hypot(*places_m[kept].T), is_filler, is_inside)
    return np.asarray(kept[ranks < MAX_POINTS])


def _ranks(groups: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Returns each point's place within its group, in the order of the last key first."""
    order = np.lexsort((*keys, groups))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
