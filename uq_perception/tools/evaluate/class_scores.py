"""Scores classes and their confidence, pooled over a data set's pixels."""

import numpy as np

from uq_perception.core.classes import NAMES, UNLABELLED
from uq_perception.pipeline.prediction import Prediction

BINS = 15


class ClassTally:
    def __init__(self) -> None:
        self._confusion = np.zeros((len(NAMES), len(NAMES)))  # truth by prediction
        self._overconfidence = np.zeros(BINS)

    @property
    def pixels(self) -> int:
        return int(self._confusion.sum())

    def add(self, prediction: Prediction, truth: np.ndarray) -> None:
        """Counts a frame against its uint8 H x W classes, unless the model has none."""
        if prediction.classes is None or prediction.class_confidence is None:
            return
        known = truth != UNLABELLED
        predicted = prediction.classes[known]
        confidence = prediction.class_confidence[known]
        truth = truth[known]
        pairs = np.bincount(truth * len(NAMES) + predicted, minlength=self._confusion.size)
        self._confusion += pairs.reshape(self._confusion.shape)
        bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
        self._overconfidence += np.bincount(bins, confidence - (predicted == truth), BINS)

    def figures(self) -> dict[str, float]:
        """Returns the IoU of each class that occurs, their mean, and the calibration error."""
        if not self.pixels:
            return {}
        right = self._confusion.diagonal()
        true = self._confusion.sum(axis=1)
        union = true + self._confusion.sum(axis=0) - right
        ious = {f"class_{NAMES[n]}_iou": float(right[n] / union[n]) for n in np.flatnonzero(true)}
        return ious | {
            "class_mean_iou": float(np.mean(list(ious.values()))),
            "class_ece": float(np.abs(self._overconfidence).sum() / self.pixels),
        }
