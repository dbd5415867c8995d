"""The frozen image encoder that the depth net and every head share."""

import torch
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.model.graph import PATCH_PX

ENCODER = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
LAYERS = (3, 6, 9, 12)
WIDTH = 384
PLACES = 37  # a side, in its table of positions
CHANNELS = len(LAYERS) * WIDTH
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def normalise(image: Tensor) -> Tensor:
    """Turns uint8 B x H x W x 3 into float B x 3 x H x W, with ImageNet's statistics."""
    planes = image.float().permute(0, 3, 1, 2).split(1, dim=1)
    # Plain numbers: making a tensor from them is a host copy, which a CUDA graph cannot hold.
    return torch.cat([(p - m) / d for p, m, d in zip(planes, MEAN, DEVIATION, strict=True)], dim=1)


def deepest(tokens: Tensor) -> Tensor:
    """Returns the last layer's part of ... x CHANNELS tokens, as unit vectors."""
    return nn.functional.normalize(tokens[..., -WIDTH:], dim=-1)


class Encoder(nn.Module):
    """DINOv2, giving the patch tokens of four layers."""

    def __init__(self, name: str = ENCODER, revision: str = REVISION) -> None:
        # Importing transformers takes seconds, which work on cached tokens need not pay.
        from transformers import Dinov2Model
        from transformers.utils.logging import disable_progress_bar

        super().__init__()
        disable_progress_bar()
        try:
            self.vit = Dinov2Model.from_pretrained(name, revision=revision, use_safetensors=True)
        except OSError as error:
            raise PerceptionError(
                f"cannot fetch the encoder {name}: connect to the Hugging Face hub once, "
                "or use a model folder written by `uq-perception export`"
            ) from error
        self.requires_grad_(False).eval()

    def forward(self, colour: Tensor) -> Tensor:
        """Normalised B x 3 x H x W to B x H/14 x W/14 x CHANNELS, the deepest layer last."""
        rows, columns = colour.shape[2] // PATCH_PX, colour.shape[3] // PATCH_PX
        hidden, taps = self._embed(colour, rows, columns), []
        for number, layer in enumerate(self.vit.encoder.layer, start=1):
            hidden = layer(hidden)
            taps += [self.vit.layernorm(hidden[:, 1:]) for tap in LAYERS if tap == number]
        return torch.cat(taps, dim=2).reshape(-1, rows, columns, CHANNELS)

    def _embed(self, colour: Tensor, rows: int, columns: int) -> Tensor:
        """Embeds patches as the library does, with its bicubic resize done as two products.

        The result is the same, but ONNX Runtime spends a tenth of a frame on that resize.
        """
        embeddings = self.vit.embeddings
        positions = embeddings.position_embeddings[0]
        unit = torch.eye(PLACES, device=colour.device)[None, None]
        down, across = (
            nn.functional.interpolate(unit, (count, PLACES), mode="bicubic")[0, 0]
            for count in (rows, columns)
        )
        places = across @ (down @ positions[1:].view(PLACES, -1)).view(-1, PLACES, WIDTH)
        patches = embeddings.patch_embeddings(colour) + places.view(1, -1, WIDTH)
        whole = (embeddings.cls_token + positions[0]).expand(patches.shape[0], -1, -1)
        return torch.cat([whole, patches], dim=1)
