"""Rendered drives, and a stand-in for the network whose errors are known."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.geometry.camera import horizon_row, mount_of, pixel_rays, resized
from uq_perception.inference.backends.runner import Runner
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import HORIZON_UNIT_PX, size_of
from uq_perception.model.inputs import network_log_factor
from uq_perception.pipeline.stream import CameraStream
from uq_perception.planning.clouds import NEEDS
from uq_perception.tools.demo.street import CAMERA, Street

LOW = replace(CAMERA, height_m=1.2, pitch_deg=4.0)
GRID = (276, 84)
CAR_ID = 26  # in Cityscapes


@cache
def drive(frames=32, camera=LOW, traffic=(), speed_m_s=9.0, hz=10, start=0):
    street = Street(1, 160, traffic, blotches=True)
    times_s = (np.arange(start, start + frames) / hz).tolist()
    samples = [
        street.sample(t, speed_m_s * t, speed_m_s + 0.01 * math.sin(99 * t), camera)
        for t in times_s
    ]
    if not traffic:
        return samples
    empty = drive(frames, camera, (), speed_m_s, hz, start)
    return [
        replace(sample, label_ids=np.uint8(CAR_ID) * (sample.depth_m != without.depth_m))
        for sample, without in zip(samples, empty, strict=True)
    ]


class FlawedNet(Runner):
    """Takes the mount's height at its word, puts the houses on the left too far, and flickers.

    It knows vehicles only where a sample has `label_ids`. Without them, nothing but geometry tells
    traffic from the street.
    """

    name = "stand-in"

    def __init__(self, manifest):
        self.sample = None
        self.replaced = {}
        self._manifest = manifest
        self._rng = np.random.default_rng(0)

    def __call__(self, jobs):
        ((inputs, _, _),) = jobs
        camera, truth_m = self.sample.camera, self.sample.depth_m
        truth_m = cv2.resize(truth_m, GRID, interpolation=cv2.INTER_NEAREST_EXACT)
        small = replace(camera, fy=camera.fy * inputs["image"].shape[1] / len(self.sample.rgb))
        log_scale = inputs["camera"][0, 2] - network_log_factor(self._manifest, small)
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
            "class_id": self._classes(truth_m),
            "class_probability": np.full_like(truth_m, 0.9),
            "soil_logit": np.full_like(truth_m, -1),
        }
        tensors = {name: values.astype(np.float32)[None, None] for name, values in maps.items()}
        vectors = {"novelty": [0, 0], "orientation": [self._horizon_shift(inputs), 0]}
        tensors |= {name: np.float32([values]) for name, values in vectors.items()}
        return [tensors | self.replaced]

    def _classes(self, truth_m):
        camera = resized(self.sample.camera, self.sample.rgb.shape[1::-1], GRID)
        rays = pixel_rays(camera, np.arange(GRID[0]), np.arange(GRID[1]))
        height_m = rays @ mount_of(camera).up * truth_m + camera.height_m
        numbers = np.where(height_m < 0.1, classes.ROAD, classes.OTHER)
        if self.sample.label_ids is None:
            return numbers
        ids = cv2.resize(self.sample.label_ids, GRID, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.where(ids == CAR_ID, classes.VEHICLE, numbers)

    def _horizon_shift(self, inputs):
        camera = resized(self.sample.camera, self.sample.rgb.shape[1::-1], size_of(inputs))
        return (horizon_row(camera) - inputs["camera"][0, 1]) / HORIZON_UNIT_PX


def results_of(samples, model_path, mount, saved=None, flaws=None):
    """What one stream makes of the samples, when it is told this mount.

    `flaws` takes a frame's number, and gives outputs of the network to replace in it.
    """
    folder = ModelFolder(model_path)
    net = FlawedNet(folder.manifest)
    stream, results = CameraStream(LoadedModel(folder, net), saved=saved), []
    for number, net.sample in enumerate(samples):
        net.replaced = flaws(number) if flaws else {}
        frame = replace(net.sample.frame(), mount=mount)
        results.append(stream.process(frame, NEEDS))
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
