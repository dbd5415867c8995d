"""Each distribution of the error, against SciPy or a hand calculation."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats

from uq_perception.nets.methods.confidnet import Confidence
from uq_perception.uq.slurp import (
    Gaussian,
    GeneralizedGaussian,
    Laplace,
    NormalInverseGamma,
    SquashedError,
    log_gamma,
)

RAW = torch.randn(40, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
ERROR = torch.linspace(-0.4, 0.5, 40, dtype=torch.float64)


@pytest.mark.parametrize(
    ("likelihood", "theirs"), [(Laplace(), stats.laplace), (Gaussian(), stats.norm)]
)
def test_one_parameter_families(likelihood, theirs):
    expected = -theirs.logpdf(ERROR, scale=0.08 * RAW[:, 0].exp())
    np.testing.assert_allclose(likelihood.loss(RAW, ERROR), expected)


def test_the_generalised_gaussian_and_its_mean_absolute_error():
    likelihood = GeneralizedGaussian()
    log_alpha, beta = likelihood.parameters(RAW)
    expected = -stats.gennorm.logpdf(ERROR, beta, scale=log_alpha.exp())
    np.testing.assert_allclose(likelihood.loss(RAW, ERROR), expected)
    mean_absolute = stats.halfgennorm.mean(beta, scale=log_alpha.exp())
    np.testing.assert_allclose(likelihood.log_scale(RAW).exp(), mean_absolute, rtol=1e-4)


def test_log_gamma_is_scipys():
    x = torch.linspace(0.1, 9, 50, dtype=torch.float64)
    np.testing.assert_allclose(log_gamma(x), special.gammaln(x.numpy()), atol=1e-5)


def test_the_evidential_loss_is_a_students_t_and_a_charge():
    likelihood = NormalInverseGamma()
    nu, alpha, beta = (part.numpy() for part in likelihood.parameters(RAW))
    width = np.sqrt(beta * (1 + nu) / (nu * alpha))
    charge = 0.01 * np.abs(ERROR.numpy()) * (2 * nu + alpha)
    expected = charge - stats.t.logpdf(ERROR, 2 * alpha, scale=width)
    np.testing.assert_allclose(likelihood.loss(RAW, ERROR), expected)
    np.testing.assert_allclose(likelihood.log_scale(RAW).exp(), width)
    of_the_mean = stats.invgamma.mean(alpha, scale=beta) / nu
    np.testing.assert_allclose((2 * likelihood.log_epistemic(RAW)).exp(), of_the_mean)


def test_the_released_loss_by_hand():
    likelihood = SquashedError(gain=1 / 80)
    raw = torch.tensor([math.log(3 * 80 / 0.08)])  # says 3/4
    loss = likelihood.loss(raw, torch.tensor(-80 * math.atanh(0.5)))
    assert loss.item() == pytest.approx(-(math.log(0.75) + math.log(0.25)) / 2)
    assert likelihood.log_scale(raw).exp().item() == pytest.approx(80 * math.atanh(0.75))


def test_confidnet_by_hand():
    raw = torch.zeros(1)  # says 1/2
    assert Confidence().loss(raw, torch.tensor(0.2 * math.log(4))).item() == pytest.approx(1 / 16)
    assert Confidence().log_scale(raw).exp().item() == pytest.approx(0.2 * math.log(2), rel=1e-4)
