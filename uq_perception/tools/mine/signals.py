"""Acquisition signals: the ways in which a frame may show that the model fails on it."""

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.view import rectify
from uq_perception.geometry.images import resize_map
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.io.sample import Sample
from uq_perception.odometry.ego_motion import find_motion, triangulate
from uq_perception.odometry.features import Tracks, texture_of, track
from uq_perception.odometry.keyframes import TUNING as KEYFRAMES
from uq_perception.pipeline.result import Result

SIGNALS = ("anomaly", "novelty", "epistemic", "interval", "lidar", "motion")
NEEDS = ("depth", "epistemic", "anomaly_score", "anomaly", "classes")
NEAR_M = 25.0
STANDING_RAD = 0.03  # by which an object on the road may rise over the road's outline
OBJECT_SHARE = 0.0005  # of a frame, that its worst object is taken to fill
REGION_SHARE = 0.02  # likewise, its worst region
MIN_POINTS = 100
MAX_POINT_SIGMA = 0.1  # of the log depth of a triangulated point that counts
MIN_SPEED_M_S = 1.0
WRONG = np.log(1.25)


def on_the_road(result: Result) -> np.ndarray:
    """Returns a bool H x W map of the road and of what stands on it."""
    maps = result.maps
    camera = result.camera
    region: np.ndarray = np.zeros(maps.depth.shape, np.uint8)
    road = maps.classes == classes.ROAD
    road = cv2.morphologyEx(road.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    if road.mean() < REGION_SHARE:  # hidden, or of a kind that the model does not know
        region[max(0, round(camera.cy)) :] = 1
    else:
        cv2.fillConvexPoly(region, cv2.convexHull(cv2.findNonZero(road)), (1,))
        upwards = np.ones((1 + round(STANDING_RAD * camera.fy), 1), np.uint8)
        region = cv2.dilate(region, upwards, anchor=(0, 0))
    return region.view(bool) & np.isfinite(maps.depth)


def _worst(values: np.ndarray, where: np.ndarray, share: float) -> float:
    """Returns the mean of the highest values that fill this share of a map, or NaN for too few."""
    count = max(1, round(share * values.size))
    chosen = values[where]
    return float(np.partition(chosen, -count)[-count:].mean()) if len(chosen) >= count else np.nan


def of_the_picture(result: Result, road: np.ndarray) -> dict[str, float]:
    """Returns the signals that need nothing but the frame."""
    maps = result.maps
    solid = maps.depth < MAX_DEPTH_M
    near = (maps.depth < NEAR_M) & road & (maps.classes != classes.ROAD)
    # The other terms are the price of an unknown camera, and say nothing of this frame.
    local_sigma = resize_map(result.depth.error.local, result.size)
    return {
        "anomaly": _worst(maps.anomaly_score, road, OBJECT_SHARE),
        "novelty": result.output.novelty,
        "epistemic": _worst(maps.epistemic, solid, 10 * REGION_SHARE),
        "interval": _worst(local_sigma, near, REGION_SHARE),
    }


def _share_wrong(log_ratios: np.ndarray) -> float:
    """Returns the share of depths that are over 25 % off, once their common scale is taken out.

    A wrong mount would otherwise put all of one vehicle's frames on top.
    """
    log_ratios = log_ratios[np.isfinite(log_ratios)]
    if len(log_ratios) < MIN_POINTS:
        return np.nan
    return float(np.mean(np.abs(log_ratios - np.median(log_ratios)) > WRONG))


def against_truth(depth_m: np.ndarray, truth_m: np.ndarray) -> float:
    """Compares a depth map with a sensor's, of any size, in which 0 is no measurement."""
    rows, columns = np.nonzero((truth_m > 0) & (truth_m < MAX_DEPTH_M))
    height, width = depth_m.shape
    ours_m = depth_m[rows * height // truth_m.shape[0], columns * width // truth_m.shape[1]]
    return _share_wrong(np.log(ours_m.clip(max=10 * MAX_DEPTH_M) / truth_m[rows, columns]))


def against_motion(before: Sample, sample: Sample, result: Result) -> float:
    """Compares the depth with points triangulated from the frame before; NaN if there are none.

    Self-calibration would depend on all earlier frames, and so on where a drive was split.
    """
    step_s = ((sample.stamp_ns or 0) - (before.stamp_ns or 0)) / NS_PER_S
    speed_m_s = sample.speed_m_s or 0
    alike = len({(s.drive, s.camera_name, s.rgb.shape) for s in (before, sample)}) == 1
    if not (alike and 0 < step_s <= KEYFRAMES.max_gap_s and speed_m_s >= MIN_SPEED_M_S):
        return np.nan
    view = result.view
    field = result.depth.coarse
    textures = (texture_of(rgb, view.camera) for rgb in (view.rgb, rectify(before.frame()).rgb))
    tracks = track(next(textures), next(textures), field, None)  # backwards in time
    if (back := find_motion(tracks, field, None, -speed_m_s * step_s)) is None:
        return np.nan
    points = triangulate(Tracks(tracks.now, tracks.before, tracks.covariance), np.linalg.inv(back))
    points = points.only(field.static[field.cells(points.xy)] & (points.sigma < MAX_POINT_SIGMA))
    return _share_wrong(field.log_depth[field.cells(points.xy)] - points.log_depth)
