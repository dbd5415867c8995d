"""LDU (Franchi, Yu et al., ECCV 2022): the outputs are read from similarities to prototypes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.uq.interface import Axis, Cells, Head, PredictiveDistribution, zero_linear

PROTOTYPES = 5
EXTRA_WEIGHT = 0.1
ERROR_WEIGHT = 5.0
TASK_WEIGHT = 10.0  # as SILog has
UNCERTAINTY_WEIGHT = 2.5  # at EXTRA_WEIGHT it hardly shapes the features
FIRST_LENGTH = 0.3  # of a prototype; a longer one turns too slowly
EMBEDDING_SIGMA = 0.3


class PrototypeLayer(nn.Module):
    """The distinction-maximisation layer, and the uncertainty that is read from it."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.randn(count, width))
        self.norm = nn.BatchNorm1d(count)
        self.doubt = nn.Linear(count, 1)  # the uncertainty head, as stored weights name it

    def forward(self, latent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps N x width features to an N x count embedding, similarities, and N logits."""
        similarity = F.normalize(latent, dim=1) @ F.normalize(self.prototypes, dim=1).T
        embedding = self.norm(torch.exp(-similarity))
        return embedding, similarity, self.doubt(embedding)[:, 0]

    def extra_loss(self, similarity: Tensor, logit: Tensor, task_loss: Tensor) -> Tensor:
        """Returns LDU's three losses, summed: uncertainty, entropy and prototype dissimilarity."""
        return uncertainty_loss(logit, task_loss) + spread_loss(similarity, self.prototypes)


def uncertainty_loss(logit: Tensor, task_loss: Tensor) -> Tensor:
    weight = logit.new_tensor(ERROR_WEIGHT)
    return F.binary_cross_entropy_with_logits(logit, task_loss.detach(), pos_weight=weight)


def spread_loss(similarity: Tensor, prototypes: Tensor) -> Tensor:
    """Is low where features lie near all prototypes alike, and those lie far apart."""
    negative_entropy = (similarity.softmax(dim=1) * similarity.log_softmax(dim=1)).sum(dim=1)
    return negative_entropy.mean() - torch.pdist(prototypes).mean()


class Ldu(Head):
    """Latent discriminant deterministic uncertainty, as the head of a regression net.

    An `anchored` value is an offset on the backbone's own guess. That is ours: in a cosine the
    guess is one number of dozens, and with it goes all that the backbone knows of the camera.
    """

    def __init__(self, width: int, axis: Axis, *, anchored: bool = True) -> None:
        super().__init__(width, axis)
        self.anchored = anchored
        self.layer = layer = PrototypeLayer(width + 1, PROTOTYPES)
        self.value = zero_linear(PROTOTYPES, 1)
        with torch.no_grad():
            layer.prototypes.copy_(FIRST_LENGTH * F.normalize(layer.prototypes, dim=1))
            layer.norm.get_buffer("running_mean").fill_(1)
            layer.norm.get_buffer("running_var").fill_(EMBEDDING_SIGMA**2)
        self.train()

    def train(self, mode: bool = True) -> "Ldu":
        """Keeps the batch norm fixed, which would take each batch's own level out of the outputs.

        A batch holds views of one shape, and so of like cameras. The net would never learn how
        far things are, or how unsure, for one camera against another.
        """
        super().train(mode)
        self.layer.norm.eval()
        return self

    def _read(self, cells: Cells) -> tuple[Tensor, Tensor, Tensor]:
        middle = (self.axis.low + self.axis.high) / 2
        latent = torch.cat([cells.features, cells.centre[..., None] - middle], dim=2)
        embedding, similarity, logit = self.layer(latent.flatten(0, 1))
        offset = self.value(embedding).reshape(cells.centre.shape)
        return offset + (cells.centre if self.anchored else middle), similarity, logit

    def forward(self, cells: Cells) -> PredictiveDistribution:
        value, _, logit = self._read(cells)
        logit = logit.reshape(value.shape)
        # The weighted loss makes the odds ERROR_WEIGHT times those of the error.
        log_scale = -torch.log(1 + ERROR_WEIGHT * torch.exp(-logit.clamp(min=-30)))
        return PredictiveDistribution(value, log_scale, logit)

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        value, similarity, logit = self._read(cells)
        error = target - value
        # SILog forgives a whole batch its level. This forgives each view half, as the default does.
        shape_error = error - error.median(dim=1, keepdim=True).values
        task = (error.abs().mean() + shape_error.abs().mean()) / 2
        # A cosine sees only directions, so lengths would grow for ever and tell nothing apart.
        spread = spread_loss(similarity, F.normalize(self.layer.prototypes, dim=1))
        uncertainty = uncertainty_loss(logit, error.abs().clamp(max=1).flatten())
        return TASK_WEIGHT * task + UNCERTAINTY_WEIGHT * uncertainty + EXTRA_WEIGHT * spread
