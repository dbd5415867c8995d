"""`train`: the stages in order, from data sets to a model folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import median_mount
from uq_perception.io.sample import Source
from uq_perception.learning.train import calibration, licence
from uq_perception.learning.train.augment.cutouts import Cutouts
from uq_perception.learning.train.cache import View, drives_of
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
    ViewSizes,
)
from uq_perception.learning.train.cross_fit import Fitted, cross_fit
from uq_perception.learning.train.folds import Fold, depth_folds, home_vehicle
from uq_perception.learning.train.own_labels import with_guessed_labels
from uq_perception.learning.train.plan import start_run
from uq_perception.learning.train.stages import OBJECT_FOLDS, Stages
from uq_perception.learning.train.store import write_model
from uq_perception.learning.train.vehicles import with_other_vehicles
from uq_perception.learning.train.views import CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import FEATURES, OBJECTS, OUTPUTS, SCENE_OUTPUTS
from uq_perception.model.manifest import ARCHITECTURE, Manifest
from uq_perception.nets import encoder
from uq_perception.nets.methods.registry import Method
from uq_perception.nets.network import Heads
from uq_perception.system.staging import new_folder, require_unused

GUESSED = {
    "sky": "The data has no sky labels, so the sky was learnt from guesses.",
    "classes": "The data has no class labels, so only flat ground, as road, is told from the rest: "
    "the model finds no roadside, vehicles or people by name.",
}

NO_OBJECT_HEAD = (
    f"The data has too few 3-D boxes, or has them from under {OBJECT_FOLDS} drives, "
    "so the model has no object head: its objects are blobs of the class map."
)


@dataclass(frozen=True)
class Ingredients:
    """What training may draw on, besides the data."""

    base: ModelFolder | None = None  # to go on from
    cutouts: Cutouts | None = None  # to paste on the road
    own_data_only: bool = False  # nothing of the default model


def train_model(
    sources: Sequence[Source],
    out: Path,
    method: Method,
    steps: int,
    seed: int,
    record: dict[str, str],
    given: Ingredients = Ingredients(),
    config: TrainingConfig = DEFAULT_CONFIG,
) -> list[str]:
    """Trains a model into `out`, and returns notes for the user. The same call resumes."""
    require_unused(out)
    base = given.base
    if base:
        _check_base(base, method, own_data_only=given.own_data_only)
        config = replace(config, edits=config.edits._replace(soil=0.0, turned=0.0))
    guessed: list[str] = []
    if given.own_data_only and not base:
        sources, guessed = with_guessed_labels(sources)
    guide = base or (None if given.own_data_only else ModelFolder())
    run, views = start_run(sources, steps, seed, config, given.cutouts, guide)
    stages = Stages(run, method, views, depth_folds(views), steps, base, guide)

    stages.predict_held_out_depth()
    heads = Heads(method).to(run.device).eval()
    heads.scene = scene = stages.scene()

    def fitted(stage: str, seen: list[View]) -> Fitted:
        return stages.fitted(stage, seen)._replace(classes=scene.classes)

    natural = [Fold(f.seen, [v for v in f.held_out if v.recipe.natural]) for f in stages.folds]
    results = [one for fold in cross_fit(run, natural, fitted) for one in fold]
    heads.depth = stages.depth()
    heads.errors = stages.error_heads("all", views, train=True)
    calibration.calibrate_epistemic(heads.errors, results)
    heads.anomaly = stages.anomaly(views)
    heads.sky = stages.sky
    heads.objects, range_weights = stages.objects()

    notes = [GUESSED[name] for name in guessed]
    notes += [f"The run was too short to train a head for {name}." for name in stages.silent]
    if heads.objects is None:
        notes.append(NO_OBJECT_HEAD)
    data = [{"name": source.name, "frames": len(source)} for source in sources]
    training: dict[str, object] = {**record, "data": data, "drives": drives_of(views)}
    training |= {"notes": notes} if notes else {}
    training |= {"base": base.manifest.training} if base else {}
    manifest = _manifest(method, results, home_vehicle(views), config.sizes, range_weights)
    manifest = manifest.changed(training=training)
    if base:
        manifest = licence.derived(manifest, base.manifest)
    else:
        manifest = licence.trained(manifest, stages.borrowed)
    with new_folder(out) as folder:
        licence.copy_terms(manifest, folder, base)
        write_model(folder, heads, manifest)
    return notes + licence.as_lines(manifest.licences)


def _check_base(base: ModelFolder, method: Method, *, own_data_only: bool) -> None:
    manifest = base.manifest
    if not manifest.is_as_trained or manifest.method != method.name:
        raise PerceptionError(
            f"--model must be one that `train` made by the method {method.name}, "
            f"and {base.path} is not"
        )
    if own_data_only and licence.has_default_weights(manifest) is not False:
        raise PerceptionError(f"--own-data-only cannot go on from {base.path}, by its licence")


def _manifest(
    method: Method,
    results: list[calibration.HeldOut],
    home: str,
    sizes: ViewSizes,
    range_weights: dict[str, float] | None,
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
        outputs=[*OUTPUTS, *SCENE_OUTPUTS, *([OBJECTS] if range_weights else []), FEATURES],
        range_weights=range_weights,
        calibration=with_other_vehicles(calibration.calibrate(own), others),
        anomaly_threshold=anomaly_threshold,
        novelty_threshold=novelty_threshold,
        mount=median_mount([one.view.mount for one in own]),
        training={},
        checksums={},
    )
