"""Gives one depth to each boom or chain that hangs across the road.

The anomaly mask outlines such a bar well. But it is thinner than a patch and has no foot, so the
network blends most of it into what lies behind.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.geometry.mount import quarter_turns
from uq_perception.geometry.road import RoadPlane
from uq_perception.model.outputs import NetworkOutput

# All guessed.
GAP_CELLS = 25  # of the mask, which may miss a stripe
MIN_LENGTH_M = 1.5
MIN_SLENDERNESS = 8.0  # its length over its mean thickness
NEAR_QUANTILE = 0.1  # of its cells' depths: there the network has seen it
MIN_HEIGHT_M = 0.2  # at that depth; a plank that lies on the road is placed well as it is
USUAL_HEIGHT_M = 1.0
MIN_SHARE = 0.5  # of that depth, to which the usual height may bring it
HELD_SIGMAS = 1.5  # within which the network's own depth stays


def place_bars(depth: DepthField, output: NetworkOutput, road: RoadPlane | None) -> DepthField:
    """Moves each bar to its nearest part, or nearer if a bar of the usual height would be."""
    anomaly = output.anomaly_level > 0
    if road is None or not anomaly.any():
        return depth
    axis = quarter_turns(road.up) % 2
    along = np.ones((1, GAP_CELLS)[:: -1 if axis else 1], np.uint8)
    joined = cv2.morphologyEx(anomaly.view(np.uint8), cv2.MORPH_CLOSE, along)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    lengths = boxes[:, cv2.CC_STAT_WIDTH + axis]
    slender = np.square(lengths) > MIN_SLENDERNESS * boxes[:, cv2.CC_STAT_AREA]
    focal_px = (depth.camera.fx, depth.camera.fy)[axis] * labels.shape[1] / depth.size[0]
    for label in 1 + np.flatnonzero(slender[1:]):
        mask = (labels == label).astype(np.float32)
        cells = cv2.resize(mask, depth.size, interpolation=cv2.INTER_AREA) > 0
        near_m = math.exp(np.quantile(depth.log_depth[cells], NEAR_QUANTILE))
        rise = float(np.median(depth.rays[cells] @ road.up))  # for a metre of depth
        hangs = road.camera_height_m + rise * near_m > MIN_HEIGHT_M
        if hangs and lengths[label] * near_m / focal_px > MIN_LENGTH_M:
            usual_m = (USUAL_HEIGHT_M - road.camera_height_m) / rise if rise else math.inf
            is_nearer = 0 < usual_m < near_m
            depth = _moved(depth, cells, max(usual_m, MIN_SHARE * near_m) if is_nearer else near_m)
    return depth


def _moved(depth: DepthField, cells: np.ndarray, depth_m: float) -> DepthField:
    """Takes the cells around them along, or drawing the maps would blend the bar away again."""
    cells = cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    pull = (depth.log_depth - math.log(depth_m)).clip(min=0) * cells
    error = replace(depth.error, local=np.maximum(depth.error.local, pull / HELD_SIGMAS))
    return replace(depth, log_depth=depth.log_depth - pull, error=error)
