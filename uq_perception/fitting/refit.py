"""Fitting the heads to encoded frames, and measuring them on stretches that they have not seen."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from uq_perception.fitting import scale
from uq_perception.fitting.encode import Frame
from uq_perception.fitting.stretches import stretches
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.model import Heads
from uq_perception.runtime.manifest import Manifest
from uq_perception.training.cache import View
from uq_perception.training.calibration import (
    AtPoints,
    HeldOut,
    calibrate,
    calibrate_epistemic,
    thresholds,
)
from uq_perception.training.error_stage import (
    Beliefs,
    evidence_prototypes,
    measure,
    measure_scene,
    train_error_heads,
)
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
    beliefs: Beliefs  # with no correction of scale
    frames: Sequence[Frame]  # all with truth, or none
    steps: int
    correct_scale: bool

    @property
    def with_depth(self) -> bool:
        return self.frames[0].views[0].has_depth

    def _views(self, numbers: Sequence[int]) -> list[View]:
        return [view for number in numbers for view in self.frames[number].views]

    def _anomaly(self, numbers: Sequence[int]) -> Anomaly:
        """What is normal here, as well as what was normal before."""
        rng, anomaly = self.run.rng("prototypes"), copy.deepcopy(self.heads.anomaly)
        views = [view for view in self._views(numbers) if view.recipe.plain]
        local = k_means(sample_features(views, rng, self.run.device), LOCAL_PROTOTYPES, rng)
        groups, group = list(anomaly.prototypes.split(anomaly.counts)), 0 if self.with_depth else 1
        groups[group] = torch.cat([groups[group], local])
        anomaly.set_prototypes(*groups)
        return anomaly

    def _errors(self, stage: str, numbers: Sequence[int]) -> tuple[ErrorHeads, Beliefs]:
        beliefs, views = self.beliefs, self._views(numbers)
        if self.correct_scale:
            agreements = [scale.agreement(beliefs, self.frames[n].views[0]) for n in numbers]
            beliefs = replace(beliefs, log_correction=scale.log_correction(agreements))
        errors = copy.deepcopy(self.heads.errors).requires_grad_()
        if errors.dido:
            with torch.no_grad():
                errors.dido.prototypes.copy_(evidence_prototypes(self.run, views))
                errors.dido.log_counts.fill_(errors.dido.log_counts.mean())
        train_error_heads(
            self.run, stage, errors, beliefs, views, self.steps, rate=RATE, fresh=False
        )
        return errors, beliefs

    def _scenes(self, anomaly: Anomaly, numbers: Sequence[int]) -> list[HeldOut]:
        """As `measure`, for frames with no truth."""
        nothing = AtPoints(*np.zeros((4, 0)))
        return [measure_scene(self.run, anomaly, view, nothing) for view in self._views(numbers)]

    def held_out(self) -> list[list[HeldOut]]:
        """For each stretch, its frames under heads that were fitted without it."""
        results = []
        for number, stretch in enumerate(stretches([frame.drive for frame in self.frames])):
            anomaly = self._anomaly(stretch.seen)
            if self.with_depth:
                errors, beliefs = self._errors(f"stretch {number + 1}", stretch.seen)
                views = [self.frames[n].views[0] for n in stretch.held_out]
                found = list(measure(self.run, errors, beliefs, anomaly, views))
            else:
                found = self._scenes(anomaly, stretch.held_out)
            results.append([replace(view, drive=str(number)) for view in found])
        return results

    def before(self, *, same_net: bool) -> list[Figures]:
        """The base model as it would have run. Its intervals say nothing of another net."""
        base, figures = self.base, []
        if not self.with_depth:
            found = self._scenes(self.heads.anomaly, range(len(self.frames)))
            return [self._figures(view, base) for view in found]
        firsts = [frame.views[0] for frame in self.frames]
        found = list(measure(self.run, self.heads.errors, self.beliefs, self.heads.anomaly, firsts))
        for frame, view in zip(self.frames, found, strict=True):
            shift = (
                base.log_metres_factor(replace(frame.camera, fy=base.focal_px)) if same_net else 0
            )
            points = view.points._replace(errors=view.points.errors - shift)
            figures.append(self._figures(replace(view, points=points), base, same_net))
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

    def _figures(self, view: HeldOut, manifest: Manifest, intervals: bool = True) -> Figures:
        figures = scene_figures(view, manifest.anomaly_threshold, manifest.novelty_threshold)
        if not self.with_depth:
            return figures
        return depth_figures(view, manifest.calibration if intervals else None) | figures

    def _calibrated(self, results: list[HeldOut]) -> Manifest:
        """Stretches of one recording are more alike than tomorrow's streets will be, so no limit
        on novelty becomes stricter than the base model's."""
        base, (anomaly, novelty) = self.base, thresholds(results)
        calibration = replace(base.calibration, drives=0)
        if self.with_depth:
            calibration = calibrate(results)
            start = max(calibration.shift_start, base.calibration.shift_start)
            calibration = replace(calibration, shift_start=start)
        return replace(
            base,
            calibration=calibration,
            anomaly_threshold=max(anomaly, base.anomaly_threshold),
            novelty_threshold=max(novelty, base.novelty_threshold),
        )

    def finish(self, results: list[list[HeldOut]]) -> Manifest:
        """Fit `heads` to every frame, and give their manifest."""
        everything, pooled = range(len(self.frames)), [view for part in results for view in part]
        manifest = self._calibrated(pooled)
        if self.with_depth:
            self.heads.errors, beliefs = self._errors("all stretches", everything)
            calibrate_epistemic(self.heads.errors, pooled)
            manifest = replace(manifest, depth_scale=round(math.exp(beliefs.log_correction), 4))
        self.heads.anomaly = self._anomaly(everything)
        return replace(manifest, prototypes=self.heads.anomaly.counts)
