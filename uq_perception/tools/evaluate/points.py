"""One frame's measured points beside the model's answers, in the form that both reports read."""

from typing import NamedTuple

import numpy as np

from uq_perception.geometry.mount import Mount
from uq_perception.geometry.road import fit_road
from uq_perception.tools.evaluate.metrics import DELTA

STANDING_M = 0.4
MIN_STANDING = 100  # points


class Points(NamedTuple):
    """Each array has N rows."""

    xy: np.ndarray  # N x 2: from 0 to 1 across the frame and down it
    depth_m: np.ndarray  # finite
    truth_m: np.ndarray
    covered: np.ndarray  # bool: the 90 % interval holds the truth
    standing: np.ndarray  # bool: see `find_standing`

    def standing_figures(self) -> dict[str, float]:
        """Returns d1 and the coverage on standing things, if enough of them were measured."""
        if self.standing.sum() < MIN_STANDING:
            return {}
        ratios = (self.depth_m / self.truth_m)[self.standing]
        return {
            "standing_d1": float(np.mean(np.maximum(ratios, 1 / ratios) < DELTA)),
            "standing_coverage90": float(self.covered[self.standing].mean()),
        }


def find_standing(
    xy: np.ndarray, truth_m: np.ndarray, view_rad: tuple[float, ...], mount: Mount
) -> np.ndarray:
    """Marks the points that lie well above the road, which is found in the truth itself.

    Where the truth shows no road, as close behind a lorry, every point counts as standing.
    """
    before, after = np.tan(view_rad).reshape(2, 2)
    rays = np.c_[xy * (before + after) - before, np.ones(len(xy))]
    points_m = rays * truth_m[:, None]
    road = fit_road(points_m, np.ones(len(xy)), mount)
    return road.plane.height_m(points_m) > STANDING_M if road else np.ones(len(xy), bool)
