"""The depth field as the network gives it, before any correction."""

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.depth_field import DepthField, ErrorBudget
from uq_perception.core.view import View
from uq_perception.depth.uncertainty import camera_sigma, local_sigma
from uq_perception.geometry.camera import resized
from uq_perception.geometry.images import image_size, resize_map
from uq_perception.model.outputs import NetworkOutput
from uq_perception.model.prior import ModelPrior

MIN_SIGMA = 1e-3  # so that every cell may be weighted by its inverse


def initial_depth(output: NetworkOutput, view: View, prior: ModelPrior) -> DepthField:
    """Returns the network's depth, with the error budget that the model was calibrated to."""
    size = image_size(output.log_depth)
    valid = resize_map(output.sky_logit, size) <= 0
    if (hidden := view.hidden(size)) is not None:
        valid &= ~hidden
    groups = classes.groups_of(output.class_id)
    movable = cv2.resize((groups == classes.MOVABLE).astype(np.float32), size) > 0
    movable |= resize_map(output.anomaly_level, size) > 0
    ground = cv2.resize((groups == classes.ON_GROUND).astype(np.float32), size) > 0.5

    error_scale = np.exp(output.log_error_scale)
    groups = cv2.resize(groups, image_size(error_scale), interpolation=cv2.INTER_NEAREST_EXACT)
    local = local_sigma(prior.intervals, error_scale, groups, output.depth_novelty)
    error = ErrorBudget(
        local=resize_map(local, size).clip(min=MIN_SIGMA),
        camera=np.full(valid.shape, camera_sigma(prior, output.view_rad, output.mount), np.float32),
        scale=0.0,  # until the scale estimator gives its own
        averages_out=prior.measured_on_objects,
    )
    camera = resized(view.camera, view.size, size)
    static = valid & ~movable
    return DepthField(camera, output.log_depth, error, valid, static, static & ground)
