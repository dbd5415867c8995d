"""Trains each part of a model, or takes it from another model where the data cannot."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.learning.train import error_stage, range_calibration
from uq_perception.learning.train.cache import View
from uq_perception.learning.train.cross_fit import Fitted
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.error_stage import DepthCache
from uq_perception.learning.train.folds import Fold, is_unknown, split
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.object_stage import train_objects
from uq_perception.learning.train.obstacle_stage import train_obstacles
from uq_perception.learning.train.prototypes import k_means, sample_features
from uq_perception.learning.train.scene_stage import train_classes, train_mask, train_orientation
from uq_perception.learning.train.teacher import Teacher, wants_labels
from uq_perception.model.folder import WEIGHTS, ModelFolder
from uq_perception.model.manifest import PROTOTYPES
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.masks import MaskHead
from uq_perception.nets.methods.registry import DEFAULT, Method
from uq_perception.nets.network import load_heads, sky_head
from uq_perception.nets.objects import ObjectHead
from uq_perception.nets.obstacles import ObstacleHead
from uq_perception.nets.scene import SceneHeads, soil_head

OBJECT_FOLDS = 4  # of which one is held out

log = logging.getLogger(__name__)


@dataclass
class Stages:
    """A `base` model's sky and scene heads are kept, and its decoder goes on learning."""

    run: Run
    method: Method
    views: list[View]
    folds: list[Fold]
    steps: int
    base: ModelFolder | None
    lender: ModelFolder | None  # of heads for what the views do not show
    borrowed: list[str] = field(default_factory=list)  # the heads that are the lender's
    silent: list[str] = field(default_factory=list)  # those that find nothing

    def _steps(self, stage: str) -> int:
        return math.ceil(getattr(self.run.config.shares, stage) * self.steps)

    def _depths(self, name: str) -> DepthCache:
        return DepthCache(self.run.folder / name / self.method.name)

    def _head_of(self, model: ModelFolder, submodule: str) -> Any:
        return load_heads(model).get_submodule(submodule).to(self.run.device)

    def _borrow(self, lender: ModelFolder, name: str, submodule: str) -> Any:
        log.warning("the data has too few labels of %s: keeping the head of %s", name, lender.path)
        self.borrowed.append(name)
        return self._head_of(lender, submodule)

    def _stand_in(self, name: str, submodule: str, fresh: MaskHead | None = None) -> Any:
        """Returns a head for what the views do not show: the lender's, or a silent one."""
        if self.lender:
            return self._borrow(self.lender, name, submodule)
        if fresh is None:
            raise PerceptionError(
                f"the data has no labels of {name}, and its depth shows no road to guess them by; "
                "check the extrinsics, or give --camera-pitch"
            )
        self.silent.append(name)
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
            stage = f"depth_fold{number}"
            net = train_depth(run, stage, self.method, seen, steps)
            net = self._taught(stage, net, seen, self._steps("fold_taught_depth"))
            self._depths("held_out").predict(net, held_out, run.device)
            steps = self._steps("fold_orientation")
            orientation = train_orientation(run, f"orientation_fold{number}", seen, steps)
            plain = [view for view in held_out if view.recipe.plain]
            self._depths("without_pitch").predict(net, plain, run.device, orientation)

    def depth(self) -> nn.Module:
        if self.base is None:
            net = train_depth(self.run, "depth", self.method, self.views, self.steps)
            return self._taught("depth", net, self.views, self._steps("taught_depth"))
        stage = f"depth_from_{self.base.manifest.checksums[WEIGHTS][:16]}"
        net = self._head_of(self.base, "depth")
        with _halfway(net):
            train_depth(
                self.run, stage, self.method, self.views, self._steps("continued_depth"), net
            )
        with _halfway(net):
            self._taught(stage, net, self.views, self._steps("taught_depth"))
        return net

    def _taught(self, stage: str, net: nn.Module, views: list[View], steps: int) -> nn.Module:
        """Lets a decoder go on with its own labels too, where the views have any to be made."""
        if not (pupils := [view for view in views if wants_labels(view)]):
            return net
        labelled = Teacher(self.run, self.sky).label(
            f"{stage}_labels_{self.method.name}", net, pupils
        )
        return train_depth(self.run, f"{stage}_taught", self.method, views + labelled, steps, net)

    def fitted(self, stage: str, seen: list[View]) -> Fitted:
        # DIDO alone has no part in the calibration.
        errors = self.error_heads(stage, seen, train=self.method.likelihood is not None)
        depths = self._depths("held_out"), self._depths("without_pitch")
        return Fitted(errors, self.anomaly(seen), *depths)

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

    def anomaly(self, seen: list[View]) -> Anomaly:
        run = self.run
        anomaly = Anomaly().to(run.device).eval()
        rng = run.rng("prototypes")
        natural = [view for view in seen if view.recipe.natural]
        with_depth = [view for view in natural if view.has_depth]
        others = [view for view in natural if not view.has_depth]
        prototypes = []
        for group, count in zip((with_depth, others or with_depth), PROTOTYPES, strict=True):
            features = sample_features(group, rng, run.device, run.config.k_means)
            prototypes.append(k_means(features, count, rng, run.config.k_means))
        anomaly.set_prototypes(*prototypes)
        anomaly.obstacles = self._obstacles
        return anomaly

    @cached_property
    def _obstacles(self) -> ObstacleHead:
        """One head serves every fold, as it never learns from the plain views that are measured."""
        if any(view.recipe.outliers for view in self.views):
            return train_obstacles(self.run, self.views, self._steps("obstacles"))
        self.silent.append("obstacles")
        return ObstacleHead().silenced().to(self.run.device).eval()

    def objects(self) -> tuple[ObjectHead | None, dict[str, float] | None]:
        """Returns the object head and its manifest's `range_weights`, if there is to be one.

        The head is calibrated on drives that it has not seen, and only then learns from those too.
        """
        run = self.run
        if len({view.drive for view in self.views if _measures_range(view)}) >= OBJECT_FOLDS:
            seen, held_out = split(self.views, OBJECT_FOLDS, _measures_range)[-1]
            head = train_objects(run, "objects", seen, self._steps("objects"))
            errors = range_calibration.range_errors(head, held_out, run.device)
            if len(errors) >= range_calibration.MIN_OBJECTS:
                train_objects(run, "objects_all", self.views, self._steps("all_objects"), head)
                return head, range_calibration.range_weights(errors)
        if self.lender and (weights := self.lender.manifest.range_weights):
            return self._borrow(self.lender, "objects", "objects"), weights
        return None, None

    @cached_property
    def sky(self) -> MaskHead:
        if self.base:
            return self._head_of(self.base, "sky")
        if not (labelled := [view for view in self.views if view.has_sky]):
            return self._stand_in("sky", "sky", sky_head())
        pasted = [view for view in self.views if view.has_objects and not view.has_sky]
        chosen = labelled + pasted[:: 1 + 4 * len(pasted) // len(labelled)]
        return train_mask(self.run, "sky", "sky", sky_head, chosen, self._steps("sky"))

    def scene(self) -> SceneHeads:
        if self.base:
            return self._head_of(self.base, "scene")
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


@contextmanager
def _halfway(net: nn.Module) -> Iterator[None]:
    """Takes a net that is trained in place halfway back, which suits other vehicles' cameras."""
    before = deepcopy(net.state_dict())
    yield
    net.load_state_dict({name: (now + before[name]) / 2 for name, now in net.state_dict().items()})


def _measures_range(view: View) -> bool:
    return view.has_cuboids and view.recipe.plain and not is_unknown(view.drive)
