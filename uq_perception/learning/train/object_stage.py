"""Training of the object head, on true boxes, model-labelled ones and pasted objects."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from uq_perception.core.classes import PERSON
from uq_perception.learning.train.augment.box_targets import IGNORED, Target
from uq_perception.learning.train.cache import Batch, View, load_batch
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.model.instances import KINDS, Channel
from uq_perception.nets.encoder import normalise
from uq_perception.nets.objects import CELL_PX, ObjectHead, cell_centres
from uq_perception.uq.slurp import laplace_loss

LOGS = ("log_metres_a_row", "log_foot", "log_length", "log_height", "log_width")
RATE = 3e-3
CONTINUED_RATE = 8e-4
WEIGHT_DECAY = 0.15
MIN_RADIUS_PX = 0.75 * CELL_PX  # so that the slimmest person has a cell
CUBOID_ODDS = 2.5  # of a view with true 3-D boxes
PERSON_WEIGHT = 1.5
RANGE_WEIGHT = 3.0
SIZE_WEIGHT = 0.5
YAW_WEIGHT = 0.15
OWN_SCALE_WEIGHT = 0.05


def assign(targets: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Gives each cell the nearest of the B x K targets whose inscribed ellipse holds it.

    Returns that target's number, or -1, and whether an ignored box holds the cell: both B x h x w.
    """
    kind, left, top, right, bottom = targets[..., :5, None, None].unbind(dim=2)
    across = (x - (left + right) / 2).abs() / ((right - left) / 2).clamp(min=MIN_RADIUS_PX)
    down = (y - (top + bottom) / 2).abs() / ((bottom - top) / 2).clamp(min=MIN_RADIUS_PX)
    holds = (across.square() + down.square() < 1) & (kind > 0)
    nearness, owner = torch.where(holds, bottom + 1, 0).max(dim=1)  # a nearer foot is lower
    ignored = ((across < 1) & (down < 1) & (kind == IGNORED)).any(dim=1)
    return torch.where(nearness > 0, owner, -1), ignored


def object_loss(votes: Tensor, targets: Tensor) -> Tensor:
    """Scores B x CHANNELS x h x w votes against each view's `objects`."""
    targets = targets[:, : max(1, int((targets[..., 0] != 0).sum(dim=1).max()))]
    x, y = cell_centres(votes)
    owner, ignored = assign(targets, x, y)
    view, row, column = (owner >= 0).nonzero(as_tuple=True)
    number = owner[view, row, column]
    true = dict(zip(Target._fields, targets[view, number].T, strict=True))
    is_person = true["kind"] == PERSON
    said = votes[view, :, row, column].T

    # A large object has many cells, and a far person one.
    _, which, counts = (view * targets.shape[1] + number).unique(False, True, True)
    weights = counts[which] ** -0.7 * torch.where(is_person, PERSON_WEIGHT, 1.0)
    box_misfit, overlap = _box_misfit(said, true, x[0, column], y[row, 0])
    misfit = box_misfit + _space_misfit(said, true)

    quality = torch.zeros_like(votes[:, : len(KINDS)])
    quality[view, is_person.long(), row, column] = overlap
    cell_weights = (~ignored).float()
    cell_weights[view, row, column] = 0.5 + 4 * weights
    logits = votes[:, : len(KINDS)]
    # The quality focal loss of Li et al. 2020.
    focal = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal = focal * (logits.sigmoid() - quality).square() * cell_weights[:, None]
    return (0.35 * focal.sum() + (weights * misfit).sum()) / (weights.sum() + 10)


def _box_misfit(said: Tensor, true: Batch, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each vote's error in shares of the true box, and its overlap with that."""
    starts = torch.stack([true["left"], true["top"]])
    ends = torch.stack([true["right"], true["bottom"]])
    true_sides = (ends - starts).clamp(min=2)
    log_sides = said[[Channel.LOG_WIDTH_PX, Channel.LOG_HEIGHT_PX]]
    sides = log_sides.detach().clamp(0, 9).exp()
    centres = torch.stack([x, y]) + said[[Channel.RIGHTWARD, Channel.DOWNWARD]] * sides
    off_centre = ((centres - (starts + ends) / 2) / true_sides).abs()
    misfit = (1.5 * off_centre + (log_sides - true_sides.log()).abs()).sum(dim=0)
    shared = torch.minimum(centres + sides / 2, ends) - torch.maximum(centres - sides / 2, starts)
    area = shared.detach().clamp(min=0).prod(dim=0)
    return misfit, area / (sides.prod(dim=0) + true_sides.prod(dim=0) - area)


def _space_misfit(said: Tensor, true: Batch) -> Tensor:
    """Returns each vote's error in range, size and yaw, as far as its target has them."""
    alpha = true["alpha_rad"]
    turns = alpha.cos(), alpha.sin(), (2 * alpha).cos(), (2 * alpha).sin()
    wanted = torch.stack([*(true[name] for name in LOGS), *turns])
    channels = [Channel.LOG_METRES_A_ROW, *range(Channel.LOG_FOOT, len(said))]
    known = wanted.isfinite()
    errors = (said[channels] - wanted.nan_to_num()).abs() * known
    weights = said.new_tensor([RANGE_WEIGHT, *[SIZE_WEIGHT] * 4, *[YAW_WEIGHT] * 4])
    doubt = laplace_loss(said[Channel.LOG_SCALE], errors[0].detach()) * known[0]
    return weights @ errors + OWN_SCALE_WEIGHT * doubt


def train_objects(
    run: Run, stage: str, views: Sequence[View], steps: int, start: ObjectHead | None = None
) -> ObjectHead:
    """Trains a new head, or `start`, on the views whose vehicles and people are all labelled."""
    run.rng(stage)
    head = start or ObjectHead()

    def loss(chosen: list[View], _: Generator) -> Tensor:
        batch = load_batch(chosen, ("tokens", "image", "objects"), run.device)
        return object_loss(head(batch["tokens"], normalise(batch["image"])), batch["objects"])

    views = [view for view in views if view.has_boxes and not view.recipe.soil]
    optimise(
        run,
        stage,
        head,
        views,
        loss,
        steps,
        rate=CONTINUED_RATE if start else RATE,
        fresh=start is None,
        weight_decay=WEIGHT_DECAY,
        odds=lambda view: CUBOID_ODDS if view.has_cuboids else 1,
    )
    return head
