"""Fitting the heads to encoded frames, and measuring them on stretches that they have not seen."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from uq_perception.depth.uncertainty import camera_sigma, unknown_mount_sigma
from uq_perception.geometry.camera import Camera, mounted
from uq_perception.geometry.mount import median_mount
from uq_perception.learning.fit import caution, scale
from uq_perception.learning.train.cache import View
from uq_perception.learning.train.calibration import (
    HeldOut,
    calibrate,
    calibrate_epistemic,
    thresholds,
)
from uq_perception.learning.train.cross_fit import Fitted, cross_fit, measure
from uq_perception.learning.train.error_stage import (
    DepthCache,
    evidence_prototypes,
    train_error_heads,
)
from uq_perception.learning.train.folds import split
from uq_perception.learning.train.held_out_scores import Figures, depth_figures, scene_figures
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.prototypes import k_means, sample_features
from uq_perception.model.inputs import network_log_factor
from uq_perception.model.manifest import Manifest
from uq_perception.model.prior import prior_of
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.network import Heads
from uq_perception.nets.scene import ClassHead

STRETCHES = 5
LOCAL_PROTOTYPES = 256
RATE = 1e-3  # a quarter of training's: the heads start from the base model's
KEPT_SIGMAS = ("other_camera_sigma", "unknown_height_sigma", "unknown_pitch_sigma")


@dataclass(frozen=True)
class Refit:
    run: Run
    heads: Heads  # the base model's; `finish` changes them
    base: Manifest
    depths: DepthCache  # with no correction of scale
    views: Sequence[View]  # all with truth, or none
    steps: int
    correct_scale: bool
    same_net: bool  # the depth net is the one that the base model's error heads know

    @property
    def with_depth(self) -> bool:
        return self.views[0].has_depth

    @property
    def _classes(self) -> ClassHead | None:
        return self.heads.scene.classes if self.heads.scene else None

    @cached_property
    def scenes(self) -> int:
        """How many of the frames differ, counted as far as it matters."""
        return caution.count_scenes(self.views, max(STRETCHES, caution.count_places(self.views)))

    @cached_property
    def places(self) -> int:
        return min(self.scenes, caution.count_places(self.views))

    @cached_property
    def _unfitted(self) -> list[HeldOut]:
        base = Fitted(self.heads.errors, self.heads.anomaly, self.depths, classes=self._classes)
        return measure(self.run, base, _plain(self.views))

    def _anomaly(self, seen: Sequence[View]) -> Anomaly:
        """Returns the anomaly model with these frames' features added to what is normal."""
        rng = self.run.rng("prototypes")
        anomaly = copy.deepcopy(self.heads.anomaly)
        local = k_means(sample_features(_plain(seen), rng, self.run.device), LOCAL_PROTOTYPES, rng)
        groups = list(anomaly.prototypes.split(anomaly.counts))
        group = 0 if self.with_depth else 1
        groups[group] = torch.cat([groups[group], local])
        anomaly.set_prototypes(*groups)
        return anomaly

    def _fitted(self, stage: str, seen: Sequence[View]) -> Fitted:
        depths = self.depths
        errors = self.heads.errors
        if not self.with_depth:
            return Fitted(errors, self._anomaly(seen), depths)
        if self.correct_scale:
            agreements = [scale.agreement(depths, view) for view in _plain(seen)]
            depths = replace(depths, log_correction=scale.log_correction(agreements))
        errors = copy.deepcopy(errors).requires_grad_()
        if errors.dido:
            errors.dido.move_to(evidence_prototypes(self.run, seen))
        rate = RATE * (caution.own_weight(self.places) if self.same_net else 1)
        train_error_heads(self.run, stage, errors, depths, seen, self.steps, rate=rate, fresh=False)
        return Fitted(errors, self._anomaly(seen), depths, classes=self._classes)

    def held_out(self) -> list[list[HeldOut]]:
        """Measures each stretch's frames under heads that were fitted without that stretch."""
        folds = split(self.views, STRETCHES, lambda view: view.recipe.plain)
        return [
            [replace(one, view=replace(one.view, drive=str(number))) for one in stretch]
            for number, stretch in enumerate(cross_fit(self.run, folds, self._fitted))
        ]

    def before(self) -> list[Figures]:
        """Scores the base model, without its road check. Its intervals suit only its own net."""
        base = self.base
        figures = []
        canonical = Camera(base.focal_px, base.focal_px, 0, 0)
        for one in self._unfitted:
            shift = (
                network_log_factor(base, mounted(canonical, one.view.mount)) if self.same_net else 0
            )
            points = one.points._replace(errors=one.points.errors - shift)
            camera = prior_of(base), one.view.view_rad, one.view.mount
            sigma = math.hypot(camera_sigma(*camera), unknown_mount_sigma(*camera))
            figures.append(self._figures(replace(one, points=points), base, self.same_net, sigma))
        return figures

    def judged(self, results: list[list[HeldOut]]) -> list[tuple[HeldOut, Manifest]]:
        """Pairs each frame with a calibration and thresholds from the other stretches alone."""
        pairs = []
        for stretch in results:
            manifest = self._calibrated(
                [v for other in results if other is not stretch for v in other]
            )
            pairs += [(view, manifest) for view in stretch]
        return pairs

    def after(self, judged: list[tuple[HeldOut, Manifest]]) -> list[Figures]:
        return [self._figures(view, manifest) for view, manifest in judged]

    def _figures(
        self, view: HeldOut, manifest: Manifest, intervals: bool = True, sigma: float = 0.0
    ) -> Figures:
        figures = scene_figures(view, manifest.anomaly_threshold, manifest.novelty_threshold)
        if not self.with_depth:
            return figures
        return depth_figures(view, manifest.calibration if intervals else None, sigma) | figures

    def _calibrated(self, results: list[HeldOut]) -> Manifest:
        """Calibrates on held-out frames, with caution.

        Stretches of one recording are more alike than tomorrow's streets will be, so no limit on
        novelty becomes stricter than the base model's.
        """
        base = self.base.calibration
        anomaly, novelty = thresholds(results)
        calibration = base.model_copy(update={"drives": 0})
        if self.with_depth:
            own = calibrate(results)
            narrowing = caution.typical_width(base, self._unfitted) / caution.typical_width(
                own, results
            )
            kept = {name: max(getattr(own, name), getattr(base, name)) for name in KEPT_SIGMAS}
            kept["shift_start"] = max(own.shift_start, base.shift_start)
            calibration = caution.tempered(own, base, narrowing, self.places).model_copy(
                update=kept | {"drives": min(own.drives, self.scenes)}
            )
        return self.base.changed(
            calibration=calibration,
            anomaly_threshold=max(anomaly, self.base.anomaly_threshold),
            novelty_threshold=max(novelty, self.base.novelty_threshold),
        )

    def finish(self, results: list[list[HeldOut]]) -> Manifest:
        """Fits `heads` to every frame, and returns their manifest."""
        pooled = [view for part in results for view in part]
        manifest = self._calibrated(pooled)
        fitted = self._fitted("all stretches", self.views)
        self.heads.errors = fitted.errors
        self.heads.anomaly = fitted.anomaly
        if self.with_depth:
            calibrate_epistemic(self.heads.errors, pooled)
            manifest = manifest.changed(
                depth_scale=round(math.exp(fitted.depths.log_correction), 4),
                mount=median_mount([one.view.mount for one in pooled]),
            )
        return manifest.changed(prototypes=self.heads.anomaly.counts)


def _plain(views: Sequence[View]) -> list[View]:
    return [view for view in views if view.recipe.plain]
