"""Fitting the heads to encoded frames, and measuring them on stretches that they have not seen."""

import copy
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import torch

from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.mount import Mount
from uq_perception.model.manifest import Manifest
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.network import Heads
from uq_perception.training.cache import View
from uq_perception.training.calibration import (
    AtPoints,
    HeldOut,
    calibrate,
    calibrate_epistemic,
    thresholds,
)
from uq_perception.training.error_stage import (
    DepthCache,
    evidence_prototypes,
    measure,
    measure_scene,
    train_error_heads,
)
from uq_perception.training.fit import scale
from uq_perception.training.fit.encode import Frame
from uq_perception.training.fit.folds import split_into_folds
from uq_perception.training.held_out_scores import Figures, depth_figures, scene_figures
from uq_perception.training.loop import Run
from uq_perception.training.prototypes import k_means, sample_features

LOCAL_PROTOTYPES = 256
RATE = 1e-3  # a quarter of training's: the heads start from the base model's


@dataclass(frozen=True)
class Refit:
    run: Run
    heads: Heads  # the base model's; `finish` changes them
    base: Manifest
    depths: DepthCache  # with no correction of scale
    frames: Sequence[Frame]  # all with truth, or none
    steps: int
    correct_scale: bool

    @property
    def with_depth(self) -> bool:
        return self.frames[0].views[0].has_depth

    @property
    def _mount(self) -> Mount:
        """The median of each part of the mount that every frame has."""
        parts = zip(*(astuple(mount_of(frame.camera)) for frame in self.frames), strict=True)
        return Mount(*(None if None in part else float(np.median(part)) for part in parts))

    def _views(self, numbers: Sequence[int]) -> list[View]:
        return [view for number in numbers for view in self.frames[number].views]

    def _anomaly(self, numbers: Sequence[int]) -> Anomaly:
        """Returns the anomaly model with these frames' features added to what is normal."""
        rng, anomaly = self.run.rng("prototypes"), copy.deepcopy(self.heads.anomaly)
        views = [view for view in self._views(numbers) if view.recipe.plain]
        local = k_means(sample_features(views, rng, self.run.device), LOCAL_PROTOTYPES, rng)
        groups, group = list(anomaly.prototypes.split(anomaly.counts)), 0 if self.with_depth else 1
        groups[group] = torch.cat([groups[group], local])
        anomaly.set_prototypes(*groups)
        return anomaly

    def _errors(self, stage: str, numbers: Sequence[int]) -> tuple[ErrorHeads, DepthCache]:
        depths, views = self.depths, self._views(numbers)
        if self.correct_scale:
            agreements = [scale.agreement(depths, self.frames[n].views[0]) for n in numbers]
            depths = replace(depths, log_correction=scale.log_correction(agreements))
        errors = copy.deepcopy(self.heads.errors).requires_grad_()
        if errors.dido:
            with torch.no_grad():
                errors.dido.prototypes.copy_(evidence_prototypes(self.run, views))
                errors.dido.log_counts.fill_(errors.dido.log_counts.mean())
        train_error_heads(
            self.run, stage, errors, depths, views, self.steps, rate=RATE, fresh=False
        )
        return errors, depths

    def _scenes(self, anomaly: Anomaly, numbers: Sequence[int]) -> list[HeldOut]:
        """Measures how strange these frames are, where they have no truth."""
        nothing = AtPoints(*np.zeros((4, 0)))
        return [measure_scene(self.run, anomaly, view, nothing) for view in self._views(numbers)]

    def held_out(self) -> list[list[HeldOut]]:
        """Measures each stretch's frames under heads that were fitted without that stretch."""
        results = []
        for number, stretch in enumerate(split_into_folds([frame.drive for frame in self.frames])):
            anomaly = self._anomaly(stretch.seen)
            if self.with_depth:
                errors, depths = self._errors(f"stretch {number + 1}", stretch.seen)
                views = [self.frames[n].views[0] for n in stretch.held_out]
                found = list(measure(self.run, errors, depths, anomaly, views))
            else:
                found = self._scenes(anomaly, stretch.held_out)
            results.append([replace(view, drive=str(number)) for view in found])
        return results

    def before(self, *, same_net: bool) -> list[Figures]:
        """Scores the base model, without its road check. Its intervals suit only its own net."""
        base, figures = self.base, []
        if not self.with_depth:
            found = self._scenes(self.heads.anomaly, range(len(self.frames)))
            return [self._figures(view, base) for view in found]
        firsts = [frame.views[0] for frame in self.frames]
        found = list(measure(self.run, self.heads.errors, self.depths, self.heads.anomaly, firsts))
        for frame, view in zip(self.frames, found, strict=True):
            shift = (
                base.log_metres_factor(replace(frame.camera, fy=base.focal_px)) if same_net else 0
            )
            points = view.points._replace(errors=view.points.errors - shift)
            sigma = base.camera_sigma(view.view_rad, mount_of(frame.camera))
            figures.append(self._figures(replace(view, points=points), base, same_net, sigma))
        return figures

    def after(self, results: list[list[HeldOut]]) -> list[Figures]:
        """Each stretch is scored with a calibration and thresholds from the others alone."""
        figures = []
        for stretch in results:
            manifest = self._calibrated(
                [v for other in results if other is not stretch for v in other]
            )
            figures += [self._figures(view, manifest) for view in stretch]
        return figures

    def _figures(
        self, view: HeldOut, manifest: Manifest, intervals: bool = True, camera_sigma: float = 0.0
    ) -> Figures:
        figures = scene_figures(view, manifest.anomaly_threshold, manifest.novelty_threshold)
        if not self.with_depth:
            return figures
        return (
            depth_figures(view, manifest.calibration if intervals else None, camera_sigma) | figures
        )

    def _calibrated(self, results: list[HeldOut]) -> Manifest:
        """Stretches of one recording are more alike than tomorrow's streets will be, so no limit
        on novelty becomes stricter than the base model's."""
        base, (anomaly, novelty) = self.base, thresholds(results)
        calibration = base.calibration.model_copy(update={"drives": 0})
        if self.with_depth:
            calibration = calibrate(results)
            start = max(calibration.shift_start, base.calibration.shift_start)
            calibration = calibration.model_copy(update={"shift_start": start})
        return base.changed(
            calibration=calibration,
            anomaly_threshold=max(anomaly, base.anomaly_threshold),
            novelty_threshold=max(novelty, base.novelty_threshold),
        )

    def finish(self, results: list[list[HeldOut]]) -> Manifest:
        """Fit `heads` to every frame, and give their manifest."""
        everything, pooled = range(len(self.frames)), [view for part in results for view in part]
        manifest = self._calibrated(pooled)
        if self.with_depth:
            self.heads.errors, depths = self._errors("all stretches", everything)
            calibrate_epistemic(self.heads.errors, pooled)
            manifest = manifest.changed(
                depth_scale=round(math.exp(depths.log_correction), 4), mount=self._mount
            )
        self.heads.anomaly = self._anomaly(everything)
        return manifest.changed(prototypes=self.heads.anomaly.counts)
