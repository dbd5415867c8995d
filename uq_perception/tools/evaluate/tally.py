"""Accumulates a data set's metrics while its frames stream past."""

from collections import defaultdict
from typing import Any

import numpy as np

from uq_perception.core.classes import from_label_ids
from uq_perception.geometry.camera import Camera, mount_of, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.io.sample import IGNORE, Sample
from uq_perception.objects.detection import find_objects
from uq_perception.pipeline.prediction import Prediction, for_ranging
from uq_perception.tools.evaluate.box_scores import BoxTally
from uq_perception.tools.evaluate.class_scores import ClassTally
from uq_perception.tools.evaluate.depth_scores import DepthScores, score_depth, scored_pixels
from uq_perception.tools.evaluate.evidence import Evidence
from uq_perception.tools.evaluate.object_scores import object_figures, ranged_objects
from uq_perception.tools.evaluate.obstacle_scores import ObstacleTally
from uq_perception.tools.evaluate.points import Points, find_standing
from uq_perception.uq.metrics import bootstrap_spread, separation

ANOMALY_GRID = np.s_[::4, ::4]
POOL_STEP = 61  # one pixel in this many is pooled for the out-of-distribution figures


class Tally:
    def __init__(self, name: str) -> None:
        self.name = name
        self.frames: list[dict[str, Any]] = []
        self.curves: dict[str, list[np.ndarray]] = defaultdict(list)
        self.evidence = Evidence()
        self.has_height = self.has_speed = False
        # For "measured", "sky" and "all" pixels: 2 x N of epistemic, and height in the frame.
        self.pools: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sky_overlap = self._sky_union = 0
        self._classes = ClassTally()
        self._boxes = BoxTally()
        self._obstacles = ObstacleTally()
        self._objects: list[list[float]] = []
        self._anomaly: list[tuple[np.ndarray, ...]] = []

    @property
    def labelled(self) -> bool:
        by_pixel = self._anomaly or self._classes.pixels or self.pools.keys() - {"all"}
        return bool(by_pixel or self._boxes.frames)

    def add(self, sample: Sample, prediction: Prediction, mirrored_m: np.ndarray | None) -> None:
        figures = {
            "novelty": prediction.novelty,
            "unfamiliar": float(prediction.unfamiliar),
            "trusted": float(prediction.trusted),
            "epistemic": float(prediction.epistemic.mean()),
            "anomaly_share": float(prediction.anomaly.mean()),
        }
        self._pool("all", prediction, np.ones(prediction.sky.shape, bool))
        points = None
        truth_m = sample.depth_m
        if truth_m is not None and (scored := scored_pixels(truth_m, kitti=sample.kitti)).any():
            scores = score_depth(prediction, truth_m, scored, mirrored_m)
            figures |= scores.figures
            for key, curve in scores.curves.items():
                self.curves[key].append(curve)
            self._objects += ranged_objects(prediction, sample.required_camera, truth_m)
            self._pool("measured", prediction, truth_m > 0)
            points = _points(sample.required_camera, truth_m[scored], scored, scores)
            figures |= points.standing_figures()
        self.evidence.add(sample.name, sample.rgb, points, list(prediction.faults))
        self.has_height |= bool(sample.camera and sample.camera.height_m)
        self.has_speed |= sample.speed_m_s is not None
        if sample.sky is not None:
            sky = sample.sky == 1
            self._sky_overlap += int(np.count_nonzero(prediction.sky & sky))
            self._sky_union += int(np.count_nonzero((prediction.sky | sky)[sample.sky != IGNORE]))
            self._pool("sky", prediction, sky)
        if sample.label_ids is not None:
            self._classes.add(prediction, from_label_ids(sample.label_ids))
        if sample.boxes is not None:
            found = find_objects(*for_ranging(prediction), sample.required_camera)
            self._boxes.add(sample.name, found, sample.boxes)
        if sample.anomaly is not None:
            self._obstacles.add(sample.name, prediction.anomaly, sample.anomaly)
            known = sample.anomaly[ANOMALY_GRID] != IGNORE
            maps = (prediction.anomaly_score, prediction.anomaly, sample.anomaly == 1)
            self._anomaly.append(tuple(values[ANOMALY_GRID][known] for values in maps))
        self.frames.append({"name": sample.name, "drive": sample.drive, "figures": figures})

    def _pool(self, kind: str, prediction: Prediction, where: np.ndarray) -> None:
        rows, columns = (axis[::POOL_STEP] for axis in np.nonzero(where))
        pooled = [prediction.epistemic[rows, columns], 1 - rows / where.shape[0]]
        self.pools[kind].append(np.array(pooled, np.float32))

    def summary(self) -> dict[str, Any]:
        """Depth figures are means over frames; those of masks and objects are pooled."""
        metrics = {}
        spread = {}
        for key in dict.fromkeys(key for frame in self.frames for key in frame["figures"]):
            having = [frame for frame in self.frames if key in frame["figures"]]
            values = np.array([frame["figures"][key] for frame in having])
            metrics[key] = float(values.mean())
            if limits := bootstrap_spread(values, np.array([frame["drive"] for frame in having])):
                spread[key] = limits
        if self._sky_union:
            metrics["sky_iou"] = self._sky_overlap / self._sky_union
        metrics |= self._classes.figures() | object_figures(self._objects)
        metrics |= self._boxes.figures() | self._obstacles.figures()
        if self._anomaly:
            score, flagged, true = map(np.concatenate, zip(*self._anomaly, strict=True))
            metrics |= {f"anomaly_{key}": value for key, value in separation(score, true).items()}
            if true.any():
                metrics["anomaly_mask_recall"] = float(flagged[true].mean())
        return {
            "frames": len(self.frames),
            "metrics": metrics,
            "spread": spread,
            "per_frame": self.frames,
            "per_object": self._boxes.rows,
            "per_obstacle": self._obstacles.rows,
        }


def _points(camera: Camera, truth_m: np.ndarray, scored: np.ndarray, scores: DepthScores) -> Points:
    size = image_size(scored)
    xy = (np.argwhere(scored)[:, ::-1] + 0.5) / size
    standing = find_standing(xy, truth_m, view_angles_rad(camera, *size), mount_of(camera))
    return Points(xy, scores.depth_m, truth_m, scores.covered, standing)
