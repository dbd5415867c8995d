"""Small copies of the rules by which Nav2 and Autoware read a cloud, written from their sources."""

from pathlib import Path

import numpy as np
import yaml
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

NAV2_FILE = Path(__file__).parents[2] / "config/nav2_costmap.yaml"
NAV2_DEFAULTS = {"raytrace_min_range": 0.0, "obstacle_min_range": 0.0}


class Costmap:
    """Nav2's ObstacleLayer under our file: heights are tested in the odometry's frame, every
    clearing point empties its ray, and then every marking point fills its cell."""

    def __init__(self, **changes):
        values = yaml.safe_load(NAV2_FILE.read_text())["local_costmap"]["local_costmap"]
        self._layer = values["ros__parameters"]["camera_layer"]
        self._cell_m = values["ros__parameters"]["resolution"]
        names = self._layer["observation_sources"].split()
        self._sources = [NAV2_DEFAULTS | self._layer[name] | changes for name in names]
        self._marked = set()

    def update(self, clouds, odom_from_camera):
        """`clouds` are N x 3 points in the camera's frame, by topic."""
        eye_m = odom_from_camera[:3, 3]
        for source in sorted(self._sources, key=lambda one: one["marking"]):
            points_m = clouds[source["topic"]] @ odom_from_camera[:3, :3].T + eye_m
            for limits in (source, self._layer) if source["marking"] else (source,):
                low_m, high_m = limits["min_obstacle_height"], limits["max_obstacle_height"]
                points_m = points_m[(points_m[:, 2] >= low_m) & (points_m[:, 2] <= high_m)]
            if source["marking"]:
                near = np.linalg.norm(points_m - eye_m, axis=1) < source["obstacle_max_range"]
                self._marked |= set(map(tuple, self._cells(points_m[near]).tolist()))
            else:
                self._clear(self._cells(eye_m), np.unique(self._cells(points_m), axis=0), source)

    def marks_m(self):
        return (np.reshape(list(self._marked), (-1, 2)) + 0.5) * self._cell_m

    def _cells(self, points_m):
        return np.floor(points_m[..., :2] / self._cell_m).astype(int)

    def _clear(self, start, ends, source):
        steps = np.arange(source["raytrace_max_range"] / self._cell_m)[:, None, None]
        counts = np.abs(ends - start).max(axis=1, keepdims=True, initial=1)
        moves = np.rint((ends - start) * np.minimum(steps / counts, 1)).astype(int).reshape(-1, 2)
        ranges_m = np.hypot(*moves.T) * self._cell_m
        near_m, far_m = source["raytrace_min_range"], source["raytrace_max_range"]
        cells = start + moves[(ranges_m >= near_m) & (ranges_m <= far_m)]
        marked = np.reshape(list(self._marked), (-1, 2))
        gone = np.isin(marked @ (10**6, 1), cells @ (10**6, 1))
        self._marked = set(map(tuple, marked[~gone].tolist()))


def clustered(points_m, *, voxels):
    """Those of N x 3 points in `base_link` that Autoware's Euclidean clustering keeps."""
    points_m = points_m[points_m[:, 2] <= 2.0]
    places_m, owners = points_m[:, :2], np.arange(len(points_m))
    if voxels:
        owners = np.unique(np.floor(places_m / 0.3), axis=0, return_inverse=True)[1].ravel()
        places_m = np.transpose([np.bincount(owners, one) for one in places_m.T])
        places_m /= np.bincount(owners)[:, None]
    pairs = cKDTree(places_m).query_pairs(0.7, output_type="ndarray").T
    graph = coo_matrix((np.ones(pairs.shape[1]), pairs), (len(places_m),) * 2)
    clusters = connected_components(graph, directed=False)[1][owners]
    sizes = np.bincount(clusters)[clusters]
    return points_m[(sizes >= 10) & (sizes <= (3000 if voxels else 1000))]
