"""Training of the heads that read the scene: the masks, the classes and the orientation."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from uq_perception.core import classes
from uq_perception.io.sample import IGNORE
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.folds import is_unknown, split
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.nets.encoder import normalise
from uq_perception.nets.masks import MaskHead
from uq_perception.nets.scene import ClassHead, OrientationHead
from uq_perception.uq.slurp import laplace_loss

OVERLAP_WEIGHT = 0.6
PASTED_STEP = 3  # one in so many of the views that are labelled only where something was pasted
TEMPERATURE_FOLDS = 8
TEMPERATURES = torch.linspace(0.5, 3, 51)


def mask_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus a soft IoU, which keeps a rare class from being ignored.

    `logits` are B x 1 x h x w; `labels` are B x H x W, a whole multiple of that.
    """
    stride = labels.shape[1] // logits.shape[2]
    known, truth = (
        F.avg_pool2d(m[:, None].float(), stride) for m in (labels != IGNORE, labels == 1)
    )
    entropy = F.binary_cross_entropy_with_logits(logits, truth, known)
    predicted = logits.sigmoid() * known
    overlap = (predicted * truth).sum()
    return entropy + 0.3 * (1 - (overlap + 1) / ((predicted + truth).sum() - overlap + 1))


def train_mask(
    run: Run,
    stage: str,
    label: str,
    make: Callable[[], MaskHead],
    views: Sequence[View],
    steps: int,
) -> MaskHead:
    """Trains a mask head on the views' label map that `label` names."""
    run.rng(stage)
    head = make()

    def loss(chosen: list[View], _: Generator) -> Tensor:
        batch = load_batch(chosen, ("tokens", "image", label), run.device)
        return mask_loss(head(batch["tokens"], normalise(batch["image"])), batch[label])

    optimise(run, stage, head, views, loss, steps, rate=2e-3)
    return head


def _logits_and_labels(run: Run, head: ClassHead, views: Sequence[View]) -> tuple[Tensor, Tensor]:
    """Returns N x 5 logits and N labels, of the cells that have a label other than sky."""
    batch = load_batch(views, ("tokens", "image", "classes"), run.device)
    logits = head(batch["tokens"], normalise(batch["image"]))
    labels = F.interpolate(batch["classes"][:, None], logits.shape[2:], mode="nearest-exact")[:, 0]
    known = labels < classes.SKY
    return logits.permute(0, 2, 3, 1)[known], labels[known].long()


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus each class's soft IoU, which keeps people from being ignored."""
    predicted = logits.softmax(dim=1)
    truth = F.one_hot(labels, logits.shape[1])
    overlap = (predicted * truth).sum(dim=0)
    iou = (overlap + 10) / ((predicted + truth).sum(dim=0) - overlap + 10)
    entropy = F.cross_entropy(logits, labels, reduction="sum") / max(1, len(labels))
    return entropy + OVERLAP_WEIGHT * (1 - iou).mean()


def train_classes(run: Run, views: Sequence[View], steps: int) -> ClassHead:
    """Trains on most labelled drives, and calibrates the confidence on the others."""

    def can_calibrate(view: View) -> bool:
        return view.has_classes and view.recipe.natural and not is_unknown(view.drive)

    labelled = [view for view in views if view.has_classes and not view.recipe.turned]
    seen = labelled
    held_out = list[View]()
    if len({view.drive for view in labelled if can_calibrate(view)}) >= TEMPERATURE_FOLDS:
        seen, held_out = split(labelled, TEMPERATURE_FOLDS, can_calibrate)[-1]
    pasted = [view for view in views if view.recipe.things and not view.has_classes]
    run.rng("classes")
    head = ClassHead()

    def loss(chosen: list[View], _: Generator) -> Tensor:
        return class_loss(*_logits_and_labels(run, head, chosen))

    optimise(run, "classes", head, seen + pasted[::PASTED_STEP], loss, steps)
    if held_out:
        head.temperature.fill_(_best_temperature(run, head, held_out))
    return head


@torch.no_grad()
def _best_temperature(run: Run, head: ClassHead, views: Sequence[View]) -> float:
    """Returns the temperature at which the mean confidence is the share of right answers."""
    found = [_logits_and_labels(run, head, [view]) for view in views]
    logits, labels = (torch.cat(parts)[::7].cpu() for parts in zip(*found, strict=True))
    accuracy = (logits.argmax(dim=1) == labels).float().mean()
    gaps = [((logits / t).softmax(dim=1).amax(dim=1).mean() - accuracy).abs() for t in TEMPERATURES]
    return float(TEMPERATURES[torch.stack(gaps).argmin()])


def train_orientation(run: Run, stage: str, views: Sequence[View], steps: int) -> OrientationHead:
    """Trains the horizon's row on the views with depth, and which way is up on all."""
    run.rng(stage)
    head = OrientationHead()

    def loss(chosen: list[View], _: Generator) -> Tensor:
        row, log_scale, rotated = head(load_batch(chosen, ["tokens"], run.device)["tokens"])
        truth = rotated.new_tensor([view.recipe.turned for view in chosen])
        total = F.binary_cross_entropy_with_logits(rotated, truth)
        if known := [number for number, view in enumerate(chosen) if view.has_depth]:
            camera = load_batch([chosen[n] for n in known], ["camera"], run.device)["camera"]
            total += laplace_loss(log_scale[known], camera[:, 1] - row[known]).mean()
        return total

    rotated_views = [view for view in views if view.recipe.turned]
    optimise(run, stage, head, [*views, *rotated_views], loss, steps)
    return head
