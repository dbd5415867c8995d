"""Projects LiDAR returns into a camera, and finds those that it can see."""

import math

import cv2
import numpy as np

from uq_perception.geometry.camera import Camera, Size

MAX_SKEW_S = 0.05  # between a scan and its frame: half a turn of a 10 Hz LiDAR
MIN_DEPTH_M = 0.5  # nearer returns are from the vehicle itself
CELL_RAD = math.radians(0.15)
REACH_CELLS = (4, 10)  # across and up: enough to bridge the beams of a 32-line LiDAR
NEARER = 0.85


def in_frame(xyz_m: np.ndarray, camera: Camera, size: Size) -> np.ndarray:
    """Returns N x 3 of column, row and depth for the optical-frame points that hit the image."""
    x, y, z = xyz_m[xyz_m[:, 2] > MIN_DEPTH_M].T
    u, v = np.round(camera.fx * x / z + camera.cx), np.round(camera.fy * y / z + camera.cy)
    return np.column_stack([u, v, z])[(u >= 0) & (u < size[0]) & (v >= 0) & (v < size[1])]


def visible(xyz_m: np.ndarray, camera: Camera, size: Size) -> np.ndarray:
    """Projects as `in_frame` does, and drops the returns that something hides from the camera."""
    return _unhidden(in_frame(xyz_m, camera, size), camera)


def without_hidden(depth_m: np.ndarray, camera: Camera) -> np.ndarray:
    """Returns the H x W map of one projected scan, less the returns that show through objects."""
    rows, columns = np.nonzero(depth_m)
    points = np.column_stack([columns, rows, depth_m[rows, columns]])
    return depth_map(_unhidden(points, camera), (depth_m.shape[1], depth_m.shape[0]))


def _unhidden(points: np.ndarray, camera: Camera) -> np.ndarray:
    """Keeps those of N x 3 columns, rows and depths that the camera can see.

    A LiDAR mounted elsewhere sees past the edge of near things. Such a return is ringed by
    nearer ones, whereas a return on a road or a wall always has a side that leads away.
    """
    columns = (points[:, 0] / max(1, camera.fx * CELL_RAD)).astype(int)
    rows = (points[:, 1] / max(1, camera.fy * CELL_RAD)).astype(int)
    nearest_m = np.full((rows.max(initial=0) + 1, columns.max(initial=0) + 1), 1e9, np.float32)
    np.minimum.at(nearest_m, (rows, columns), points[:, 2])
    across, up = REACH_CELLS
    quadrant = np.ones((up + 1, across + 1), np.uint8)
    ringed = np.ones(len(points), bool)
    for corner in ((0, 0), (across, 0), (0, up), (across, up)):
        ringed &= (
            cv2.erode(nearest_m, quadrant, anchor=corner)[rows, columns] < NEARER * points[:, 2]
        )
    return points[~ringed]


def depth_map(points: np.ndarray, size: Size) -> np.ndarray:
    """Returns float32 H x W of the nearest projected point in each pixel; 0 where none is."""
    depth_m = np.full(size[::-1], np.inf, np.float32)
    np.minimum.at(depth_m, (points[:, 1].astype(int), points[:, 0].astype(int)), points[:, 2])
    return np.nan_to_num(depth_m, posinf=0)
