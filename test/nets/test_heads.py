"""The nets that give their own uncertainty, against SciPy or a hand calculation."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import distributions

from uq_perception.nets.error_heads import UnitScale
from uq_perception.nets.methods.bayesian import mixture, posterior_root
from uq_perception.nets.methods.registry import CAR
from uq_perception.uq import car_variants, ldu
from uq_perception.uq.interface import Axis, Cells
from uq_perception.uq.single_pu import Evidential, SinglePu

CELL = Cells(torch.zeros(1, 1, 2), torch.full((1, 1), 1.5), torch.zeros(1, 2))
P = np.array([0.1, 0.2, 0.3, 0.4])
CENTRES = np.array([0.5, 1.5, 2.5, 3.5])


def four_bins(name, logits=None, logarithmic=False, **options):
    """The variant on the axis 0 to 4, saying P or else these logits."""
    head = type("Four", (CAR[name],), {"BINS": 4})(2, Axis(0, 4, logarithmic), **options)
    head.logits = lambda _: torch.tensor(np.log(P) if logits is None else logits).float()[
        None, None
    ]
    return head


def loss(head, target):
    return head.loss(CELL, torch.tensor([[target]])).item()


def test_each_car_loss_for_a_target_in_the_second_bin():
    assert loss(four_bins("li"), 1.2) == pytest.approx(-math.log(0.2))
    assert loss(four_bins("cao"), 1.2) == pytest.approx(-np.exp([-0.5, 0, -0.5, -2]) @ np.log(P))
    soft = special.softmax(-np.abs(CENTRES - 1.2))
    assert loss(four_bins("sorn"), 1.2) == pytest.approx(stats.entropy(soft, P), rel=1e-5)
    bump = np.exp(-((CENTRES - 1.2) ** 2) / 4.5)
    said = P / (1 + P)
    expected = -(bump @ np.log(said) + (1 - bump) @ np.log(1 - said))
    assert loss(four_bins("yang"), 1.2) == pytest.approx(expected)
    assert loss(four_bins("ds-side"), 1.2) == pytest.approx((2.5 - 1.2) - 0.5)
    beyond = special.logit([0.9, 0.7, 0.4])
    assert loss(four_bins("dorn", beyond), 1.2) == pytest.approx(-math.log(0.9 * 0.3 * 0.6))
    chamfer = 0.3**2 + np.mean((CENTRES - 1.2) ** 2)
    expected = 10 * math.sqrt(0.15) * 1.3 + 0.1 * chamfer
    assert loss(four_bins("adabins"), 1.2) == pytest.approx(expected, rel=1e-5)


def test_a_target_off_the_axis_takes_the_end_bin():
    assert [loss(four_bins("li"), at) for at in (-9.0, 4.0)] == pytest.approx(-np.log([0.1, 0.4]))


def test_each_decoding():
    assert four_bins("li")(CELL).value.item() == pytest.approx(2.5)
    assert four_bins("sorn")(CELL).value.item() == 3.5
    dorn = four_bins("dorn")
    value, mass = dorn.decode(torch.tensor([0.9, 0.7, 0.4]).logit(), dorn.even_centres)
    assert (value.item(), mass.tolist()) == (2.5, pytest.approx(P))


def test_the_three_scores():
    def scale(**options):
        return four_bins("li", **options)(CELL).log_scale.exp().item()

    assert scale() ** 2 == pytest.approx(1 + 1 / 12)  # P's variance, and a bin's own
    in_units = P @ (np.exp(CENTRES) - np.exp(2.5)) ** 2
    assert scale(logarithmic=True) ** 2 == pytest.approx(in_units / np.exp(5) + 1 / 12, rel=1e-5)
    assert stats.laplace.pdf(0, scale=scale(score="1-mcp")) == pytest.approx(0.4)
    assert stats.laplace.entropy(scale=scale(score="entropy")) == pytest.approx(stats.entropy(P))


def test_adaptive_bins_tile_the_axis():
    head = four_bins("adabins")
    head.widths[2].bias.data = torch.tensor([-5, -0.9, -0.8, -0.7])  # widths in the ratio of P
    assert head.centres(CELL).ravel().tolist() == pytest.approx([0.2, 0.8, 1.8, 3.2])


@pytest.mark.parametrize("name", CAR)
def test_an_untrained_car_head_says_what_its_backbone_does(name):
    head = CAR[name](2, Axis(-20, 20))
    assert head(CELL).value.item() == pytest.approx(1.5, abs=head.step)


def test_regression_heads_score_their_own_error():
    assert loss(SinglePu(2, Axis(0, 4)), 1.6) == pytest.approx(
        -stats.norm.logpdf(0.1, 0, 0.08), 1e-4
    )
    head = Evidential(2, Axis(0, 4))
    assert loss(head, 1.6) == pytest.approx(
        head.likelihood.loss(torch.zeros(3), torch.tensor(0.1)).item(), 1e-4
    )


def test_ldus_losses_by_hand():
    assert car_variants.silog_loss(torch.tensor([0.1, 0.3])).item() == pytest.approx(
        10 * 0.016**0.5
    )
    layer = ldu.PrototypeLayer(2, 2).eval()
    layer.prototypes.data = torch.tensor([[3.0, 0], [0, 4]])
    embedding, similarity, _ = layer(torch.tensor([[2.0, 0]]))
    assert embedding[0].tolist() == pytest.approx([1 / math.e, 1], rel=1e-4)
    extra = layer.extra_loss(similarity, torch.zeros(1), torch.tensor([0.25]))
    expected = (5 * 0.25 + 0.75) * math.log(2) - stats.entropy([math.e, 1]) - 5
    assert extra.item() == pytest.approx(expected)
    assert car_variants.chamfer(torch.tensor([[[0.0, 3]]]), torch.tensor([[1.0]])).item() == 1 + 2.5


def test_samples_split_into_data_and_knowledge():
    values, log_sigmas = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
    parts = distributions.Normal(values, log_sigmas.exp())
    expected = distributions.MixtureSameFamily(distributions.Categorical(torch.ones(5)), parts)
    predicted = mixture(values, log_sigmas)
    torch.testing.assert_close(predicted.value, expected.mean)
    torch.testing.assert_close(predicted.log_scale.exp(), expected.stddev)
    torch.testing.assert_close(predicted.log_epistemic.exp(), values.std(correction=0))


def test_the_last_layers_posterior_is_a_linear_gaussian_processs():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(0)
    features = rng.normal(size=(9, 3))
    sigmas = rng.uniform(0.2, 2, 9)
    new = rng.normal(size=(4, 3))
    process = GaussianProcessRegressor(kernels.DotProduct(1), alpha=sigmas**2, optimizer=None)
    _, expected = process.fit(features, np.zeros(9)).predict(new, return_std=True)
    root = posterior_root(torch.tensor(features), torch.tensor(sigmas).log()).numpy()
    np.testing.assert_allclose(
        np.linalg.norm(np.c_[new, np.ones(4)] @ root, axis=1), expected, 1e-5
    )


def test_an_own_epistemic_score_is_taken_to_the_unit_range():
    scale = UnitScale()
    scale.calibrate(median=-4, percentile_99=-2)
    assert scale(torch.tensor([-4.0, -2, 0])).tolist() == pytest.approx([0.1, 0.5, 0.9])
