"""Muon (Jordan et al. 2024) for weight matrices, and AdamW for the other parameters."""

import math

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
MIN_SIDE = 16  # of a matrix; narrower ones read inputs or write outputs of unequal importance
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
ADAM_RMS = 0.2  # the usual size of AdamW's steps, so that one rate serves both


class Optimiser:
    """Steps all of a module's parameters.

    Muon moves a matrix equally far in every direction of its momentum. A few directions of the
    tokens dominate AdamW's steps, which makes that several times slower here. `torch.optim.Muon`
    takes no convolutions, and needs BF16.
    """

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        self._decay = weight_decay
        trained = [p for p in module.parameters() if p.requires_grad]
        self._momenta = [(p, torch.zeros_like(p)) for p in trained if _is_matrix(p)]
        others = [p for p in trained if not _is_matrix(p)]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for weight, momentum in self._momenta:
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                direction = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                length = rate * ADAM_RMS * math.sqrt(max(direction.shape))
                weight.mul_(1 - rate * self._decay).sub_(length * direction.reshape(weight.shape))

    def state(self) -> dict[str, dict[str, Tensor]]:
        """Returns what `restore` needs, as groups of named tensors."""
        adam = {str(index): values for index, values in self._adam.state_dict()["state"].items()}
        return adam | {"muon": {str(n): momentum for n, (_, momentum) in enumerate(self._momenta)}}

    def restore(self, groups: dict[str, dict[str, Tensor]]) -> None:
        for number, (_, momentum) in enumerate(self._momenta):
            momentum.copy_(groups["muon"][str(number)])
        state = {int(index): values for index, values in groups.items() if index.isdigit()}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})


def cosine_schedule(rate: float, step: int, steps: int) -> float:
    """Returns one step's rate, which rises for the first 4 % and then falls to zero."""
    return rate * min(1, (step + 1) / (0.04 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.flatten(1).shape) >= MIN_SIDE


def orthogonalised(matrix: Tensor) -> Tensor:
    """Returns the matrix with its singular values all brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
