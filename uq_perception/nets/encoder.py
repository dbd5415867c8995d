"""The frozen image encoder that the depth net and every head share."""

import torch
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.runtime.graph import PATCH_PX

ENCODER = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
LAYERS = (3, 6, 9, 12)
WIDTH = 384
CHANNELS = len(LAYERS) * WIDTH


def normalise(image: Tensor) -> Tensor:
    """uint8 B x H x W x 3 to float B x 3 x H x W, with ImageNet's statistics."""
    colour = image.float().permute(0, 3, 1, 2)
    mean = colour.new_tensor([123.675, 116.28, 103.53]).view(1, 3, 1, 1)
    deviation = colour.new_tensor([58.395, 57.12, 57.375]).view(1, 3, 1, 1)
    return (colour - mean) / deviation


def deepest(tokens: Tensor) -> Tensor:
    """The last layer's part of ... x CHANNELS tokens, as unit vectors."""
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
        hidden = self.vit.embeddings(colour)
        taps = []
        for number, layer in enumerate(self.vit.encoder.layer, start=1):
            hidden = layer(hidden)
            if number in LAYERS:
                taps.append(self.vit.layernorm(hidden[:, 1:]))
        rows, columns = colour.shape[2] // PATCH_PX, colour.shape[3] // PATCH_PX
        return torch.cat(taps, dim=2).reshape(-1, rows, columns, CHANNELS)
