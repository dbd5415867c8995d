"""The ways in which a frame may show that the model does not understand it."""

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.pipeline.result import Result

SIGNALS = ("anomaly", "novelty", "epistemic", "interval", "lidar", "motion")
NEEDS = ("depth", "uncertainty", "epistemic", "anomaly_score", "anomaly", "classes")
NEAR_M, FAR_M = 25.0, 80.0
STANDING_RAD = 0.03  # by which a thing on the road may rise over the road's outline
# The shares of a frame that its worst part is taken to fill.
THING_SHARE, REGION_SHARE = 0.0005, 0.02
MIN_POINTS = 100
WRONG = np.log(1.25)


def on_the_road(result: Result) -> np.ndarray:
    """Returns a bool H x W map of the road and of what stands on it."""
    prediction, camera = result.prediction, result.camera
    region: np.ndarray = np.zeros(prediction.depth.shape, np.uint8)
    road = region if prediction.classes is None else prediction.classes == classes.ROAD
    road = cv2.morphologyEx(road.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    if road.mean() < REGION_SHARE:  # hidden, or of a kind that the model does not know
        region[max(0, round(camera.cy)) :] = 1
    else:
        cv2.fillConvexPoly(region, cv2.convexHull(cv2.findNonZero(road)), (1,))
        upwards = np.ones((1 + round(STANDING_RAD * camera.fy), 1), np.uint8)
        region = cv2.dilate(region, upwards, anchor=(0, 0))
    return region.view(bool) & np.isfinite(prediction.depth)


def _worst(values: np.ndarray, where: np.ndarray, share: float) -> float:
    """Returns the mean of the highest values that fill this share of a map, or NaN for too few."""
    count, chosen = max(1, round(share * values.size)), values[where]
    return float(np.partition(chosen, -count)[-count:].mean()) if len(chosen) >= count else np.nan


def of_the_picture(result: Result, road: np.ndarray) -> dict[str, float]:
    """Returns the signals that need nothing but the frame."""
    prediction = result.prediction
    solid = prediction.depth < FAR_M
    near = prediction.depth < NEAR_M
    if prediction.classes is not None:
        near &= road & (prediction.classes != classes.ROAD)
    variance = np.square(prediction.uncertainty / prediction.depth)
    # What every pixel has is the price of an unknown camera, and says nothing of this frame.
    own_sigma = np.sqrt(variance - variance.min(where=solid, initial=np.inf).clip(max=1e9).item())
    return {
        "anomaly": _worst(prediction.anomaly_score, road, THING_SHARE),
        "novelty": prediction.novelty,
        "epistemic": _worst(prediction.epistemic, solid, 10 * REGION_SHARE),
        "interval": _worst(own_sigma, near, REGION_SHARE),
    }


def share_wrong(log_ratios: np.ndarray) -> float:
    """Returns the share of depths that are over 25 % off, once their common scale is taken out.

    A wrong mount would otherwise put all of one vehicle's frames on top.
    """
    log_ratios = log_ratios[np.isfinite(log_ratios)]
    if len(log_ratios) < MIN_POINTS:
        return np.nan
    return float(np.mean(np.abs(log_ratios - np.median(log_ratios)) > WRONG))


def against_truth(depth_m: np.ndarray, truth_m: np.ndarray) -> float:
    """Holds a depth map against a sensor's, of any size, in which 0 is no measurement."""
    rows, columns = np.nonzero((truth_m > 0) & (truth_m < FAR_M))
    (height, width), (true_height, true_width) = depth_m.shape, truth_m.shape
    ours_m = depth_m[rows * height // true_height, columns * width // true_width]
    return share_wrong(np.log(ours_m.clip(max=10 * FAR_M) / truth_m[rows, columns]))
