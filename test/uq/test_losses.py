import pytest
import torch

from uq_perception.uq.dido import Dido, dirichlet_loss, equal_count_bins, vacuity
from uq_perception.uq.slurp import laplace_loss

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_laplace_loss_is_the_negative_log_density():
    error, log_scale = torch.randn(2, 50)
    expected = -torch.distributions.Laplace(0, log_scale.exp()).log_prob(error)
    torch.testing.assert_close(laplace_loss(log_scale, error), expected)


def test_dirichlet_loss_by_hand():
    # digamma(4) - digamma(1) = 1 + 1/2 + 1/3
    loss = dirichlet_loss(torch.tensor([1.0, 3.0]), torch.tensor(0), kl_weight=0)
    assert loss.item() == pytest.approx(11 / 6)


def test_the_kl_term_is_torchs():
    alpha = 1 + 9 * torch.rand(20, 8, dtype=torch.float64)
    target = torch.randint(8, (20,))
    posterior, prior = map(torch.distributions.Dirichlet, (alpha, torch.ones_like(alpha)))
    term = dirichlet_loss(alpha, target, 1) - dirichlet_loss(alpha, target, 0)
    torch.testing.assert_close(term, torch.distributions.kl_divergence(posterior, prior))


def test_bins_hold_equal_counts_in_order_of_error():
    errors = torch.rand(3, 64) ** 4
    for row, bins in zip(errors, equal_count_bins(errors, 8), strict=True):
        assert bins[row.argsort()].tolist() == [number // 8 for number in range(64)]


def test_vacuity_is_k_over_s():
    assert vacuity(torch.tensor([[1.0, 1.0], [1.0, 7.0]])).tolist() == [[1.0], [0.25]]


def test_evidence_vanishes_away_from_the_prototypes():
    dido = Dido(width=4, context_width=2, prototypes=2)
    dido.prototypes = torch.eye(4)[:2]
    known, _, strange, _ = vacuity(dido(torch.eye(4)[None, None], torch.randn(1, 2, 1, 4))).ravel()
    assert known < 0.1
    assert strange > 0.95
