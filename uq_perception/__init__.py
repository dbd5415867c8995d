"""Metric depth with calibrated error bars, and sky and anomaly masks, from one camera."""

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.learning.regression.learner import Estimate, SideLearner
from uq_perception.pipeline.estimator import Estimator
from uq_perception.pipeline.prediction import Prediction

__all__ = ["Camera", "Estimate", "Estimator", "PerceptionError", "Prediction", "SideLearner"]
