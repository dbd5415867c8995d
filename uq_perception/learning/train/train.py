"""`train`: the stages in order, from data sets to a model folder."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import median_mount
from uq_perception.io.sample import Source
from uq_perception.learning.train import calibration, error_stage, licence
from uq_perception.learning.train.cache import View
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
    ViewSizes,
)
from uq_perception.learning.train.cross_fit import Fitted, cross_fit
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.error_stage import DepthCache
from uq_perception.learning.train.folds import Fold, depth_folds, home_vehicle
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.own_labels import with_guessed_labels
from uq_perception.learning.train.plan import start_run
from uq_perception.learning.train.prototypes import k_means, sample_features
from uq_perception.learning.train.scene_stage import train_classes, train_mask, train_orientation
from uq_perception.learning.train.store import write_model
from uq_perception.learning.train.vehicles import with_other_vehicles
from uq_perception.learning.train.views import CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import FEATURES, OUTPUTS, SCENE_OUTPUTS
from uq_perception.model.manifest import ARCHITECTURE, PROTOTYPES, Manifest
from uq_perception.nets import encoder
from uq_perception.nets.anomaly import Anomaly, obstacle_head
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.masks import MaskHead
from uq_perception.nets.methods.registry import DEFAULT, Method
from uq_perception.nets.network import Heads, load_heads, sky_head
from uq_perception.nets.scene import SceneHeads, soil_head
from uq_perception.system.staging import new_folder, require_unused

GUESSED = {
    "sky": "The data has no sky labels, so the sky was learnt from guesses.",
    "classes": "The data has no class labels, so only flat ground, as road, is told from the rest: "
    "the model finds no roadside, vehicles or people by name.",
}

log = logging.getLogger(__name__)


def train_model(
    sources: Sequence[Source],
    out: Path,
    method: Method,
    steps: int,
    seed: int,
    record: dict[str, str],
    *,
    own_data_only: bool = False,
    config: TrainingConfig = DEFAULT_CONFIG,
) -> list[str]:
    """Trains a model into `out`, and returns notes for the user. The same call resumes."""
    require_unused(out)
    sources, guessed = with_guessed_labels(sources) if own_data_only else (sources, [])
    run, views = start_run(sources, steps, seed, config)
    stages = Stages(run, method, views, depth_folds(views), steps, own_data_only)

    stages.predict_held_out_depth()
    scene = stages.scene()

    def fitted(stage: str, seen: list[View]) -> Fitted:
        return stages.fitted(stage, seen)._replace(classes=scene.classes)

    natural = [Fold(f.seen, [v for v in f.held_out if v.recipe.natural]) for f in stages.folds]
    results = [one for fold in cross_fit(run, natural, fitted) for one in fold]

    heads = Heads(method).to(run.device).eval()
    heads.depth = train_depth(run, "depth", method, views, steps)
    heads.errors = stages.error_heads("all", views, train=True)
    calibration.calibrate_epistemic(heads.errors, results)
    heads.anomaly = stages.anomaly("all", views)
    heads.sky = stages.sky()
    heads.scene = scene

    data = [{"name": source.name, "frames": len(source)} for source in sources]
    notes = [GUESSED[name] for name in guessed]
    notes += [f"The run was too short to train a head for {name}." for name in stages.silent]
    training: dict[str, object] = {**record, "data": data} | ({"notes": notes} if notes else {})
    manifest = _manifest(method, results, home_vehicle(views), config.sizes).changed(
        training=training
    )
    manifest = licence.trained(manifest, stages.borrowed)
    with new_folder(out) as folder:
        licence.copy_terms(manifest, folder)
        write_model(folder, heads, manifest)
    return notes + licence.as_lines(manifest.licences)


@dataclass
class Stages:
    """Trains the parts of a model. Where labels are missing, the default's part may stand in."""

    run: Run
    method: Method
    views: list[View]
    folds: list[Fold]
    steps: int
    own_data_only: bool = False
    borrowed: list[str] = field(default_factory=list)  # the heads that are the default model's
    silent: list[str] = field(default_factory=list)  # those that find nothing

    def _steps(self, stage: str) -> int:
        return math.ceil(getattr(self.run.config.shares, stage) * self.steps)

    def _depths(self, name: str) -> DepthCache:
        return DepthCache(self.run.folder / name / self.method.name)

    def _stand_in(self, name: str, submodule: str, fresh: MaskHead | None = None) -> Any:
        """Returns a head for what the views do not show: the default model's, or a silent one."""
        used = self.silent if self.own_data_only else self.borrowed
        if name not in used:
            used.append(name)
        if not self.own_data_only:
            log.warning("no view has labels of %s: keeping the default model's head", name)
            return load_heads(ModelFolder()).get_submodule(submodule).to(self.run.device)
        if fresh is None:
            raise PerceptionError(
                f"the data has no labels of {name}, and its depth shows no road to guess them by; "
                "check the extrinsics, or give --camera-pitch"
            )
        return fresh.silenced().to(self.run.device).eval()

    @cached_property
    def _measured(self) -> list[View]:
        return [view for fold in self.folds for view in fold.held_out]

    @cached_property
    def _evidence(self) -> Tensor:
        natural = [view for view in self._measured if view.recipe.natural]
        return error_stage.evidence_prototypes(self.run, natural)

    def predict_held_out_depth(self) -> None:
        """Stores each view's depth by a net that never saw its drive or its vehicle."""
        run = self.run
        for number, (seen, held_out) in enumerate(self.folds):
            steps = self._steps("fold_depth")
            net = train_depth(run, f"depth_fold{number}", self.method, seen, steps)
            self._depths("held_out").predict(net, held_out, run.device)
            steps = self._steps("fold_orientation")
            orientation = train_orientation(run, f"orientation_fold{number}", seen, steps)
            plain = [view for view in held_out if view.recipe.plain]
            self._depths("without_pitch").predict(net, plain, run.device, orientation)

    def fitted(self, stage: str, seen: list[View]) -> Fitted:
        # DIDO alone has no part in the calibration.
        errors = self.error_heads(stage, seen, train=self.method.likelihood is not None)
        depths = self._depths("held_out"), self._depths("without_pitch")
        return Fitted(errors, self.anomaly(stage, seen), *depths)

    def error_heads(self, stage: str, seen: list[View], *, train: bool) -> ErrorHeads:
        stage = f"errors_{stage}"
        errors = error_stage.new_error_heads(self.run, stage, self.method, self._evidence)
        if train:
            if self.method.name != DEFAULT:
                stage += f"_{self.method.name}"
            allowed = set(seen)
            chosen = [view for view in self._measured if view in allowed]
            depths = self._depths("held_out")
            steps = self._steps("errors")
            error_stage.train_error_heads(self.run, stage, errors, depths, chosen, steps)
        return errors

    def anomaly(self, stage: str, seen: list[View]) -> Anomaly:
        run = self.run
        anomaly = Anomaly().to(run.device).eval()
        rng = run.rng("prototypes")
        with_depth = [view for view in seen if view.recipe.natural and view.has_depth]
        others = [view for view in seen if view.recipe.natural and not view.has_depth]
        prototypes = []
        for group, count in zip((with_depth, others or with_depth), PROTOTYPES, strict=True):
            features = sample_features(group, rng, run.device, run.config.k_means)
            prototypes.append(k_means(features, count, rng, run.config.k_means))
        anomaly.set_prototypes(*prototypes)
        if pasted := [view for view in seen if view.recipe.outliers]:
            # With clean views too, the head learns the marks of pasting and misses real objects.
            stage = f"outlier_{stage}"
            steps = self._steps("outlier")
            anomaly.obstacles = train_mask(run, stage, "outlier", obstacle_head, pasted, steps)
        else:
            anomaly.obstacles = self._stand_in("obstacles", "anomaly.obstacles", obstacle_head())
        return anomaly

    def sky(self) -> MaskHead:
        if not (labelled := [view for view in self.views if view.has_sky]):
            return self._stand_in("sky", "sky", sky_head())
        pasted = [view for view in self.views if view.has_objects and not view.has_sky]
        chosen = labelled + pasted[:: 1 + 4 * len(pasted) // len(labelled)]
        return train_mask(self.run, "sky", "sky", sky_head, chosen, self._steps("sky"))

    def scene(self) -> SceneHeads:
        run = self.run
        views = self.views
        scene = SceneHeads()
        scene.orientation = train_orientation(run, "orientation", views, self._steps("orientation"))
        if any(view.has_classes and not view.recipe.turned for view in views):
            scene.classes = train_classes(run, views, self._steps("classes"))
        else:
            scene.classes = self._stand_in("classes", "scene.classes")
        if soiled := [view for view in views if view.recipe.soil]:
            clean = [view for view in views if not view.recipe.soil]
            chosen = soiled * max(1, len(clean) // (3 * len(soiled))) + clean
            scene.soil = train_mask(run, "soil", "soil", soil_head, chosen, self._steps("soil"))
        else:
            scene.soil = self._stand_in("dirt", "scene.soil", soil_head())
        return scene.to(run.device).eval()


def _manifest(
    method: Method, results: list[calibration.HeldOut], home: str, sizes: ViewSizes
) -> Manifest:
    plain = [one for one in results if one.view.recipe.plain]
    own = [one for one in plain if one.view.vehicle == home]
    others = [one for one in plain if one.view.vehicle != home]
    anomaly_threshold, novelty_threshold = calibration.thresholds(results)
    return Manifest(
        architecture=ARCHITECTURE,
        method=method.name,
        epistemic_method=method.epistemic,
        encoder=encoder.ENCODER,
        encoder_revision=encoder.REVISION,
        focal_px=CANONICAL_FOCAL_PX,
        height_m=CANONICAL_HEIGHT_M,
        input_sizes=list(sizes.plain),
        outputs=[*OUTPUTS, *SCENE_OUTPUTS, FEATURES],
        calibration=with_other_vehicles(calibration.calibrate(own), others),
        anomaly_threshold=anomaly_threshold,
        novelty_threshold=novelty_threshold,
        mount=median_mount([one.view.mount for one in own]),
        training={},
        checksums={},
    )
