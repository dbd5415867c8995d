"""Two short embeddings of a frame: of the whole scene, and of its most anomalous object."""

from functools import cache

import cv2
import numpy as np

from uq_perception.geometry.images import image_size, resize_image
from uq_perception.pipeline.result import Result

SCENE, OBJECT = range(2)
LENGTH = 128
TEMPERATURE = 0.035  # of the softmax over anomaly scores that weighs the object's patches
PICTURE_SIZE = (16, 8)


@cache
def _projection(channels: int) -> np.ndarray:
    """Returns orthonormal random directions, which keep cosines to about 0.03."""
    directions = np.random.RandomState(0).randn(channels, LENGTH)  # a stream that NumPy has frozen
    return np.linalg.qr(directions)[0].astype(np.float32)


def describe(result: Result, road: np.ndarray) -> np.ndarray:
    """Returns both, as int8 2 x LENGTH. With no features, both are of the picture's pixels."""
    if (features := result.output.features) is None:
        picture = resize_image(result.rgb, PICTURE_SIZE).ravel().astype(np.float32)
        vectors = np.stack([picture - picture.mean()] * 2)
    else:
        score = np.where(road, result.maps.anomaly_score, np.float32(0))
        weights = np.exp((score - score.max()) / TEMPERATURE)
        weights = cv2.resize(weights, image_size(features), interpolation=cv2.INTER_AREA)
        vectors = np.stack([features.mean(axis=(0, 1)), np.einsum("hw,hwc->c", weights, features)])
    short = np.einsum("vc,cl->vl", vectors, _projection(vectors.shape[1]))
    return np.round(127 * short / np.abs(short).max(axis=1, keepdims=True).clip(1e-9)).astype("i1")


def unit_vectors(embeddings: np.ndarray) -> np.ndarray:
    """Returns ... x LENGTH embeddings as float32, so that their products are cosines."""
    vectors = embeddings.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
