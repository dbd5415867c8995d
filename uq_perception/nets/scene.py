"""The heads that say what a frame shows: its classes, its horizon, and dirt on the lens."""

import torch
from torch import Tensor, nn

from uq_perception.core import classes
from uq_perception.model.graph import HORIZON_UNIT_PX, PATCH_PX
from uq_perception.nets import layers
from uq_perception.nets.masks import MaskHead

CLASS_STRIDE_PX = 2
LOG_TYPICAL_ERROR_PX = 2.0
PRIOR_SIGMA_PX = 22.0  # of the horizon about the row that the camera gives: 3 degrees


class ClassHead(nn.Module):
    """Semantic segmentation of every class but sky, which has its own, finer head."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.project = layers.TokenProjection(width, 0.2)
        self.context = nn.Sequential(layers.ContextBlock(width, 1), layers.ContextBlock(width, 2))
        self.split = nn.Sequential(nn.Conv2d(2 * width, 4 * 16, 1), nn.PixelShuffle(2))
        self.stem = layers.ColourStem()
        self.fine = layers.conv(16 + layers.ColourStem.WIDTH, 16)
        self.classify = nn.Conv2d(16, classes.SKY, 1)
        self.temperature = nn.Buffer(torch.ones(1))

    def forward(self, tokens: Tensor, colour: Tensor) -> Tensor:
        """Returns B x 5 x 4h x 4w logits."""
        local = self.project(tokens)
        edges = self.stem(colour)
        detail = layers.resize_like(
            self.split(torch.cat([local, self.context(local)], dim=1)), edges
        )
        hidden = detail + self.fine(torch.cat([detail, edges], dim=1))
        return self.classify(hidden) / self.temperature


class OrientationHead(nn.Module):
    """Every patch votes on the horizon's row, and on whether the frame is the right way up."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.body = nn.Sequential(
            layers.TokenProjection(width, 0.2),
            layers.ContextBlock(width, 1),
            layers.AttentionBlock(width, column_step=3),
            layers.ContextBlock(width, 2),
            nn.Conv2d(width, 4, 1),
        )

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns, each of length B: the row, its log Laplace scale, and a logit for "rotated"."""
        offset, weight, raw_scale, rotated = self.body(tokens).unbind(dim=1)
        patches = torch.arange(offset.shape[1], device=tokens.device).float().view(1, -1, 1)
        votes_px = ((patches + 0.5) * PATCH_PX - 0.5 + HORIZON_UNIT_PX * offset).flatten(1)
        row = (weight.flatten(1).softmax(dim=1) * votes_px).sum(dim=1)
        return row, LOG_TYPICAL_ERROR_PX + raw_scale.mean(dim=(1, 2)), rotated.mean(dim=(1, 2))

    def level(self, tokens: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        """Returns a B x 3 camera whose horizon is known, and the graph's `orientation`.

        `camera` is the graph's B x 4 input. The less sure the head is, the nearer its horizon
        stays to that camera's.
        """
        row, log_scale, rotated = self(tokens)
        cx, given, log_factor, unknown = camera.unbind(dim=1)
        correction = (row - given) / (1 + 2 * (log_scale.exp() / PRIOR_SIGMA_PX).square())
        levelled = torch.stack([cx, given + unknown * correction, log_factor], dim=1)
        return levelled, torch.stack([correction / HORIZON_UNIT_PX, rotated.sigmoid()], dim=1)


def soil_head() -> MaskHead:
    return MaskHead(PATCH_PX // 2, width=24)


class SceneHeads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.classes = ClassHead()
        self.orientation = OrientationHead()
        self.soil = soil_head()

    def forward(self, tokens: Tensor, colour: Tensor, sky_logit: Tensor) -> tuple[Tensor, ...]:
        """Returns the graph's `class_id`, `class_probability` and `soil_logit`."""
        size = colour.shape[2] // CLASS_STRIDE_PX, colour.shape[3] // CLASS_STRIDE_PX
        shares = layers.resize(self.classes(tokens, colour).softmax(dim=1), *size)
        best, number = shares.max(dim=1, keepdim=True)
        sky = layers.resize(sky_logit, *size).sigmoid()
        return number.float(), torch.maximum(sky, (1 - sky) * best), self.soil(tokens, colour)
