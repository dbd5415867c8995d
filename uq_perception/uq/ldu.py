"""LDU (Franchi, Yu et al., ECCV 2022): every output is read from similarities to prototypes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.uq.interface import Axis, Cells, Head, PredictiveDistribution, zero_linear

PROTOTYPES = 5
EXTRA_WEIGHT = 0.1
ERROR_WEIGHT = 5.0
TASK_WEIGHT = 10.0  # as SILog has
UNCERTAINTY_WEIGHT = 5.0  # at EXTRA_WEIGHT, the depth's loss takes all five similarities for itself
FIRST_LENGTH = 0.3  # of a prototype; a longer one turns too slowly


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
    """Latent discriminant deterministic uncertainty, as the head of a regression net."""

    def __init__(self, width: int, axis: Axis) -> None:
        super().__init__(width, axis)
        self.layer = PrototypeLayer(width + 1, PROTOTYPES)
        self.value = zero_linear(PROTOTYPES, 1)
        self._start_from_the_guess()
        self.train()

    def train(self, mode: bool = True) -> "Ldu":
        """Keeps the batch norm fixed, which would take each batch's own level out of the value.

        A batch holds views of one shape, and so of like cameras. The net then never learns how
        far things are for one camera against another.
        """
        super().train(mode)
        self.layer.norm.eval()
        return self

    @torch.no_grad()
    def _start_from_the_guess(self) -> None:
        """Points the first prototype along the backbone's own guess, and reads the value from it.

        From a random start that guess is one number in a cosine of dozens, and with it goes all
        that the backbone knows of the camera. The second prototype starts the uncertainty.
        """
        prototypes = self.layer.prototypes
        prototypes.copy_(FIRST_LENGTH * F.normalize(prototypes, dim=1))
        prototypes[0] = 0
        prototypes[:, -1] = 0
        prototypes[0, -1] = -FIRST_LENGTH
        self.layer.norm.get_buffer("running_mean").fill_(1)
        self.layer.norm.get_buffer("running_var").fill_(0.3**2)
        self.value.weight[0, 0] = 0.6  # about the spread and the mean of a street's log depth
        self.value.bias.fill_(0.3)
        self.layer.doubt.weight.copy_(0.3 * torch.eye(PROTOTYPES)[1])
        self.layer.doubt.bias.fill_(-0.2)

    def _read(self, cells: Cells) -> tuple[Tensor, Tensor, Tensor]:
        middle = (self.axis.low + self.axis.high) / 2
        latent = torch.cat([cells.features, cells.centre[..., None] - middle], dim=2)
        embedding, similarity, logit = self.layer(latent.flatten(0, 1))
        value = middle + self.value(embedding)[:, 0]
        return value.reshape(cells.centre.shape), similarity, logit

    def forward(self, cells: Cells) -> PredictiveDistribution:
        value, _, logit = self._read(cells)
        logit = logit.reshape(value.shape)
        # The weighted loss makes the odds ERROR_WEIGHT times those of the error.
        log_scale = -torch.log(1 + ERROR_WEIGHT * torch.exp(-logit.clamp(min=-30)))
        return PredictiveDistribution(value, log_scale, logit)

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        value, similarity, logit = self._read(cells)
        error = (target - value).abs().flatten()  # SILog would forgive a batch its level too
        # A cosine sees only directions, so lengths would grow for ever and tell nothing apart.
        spread = spread_loss(similarity, F.normalize(self.layer.prototypes, dim=1))
        uncertainty = uncertainty_loss(logit, error.clamp(max=1))
        return TASK_WEIGHT * error.mean() + UNCERTAINTY_WEIGHT * uncertainty + EXTRA_WEIGHT * spread
