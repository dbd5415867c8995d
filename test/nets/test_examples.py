"""The same losses and heads, on problems that are not depth."""

import pytest
from sklearn.metrics import roc_auc_score

from examples import toy_regression as toy
from examples import two_moons


def test_toy_regression_finds_the_noise_and_the_gaps(tmp_path):
    data, curves = toy.run()
    noisy, quiet = (
        (curves.x > low + 0.2) & (curves.x < high - 0.2) for low, high in (toy.NOISY, toy.QUIET)
    )
    for sigma in (curves.slurp_sigma, curves.e_dist_sigma):
        assert sigma[noisy].mean() == pytest.approx(toy.NOISY_SIGMA, rel=0.3)
        assert sigma[quiet].mean() == pytest.approx(toy.QUIET_SIGMA, rel=0.3)
    for mean in (curves.frozen, curves.car):
        assert (mean - (2 * curves.x).sin())[noisy | quiet].abs().mean() < 0.06
    gaps = (curves.x.abs() < 0.2) | (curves.x.abs() > 4)
    assert curves.dido[noisy | quiet].max() < 0.2 < 0.8 < curves.dido[gaps].min()
    toy.plot(data, curves, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_ldu_classifies_two_moons_and_knows_where_it_errs(tmp_path):
    net = two_moons.trained(ldu=True)
    points, labels = two_moons.moons(2000, 7)
    wrong = (net(points) > 0) != labels.bool()
    assert 0 < wrong.float().mean() < 0.05
    assert roc_auc_score(wrong, net.uncertainty(points)) > 0.85
    two_moons.plot(two_moons.trained(ldu=False), net, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000
