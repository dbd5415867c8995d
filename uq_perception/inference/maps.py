"""Turns the graph's coarse outputs into calibrated maps of the size asked for.

This is the CPU's version, and `backends.torch_maps` does the same on a GPU. Every backend returns
what the request names, and `summary`: the frame's novelty, then the mean of each of OUTPUTS, which
is finite only if all of that output is.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.camera import Size
from uq_perception.model.graph import OUTPUTS, Tensors

FLOAT_MAPS = ("depth", "uncertainty", "epistemic", "anomaly_score")
MASKS = ("sky", "anomaly")
ALL_MAPS = (*FLOAT_MAPS, *MASKS)
SUMMARY = "summary"


class MapGroup(NamedTuple):
    """Maps that a GPU makes together, and only if one of them is wanted."""

    maps: tuple[str, ...]
    sources: tuple[str, ...]  # outputs of the network, or the constants

    @property
    def onnx(self) -> Path:
        """Its module of `backends.torch_maps`, exported. Inputs are named `in_` and a source."""
        return Path(__file__).with_name("backends") / f"maps_{self.maps[0]}.onnx"


MAP_GROUPS = (
    MapGroup(
        ("depth", "uncertainty", "sky"),
        ("log_depth", "log_scale", "sky_logit", "novelty", "constants"),
    ),
    MapGroup(("epistemic",), ("epistemic",)),
    MapGroup(("anomaly_score", "anomaly"), ("anomaly_score", "constants")),
)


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


SOME_CONSTANTS = Constants(1.5, 0.1, 1.0, 0.1, 0.5)  # for tests of a backend


@dataclass(frozen=True)
class Request:
    names: frozenset[str]  # of ALL_MAPS, or other outputs of the graph, which come as they are
    size: Size
    constants: Constants


def summary(tensors: Tensors) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        parts = (np.exp(tensors[n]) if n.startswith("log_") else tensors[n] for n in OUTPUTS)
        return np.array(
            [tensors["novelty"][0, 0], *(part.sum() / part.size for part in parts)], np.float32
        )


def finish(tensors: Tensors, request: Request) -> Tensors:
    names = request.names
    given = request.constants

    def full(coarse: np.ndarray) -> np.ndarray:
        return cv2.resize(coarse[0, 0], request.size, interpolation=cv2.INTER_LINEAR)

    maps: Tensors = {SUMMARY: summary(tensors)}
    if not np.isfinite(maps[SUMMARY]).all():
        return maps

    metric = "uncertainty" in names
    if "epistemic" in names:
        maps["epistemic"] = full(tensors["epistemic"])
    if names & {"anomaly", "anomaly_score"}:
        maps["anomaly_score"] = full(tensors["anomaly_score"])
        maps["anomaly"] = maps["anomaly_score"] > given.anomaly_threshold
    if metric or names & {"depth", "sky"}:
        maps["sky"] = full(tensors["sky_logit"]) > 0
        top = slice(int(np.flatnonzero(maps["sky"].any(axis=1)).max(initial=-1)) + 1)  # with sky
    if metric or "depth" in names:
        maps["depth"] = full(np.exp(tensors["log_depth"]))
        np.copyto(maps["depth"][top], np.inf, where=maps["sky"][top])
    if metric:
        doubt = math.hypot(given.drift(float(tensors["novelty"][0, 1])), given.camera_sigma)
        spread = full(np.hypot(given.sigma_per_scale * np.exp(tensors["log_scale"]), doubt))
        np.copyto(spread[top], np.nan, where=maps["sky"][top])
        maps["uncertainty"] = np.multiply(spread, maps["depth"], out=spread)
    return {name: maps[name] if name in maps else tensors[name] for name in (*names, SUMMARY)}
