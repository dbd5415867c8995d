"""Turns the graph's coarse outputs into calibrated maps of the size asked for.

This is the CPU's version, and `backends.torch_maps` does the same on a GPU. Every backend returns
what the request names, and `summary`: the frame's novelty, then the mean of each of OUTPUTS, which
is finite only if all of that output is.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.camera import Size
from uq_perception.model.graph import OUTPUTS, Tensors

FLOAT_MAPS = ("depth", "uncertainty", "epistemic", "anomaly_score")
MASKS = ("sky", "anomaly")
ALL_MAPS = (*FLOAT_MAPS, *MASKS)
SUMMARY = "summary"
MAPS_INPUTS = (*(f"coarse_{name}" for name in OUTPUTS), "constants", "rows", "columns")


class Constants(NamedTuple):
    """The manifest's numbers, passed as an input so that recalibrating needs no new engine."""

    sigma_per_scale: float
    shift_start: float
    shift_gain: float
    camera_sigma: float
    anomaly_threshold: float
    # Inputs too, since a GPU compiler may assume that constants are finite.
    infinity: float = math.inf
    nan: float = math.nan

    def drift(self, shift: float) -> float:
        """Returns the sigma that a frame this far from the depth training data adds."""
        return self.shift_gain * max(0.0, shift - self.shift_start)


@dataclass(frozen=True)
class Request:
    names: frozenset[str]  # of ALL_MAPS, or other outputs of the graph, which come as they are
    size: Size
    constants: Constants


def finish(tensors: Tensors, request: Request) -> Tensors:
    names = request.names
    given = request.constants

    def full(coarse: np.ndarray) -> np.ndarray:
        return cv2.resize(coarse[0, 0], request.size, interpolation=cv2.INTER_LINEAR)

    with np.errstate(over="ignore", invalid="ignore"):
        coarse = {n: np.exp(tensors[n]) if n.startswith("log_") else tensors[n] for n in OUTPUTS}
        novelty, shift = coarse["novelty"][0].tolist()
        means = [coarse[name].mean() for name in OUTPUTS]
    maps: Tensors = {SUMMARY: np.array([novelty, *means], np.float32)}
    if not np.isfinite(maps[SUMMARY]).all():
        return maps

    metric = "uncertainty" in names
    if "epistemic" in names:
        maps["epistemic"] = full(coarse["epistemic"])
    if names & {"anomaly", "anomaly_score"}:
        maps["anomaly_score"] = full(coarse["anomaly_score"])
        maps["anomaly"] = maps["anomaly_score"] > given.anomaly_threshold
    if metric or names & {"depth", "sky"}:
        maps["sky"] = full(coarse["sky_logit"]) > 0
    if metric or "depth" in names:
        maps["depth"] = full(coarse["log_depth"])
        np.copyto(maps["depth"], np.inf, where=maps["sky"])
    if metric:
        doubt = math.hypot(given.drift(shift), given.camera_sigma)
        spread = full(np.hypot(given.sigma_per_scale * coarse["log_scale"], doubt))
        np.copyto(spread, np.nan, where=maps["sky"])
        maps["uncertainty"] = np.multiply(spread, maps["depth"], out=spread)
    return {name: maps[name] if name in maps else tensors[name] for name in (*names, SUMMARY)}
