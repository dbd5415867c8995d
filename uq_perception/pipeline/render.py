"""Draws the full-size maps, once, from the finished depth field and the network's other heads."""

from collections.abc import Collection

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.depth_field import DepthField
from uq_perception.core.maps import Maps, drawn
from uq_perception.core.view import View
from uq_perception.geometry.camera import Size
from uq_perception.model.outputs import NetworkOutput

NO_ANSWER = {"depth": np.nan, "uncertainty": np.nan, "epistemic": 1}  # the other maps get 0


def render(
    depth: DepthField, output: NetworkOutput, view: View, wanted: Collection[str], size: Size
) -> Maps:
    """Returns the `wanted` maps at `size`. The uncertainty brings the depth with it."""
    wanted = {*wanted, "depth"} if "uncertainty" in wanted else {*wanted}
    maps: dict[str, np.ndarray] = {}
    if wanted & {"depth", "sky", "classes"}:
        maps["sky"] = sky = _mask(output.sky_logit, size)
        top = slice(int(np.flatnonzero(sky.any(axis=1)).max(initial=-1)) + 1)  # the rows with sky
    if "depth" in wanted:
        maps["depth"] = cv2.resize(np.exp(depth.log_depth), size)
        np.copyto(maps["depth"][top], np.inf, where=sky[top])
    if "uncertainty" in wanted:
        sigma = cv2.resize(depth.error.total, size)
        np.copyto(sigma[top], np.nan, where=sky[top])
        maps["uncertainty"] = np.multiply(sigma, maps["depth"], out=sigma)
    if "classes" in wanted:
        maps["classes"] = cv2.resize(output.class_id, size, interpolation=cv2.INTER_NEAREST_EXACT)
        np.copyto(maps["classes"][top], np.uint8(classes.SKY), where=sky[top])
    if "anomaly" in wanted:
        maps["anomaly"] = _mask(output.anomaly_level, size)
    if "anomaly_score" in wanted:
        maps["anomaly_score"] = cv2.resize(output.anomaly_score, size)
    if "epistemic" in wanted:
        maps["epistemic"] = cv2.resize(output.epistemic, size)
    if "class_confidence" in wanted:
        maps["class_confidence"] = cv2.resize(output.class_probability, size)
    found = Maps(**{name: maps[name] for name in maps.keys() & wanted})
    blank_out(found, view.hidden(size))
    return found


def _mask(level: np.ndarray, size: Size) -> np.ndarray:
    """Returns where a coarse map is positive at `size`. In most frames no anomaly is."""
    if level.max() <= 0:
        return np.zeros(size[::-1], bool)
    return cv2.resize(level, size) > 0


def blank_out(maps: Maps, hidden: np.ndarray | None) -> None:
    """Withdraws every answer where the bool H x W map is set, in place."""
    if hidden is not None:
        for name, values in drawn(maps).items():
            np.copyto(values, values.dtype.type(NO_ANSWER.get(name, 0)), where=hidden)
