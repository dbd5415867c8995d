import numpy as np
import pytest

from support.frames import scene
from uq_perception.tools.evaluate import corruptions, metrics
from uq_perception.uq import metrics as uq_metrics

pytestmark = pytest.mark.evaluate


def test_the_garg_crop():
    assert metrics.garg_crop((375, 1242)) == np.s_[153:371, 44:1197]


def test_depth_accuracy_by_hand():
    figures = metrics.depth_accuracy(np.array([10.0, 30.0]), np.array([10.0, 20.0]))
    assert figures == pytest.approx(
        {
            "d1": 0.5,
            "d2": 1,
            "d3": 1,
            "abs_rel": 0.25,
            "sq_rel": 2.5,
            "rmse_m": 50**0.5,
            "rmse_log": np.log(1.5) / 2**0.5,
            "log10": np.log10(1.5) / 2,
            "silog": 50 * np.log(1.5),
            "median_scale": 1.25,
        }
    )


def test_sparsification_by_hand():
    # For half of the steps one pixel of two is gone: the wrong one, so 3/2 is left and not 1/2.
    result = uq_metrics.sparsification(np.array([1.0, 3.0]), np.array([9.0, 0.0]))
    assert (result.ause, result.aurg) == pytest.approx((0.495, -0.2475))
    rooted = uq_metrics.sparsification(np.array([1.0, 49.0]), np.array([9.0, 0.0]), root=True)
    assert rooted.ause == pytest.approx(0.495 * (7 - 1) / 5)


@pytest.mark.parametrize("seed", range(5))
def test_sparsification_properties(seed):
    rng = np.random.default_rng(seed)
    losses, scores = rng.exponential(size=(2, 777))
    perfect, guessed, tied = (
        uq_metrics.sparsification(losses, s) for s in (losses, scores, 0 * scores)
    )
    assert perfect.ause == 0
    assert tied.aurg == pytest.approx(0, abs=1e-12)
    assert guessed.ause + guessed.aurg == pytest.approx(perfect.aurg)
    assert uq_metrics.sparsification(5 * losses, np.log(scores)).ause == pytest.approx(guessed.ause)


def test_uce_by_hand():
    # Errors of 0 and 2 against a variance of 1 miss by 1; those of 3 against 9 are right.
    assert uq_metrics.uce(np.array([0.0, 2, 3, -3]), np.array([1.0, 1, 3, 3])) == pytest.approx(0.5)


def test_separation_by_hand():
    figures = uq_metrics.separation(np.array([4, 3, 2, 1]), np.array([True, False, True, False]))
    assert figures == pytest.approx({"auroc": 0.75, "ap": 5 / 6, "fpr95": 0.5})
    assert uq_metrics.separation(np.array([1, 2]), np.array([True, True])) == {}


def test_the_bootstrap_redraws_drives_and_not_frames():
    values = np.repeat([0.0, 1.0], 500)
    assert uq_metrics.bootstrap_spread(values, np.repeat(["a", "b"], 500)) == [0, 1]
    assert uq_metrics.bootstrap_spread(values, np.repeat("a", 1000)) is None


@pytest.mark.parametrize("name", corruptions.NAMES)
@pytest.mark.evaluate
def test_a_corruption_is_seeded_and_grows_with_severity(name):
    rgb = scene(0, 96, 64)
    rgb[::8] = 0
    mild, severe, again = (corruptions.corrupt(rgb, (name, level), seed=3) for level in (1, 5, 5))
    assert (severe.shape, severe.dtype) == (rgb.shape, np.uint8)
    np.testing.assert_array_equal(severe, again)
    assert 0 < np.abs(mild - rgb.astype(int)).mean() < np.abs(severe - rgb.astype(int)).mean()
