"""Rendered drives, and a stand-in for the network whose errors are known."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from uq_perception.data.datasets.street import CAMERA, Street
from uq_perception.inference.backends.runner import Runner
from uq_perception.inference.maps import finish
from uq_perception.inference.model import Model
from uq_perception.model.folder import ModelFolder
from uq_perception.perception.stream import CameraStream

LOW = replace(CAMERA, height_m=1.2, pitch_deg=4.0)
GRID = (276, 84)


@cache
def drive(frames=32, camera=LOW, traffic=(), speed_m_s=9.0, hz=10, start=0):
    street = Street(1, 160, traffic, blotches=True)
    times_s = (np.arange(start, start + frames) / hz).tolist()
    return [
        street.sample(t, speed_m_s * t, speed_m_s + 0.01 * math.sin(99 * t), camera)
        for t in times_s
    ]


class FlawedNet(Runner):
    """Takes the mount's height at its word, puts the houses on the left too far, and flickers.

    It knows no classes, so nothing but geometry tells traffic from the street.
    """

    name = "stand-in"

    def __init__(self, manifest):
        self.sample, self._manifest, self._rng = None, manifest, np.random.default_rng(0)

    def __call__(self, jobs):
        ((inputs, request, _),) = jobs
        camera, truth_m = self.sample.camera, self.sample.depth_m
        truth_m = cv2.resize(truth_m, GRID, interpolation=cv2.INTER_NEAREST_EXACT)
        small = replace(camera, fy=camera.fy * inputs["image"].shape[1] / len(self.sample.rgb))
        log_scale = inputs["camera"][0, 2] - self._manifest.log_metres_factor(small)
        left = np.arange(GRID[0]) < GRID[0] // 2
        horizon = (camera.cy - camera.fy * math.tan(math.radians(camera.pitch_deg))) / 3
        high = np.arange(GRID[1])[:, None] < horizon
        error = high * (0.3 * left + self._rng.normal(0, 0.06))
        maps = {
            "log_depth": np.log(np.where(truth_m > 0, truth_m, 100)) + log_scale + error,
            "log_scale": np.log(np.where(high | (truth_m > 30), 0.12, 0.03)),
            "sky_logit": np.where(truth_m > 0, -1, 1),
            "epistemic": 0 * truth_m,
            "anomaly_score": 0 * truth_m,
        }
        tensors = {name: values.astype(np.float32)[None, None] for name, values in maps.items()}
        return [finish(tensors | {"novelty": np.zeros((1, 2), np.float32)}, request)]


def results_of(samples, model_path, mount, saved=None):
    """What one stream makes of the samples, when it is told this mount."""
    folder = ModelFolder(model_path)
    net = FlawedNet(folder.manifest)
    stream, results = CameraStream(Model(folder, net), saved=saved), []
    for net.sample in samples:
        frame = replace(net.sample.frame(), mount=mount)
        results.append(stream.process(frame, ("depth", "uncertainty", "anomaly")))
    return results


def log_errors(result, sample):
    """H x W; NaN where there is no truth to 80 m, or no answer."""
    scored = (sample.depth_m > 0) & (sample.depth_m < 80) & np.isfinite(result.prediction.depth)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(scored, np.log(result.prediction.depth / sample.depth_m), np.nan)


def scores(results, samples):
    """The mean d1, coverage and relative width."""
    rows = []
    for result, sample in zip(results, samples, strict=True):
        errors = log_errors(result, sample)
        scored = ~np.isnan(errors)
        truth, lower, upper = (m[scored] for m in (sample.depth_m, result.lower_m, result.upper_m))
        inside = (lower <= truth) & (truth <= upper)
        close = np.abs(errors[scored]) < math.log(1.25)
        rows.append([close.mean(), inside.mean(), np.median((upper - lower) / truth)])
    return np.mean(rows, axis=0)


def with_speeds(samples, change):
    """`change` takes a frame's number and its true speed."""
    return [replace(s, speed_m_s=change(n, s.speed_m_s)) for n, s in enumerate(samples)]
