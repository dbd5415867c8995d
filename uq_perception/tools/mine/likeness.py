"""Two short vectors that say what a frame is like: as a scene, and by its oddest thing."""

from functools import cache

import cv2
import numpy as np

from uq_perception.geometry.images import image_size, resize_image
from uq_perception.pipeline.result import Result

SCENE, THING = range(2)
LENGTH = 128
ODDEST = 0.035  # a patch that is this much less anomalous than the oddest counts 1/e as much
PICTURE_SIZE = (16, 8)


@cache
def _projection(channels: int) -> np.ndarray:
    """Returns orthonormal random directions, which keep cosines to about 0.03."""
    directions = np.random.RandomState(0).randn(channels, LENGTH)  # a stream that NumPy has frozen
    return np.linalg.qr(directions)[0].astype(np.float32)


def describe(result: Result, road: np.ndarray) -> np.ndarray:
    """Returns int8 2 x LENGTH. From a model that gives no features, both are of the picture."""
    if (features := result.output.features) is None:
        picture = resize_image(result.rgb, PICTURE_SIZE).ravel().astype(np.float32)
        vectors = np.stack([picture - picture.mean()] * 2)
    else:
        score = np.where(road, result.prediction.anomaly_score, np.float32(0))
        weights = np.exp((score - score.max()) / ODDEST)
        weights = cv2.resize(weights, image_size(features), interpolation=cv2.INTER_AREA)
        vectors = np.stack([features.mean(axis=(0, 1)), np.einsum("hw,hwc->c", weights, features)])
    short = np.einsum("vc,cl->vl", vectors, _projection(vectors.shape[1]))
    return np.round(127 * short / np.abs(short).max(axis=1, keepdims=True).clip(1e-9)).astype("i1")


def unit_vectors(descriptions: np.ndarray) -> np.ndarray:
    """Returns ... x LENGTH descriptions as float32, so that their products are cosines."""
    vectors = descriptions.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
