"""The whole network, as the graph that `runtime.graph` describes."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from uq_perception.nets import encoder, slurp
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.depth import DepthDecoder
from uq_perception.nets.dido import Dido, vacuity
from uq_perception.nets.masks import MaskHead
from uq_perception.runtime.model_folder import WEIGHTS, ModelFolder


def sky_head() -> MaskHead:
    return MaskHead(stride_px=1)


class ErrorHeads(nn.Module):
    """The thesis's two auxiliary heads, which share SLURP's features."""

    def __init__(self) -> None:
        super().__init__()
        self.slurp = slurp.Slurp()
        self.dido = Dido(encoder.WIDTH, slurp.WIDTH)

    def forward(self, tokens: Tensor, log_depth: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        """The log Laplace scale and the Dirichlet concentrations, for canonical `log_depth`."""
        log_scale, context = self.slurp(tokens, log_depth, camera)
        return log_scale, self.dido(encoder.deepest(tokens), context)


class Heads(nn.Module):
    """Everything that we train, and so everything in weights.safetensors."""

    def __init__(self) -> None:
        super().__init__()
        self.depth = DepthDecoder()
        self.errors = ErrorHeads()
        self.sky = sky_head()
        self.anomaly = Anomaly()

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        canonical = self.depth(tokens, colour, camera)
        log_scale, alpha = self.errors(tokens, canonical, camera)
        log_depth = canonical + camera[:, 2].view(-1, 1, 1, 1)
        sky_logit = self.sky(tokens, colour)
        return log_depth, log_scale, vacuity(alpha), sky_logit, *self.anomaly(tokens, colour)


class Network(nn.Module):
    def __init__(self, backbone: encoder.Encoder, heads: Heads) -> None:
        super().__init__()
        self.encoder, self.heads = backbone, heads

    def forward(self, image: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        colour = encoder.normalise(image)
        return self.heads(self.encoder(colour), colour, camera)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def load_heads(model: ModelFolder) -> Heads:
    heads = Heads()
    heads.load_state_dict(load_file(model.file(WEIGHTS)))
    return heads.eval()


def load_network(model: ModelFolder) -> Network:
    backbone = encoder.Encoder(model.manifest.encoder, model.manifest.encoder_revision)
    return Network(backbone, load_heads(model)).requires_grad_(False).eval()
