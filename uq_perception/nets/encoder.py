"""The frozen image encoder that the depth net and every head share."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.transformer import NORM_EPSILON, Block, Weights, block_weights

ENCODER = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CHECKPOINT = "model.safetensors"
PATCH_WEIGHTS = "embeddings.patch_embeddings.projection"
LAYERS = (3, 6, 9, 12)
WIDTH = 384
POSITIONS = 37  # a side, in its table of positions
CHANNELS = len(LAYERS) * WIDTH
MEAN = (123.675, 116.28, 103.53)
DEVIATION = (58.395, 57.12, 57.375)


def normalise(image: Tensor) -> Tensor:
    """Turns uint8 B x H x W x 3 into float B x 3 x H x W, with ImageNet's statistics."""
    planes = image.float().permute(0, 3, 1, 2).split(1, dim=1)
    # Plain numbers: making a tensor from them is a host copy, which a CUDA graph cannot hold.
    return torch.cat([(p - m) / d for p, m, d in zip(planes, MEAN, DEVIATION, strict=True)], dim=1)


def deepest(tokens: Tensor) -> Tensor:
    """Returns the last layer's part of ... x CHANNELS tokens, as unit vectors."""
    return nn.functional.normalize(tokens[..., -WIDTH:], dim=-1)


def published_weights(name: str, revision: str) -> Weights:
    """Reads a DINOv2 checkpoint from a folder, or from the Hugging Face hub or its cache."""
    path = Path(name, CHECKPOINT)
    try:
        found = path if path.is_file() else hf_hub_download(name, CHECKPOINT, revision=revision)
    except (OSError, ValueError) as error:
        raise PerceptionError(
            f"cannot fetch the encoder {name}: connect to the Hugging Face hub once, "
            "or use a model folder written by `uq-perception export`"
        ) from error
    return load_file(found)


class Encoder(nn.Module):
    """DINOv2, giving the patch tokens of four layers."""

    def __init__(self, name: str = ENCODER, revision: str = REVISION) -> None:
        super().__init__()
        published = published_weights(name, revision)
        with torch.device("meta"):  # which saves drawing weights that are then replaced
            self.patches = nn.Conv2d(3, WIDTH, PATCH_PX, PATCH_PX)
            self.blocks = nn.ModuleList(Block(WIDTH) for _ in range(LAYERS[-1]))
            self.norm = nn.LayerNorm(WIDTH, NORM_EPSILON)
        for number, block in enumerate(self.blocks):
            block.load_state_dict(block_weights(published, f"encoder.layer.{number}."), assign=True)
        for part, prefix in ((self.patches, PATCH_WEIGHTS), (self.norm, "layernorm")):
            weights = {kind: published[f"{prefix}.{kind}"] for kind in ("weight", "bias")}
            part.load_state_dict(weights, assign=True)
        positions = published["embeddings.position_embeddings"][0]
        self.places = nn.Buffer(positions[1:].reshape(POSITIONS, -1))
        self.whole = nn.Buffer(published["embeddings.cls_token"] + positions[0])
        self.requires_grad_(False).eval()

    def forward(self, colour: Tensor) -> Tensor:
        """Normalised B x 3 x H x W to B x H/14 x W/14 x CHANNELS, the deepest layer last."""
        rows, columns = colour.shape[2] // PATCH_PX, colour.shape[3] // PATCH_PX
        taps = self.taps(self.embed(colour, rows, columns), rows, columns)
        return torch.cat(list(map(self.norm, taps)), dim=2).reshape(-1, rows, columns, CHANNELS)

    def taps(self, hidden: Tensor, rows: int, columns: int) -> list[Tensor]:
        """Returns the B x patches x WIDTH tokens after each of LAYERS."""
        taps = []
        for number, block in enumerate(self.blocks, start=1):
            hidden = block(hidden)
            taps += [hidden[:, 1:] for tap in LAYERS if tap == number]
        return taps

    def embed(self, colour: Tensor, rows: int, columns: int) -> Tensor:
        """Returns B x (1 + patches) x WIDTH tokens. The first stands for the whole frame.

        The positions' bicubic resize is done as two products. The result is the same, but ONNX
        Runtime spends a tenth of a frame on that resize.
        """
        unit = torch.eye(POSITIONS, device=colour.device)[None, None]
        down, across = (
            nn.functional.interpolate(unit, (count, POSITIONS), mode="bicubic")[0, 0]
            for count in (rows, columns)
        )
        places = across @ (down @ self.places).view(-1, POSITIONS, WIDTH)
        patches = self.patches(colour).flatten(2).transpose(1, 2) + places.view(1, -1, WIDTH)
        return torch.cat([self.whole.expand(patches.shape[0], -1, -1), patches], dim=1)
