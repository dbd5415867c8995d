import pytest
import torch

from uq_perception.learning.train.optimiser import Optimiser, orthogonalised


@pytest.mark.parametrize("shape", [(16, 16), (16, 90), (70, 20)])
def test_singular_values_are_evened_out_and_their_directions_kept(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(3, 1.5, min(shape)) @ right
    core = left.T @ orthogonalised(matrix) @ right.T
    assert 0.6 < core.diag().min() <= core.diag().max() < 1.25
    assert (core - core.diag().diag()).abs().max() < 1e-3


def test_a_convolution_moves_as_torchs_own_muon_moves_its_matrix():
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(4, 16, 3)
    matrix = torch.nn.Parameter(conv.weight.detach().flatten(1).clone())
    start = matrix.detach().clone()
    ours = Optimiser(conv, weight_decay=0.5)
    theirs = torch.optim.Muon([matrix], 0.01, 0.5, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        matrix.grad = torch.randn_like(matrix)
        conv.weight.grad = matrix.grad.view_as(conv.weight).clone()
        ours.step(0.01)
        theirs.step()
    assert (conv.weight.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()
