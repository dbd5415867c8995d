"""Metric depth with calibrated error bars, and sky and anomaly masks, from one camera."""

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.perception.estimator import Estimator
from uq_perception.perception.prediction import Prediction
from uq_perception.regression.learner import Estimate, SideLearner

__all__ = ["Camera", "Estimate", "Estimator", "PerceptionError", "Prediction", "SideLearner"]
