"""How a frozen net's depth relates to the truth: its scale, and whether it is metric at all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from uq_perception.errors import PerceptionError
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.depth_stage import targets
from uq_perception.learning.train.error_stage import DepthCache
from uq_perception.model.graph import MIN_AGREEMENT
from uq_perception.nets.layers import at_points

CLEAR_SLOPE = 0.3  # a sound net's is near 1, and noise's near 0
MAX_SCATTER = 0.35  # of log scale between frames; a judgement, not tried on published nets
MAX_FACTOR = 3.0
MAX_WITHOUT_SCALE = 0.5  # of the frames, for a relative net


class Agreement(NamedTuple):
    """How one frame's depth relates to its truth."""

    log_scale: float  # the median of log(truth / depth)
    slope: float  # of log depth against log truth


def agreement(depths: DepthCache, view: View) -> Agreement:
    cpu = torch.device("cpu")
    batch = load_batch([view], ("camera", "points"), cpu)
    depth = at_points(depths.load([view], cpu)[0].value, batch["points"])[0, 0].numpy()
    truth = targets(batch)[0].numpy()
    slope = np.cov(truth, depth)[0, 1] / max(float(np.var(truth)), 1e-6)
    return Agreement(float(np.median(truth - depth)), float(slope))


def log_correction(frames: Sequence[Agreement]) -> float:
    return float(np.median([frame.log_scale for frame in frames]))


def check_metric(frames: Sequence[Agreement], *, corrected: bool) -> None:
    """Refuses a net whose output is not in metres. Most do not say, so the truth has to."""
    slope = np.median([frame.slope for frame in frames])
    middle = log_correction(frames)
    scatter = 1.48 * np.median([abs(frame.log_scale - middle) for frame in frames])
    if slope < -CLEAR_SLOPE:
        raise PerceptionError(
            "the depth net's output falls as the truth rises, so it is probably disparity; give "
            "--output-kind relative-inverse, or inverse for one over metres, or an ONNX file's "
            "--depth-preset"
        )
    if slope > CLEAR_SLOPE and scatter > MAX_SCATTER:
        raise PerceptionError(
            f"the depth net's scale varies by {scatter:.0%} between frames, so it gives relative "
            "depth; give --output-kind relative-depth or relative-inverse, or an ONNX file's "
            "--depth-preset"
        )
    if slope > CLEAR_SLOPE and abs(middle) > math.log(MAX_FACTOR) and not corrected:
        raise PerceptionError(
            f"the truth is {math.exp(middle):.3g} times the depth net's output, which is therefore "
            "not in metres; give --canonical-focal, --metres-per-unit, --correct-scale or an ONNX "
            "file's --depth-preset"
        )


def check_relative(frames: Sequence[Agreement], shares: Sequence[float]) -> float:
    """Returns the share of frames that would have no scale, from each one's `agreement` output."""
    slope = np.median([frame.slope for frame in frames])
    without = float(np.mean(~(np.array(shares) >= MIN_AGREEMENT)))
    if slope < CLEAR_SLOPE or without > MAX_WITHOUT_SCALE:
        raise PerceptionError(
            "no scale and shift make the depth net's output follow the road and the truth; check "
            "its preset or --output-kind (relative-inverse is larger for nearer), and the mount"
        )
    return without
