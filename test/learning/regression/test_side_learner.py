"""The public API on problems whose noise is known."""

import numpy as np
import pytest
import torch

from uq_perception import PerceptionError, SideLearner


def frozen(x):
    return np.sin(2 * x)


def noise_sigma(x):
    return np.where(x > 0, 0.3, 0.03)


def curve(count, seed, unit=1.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, count)
    return list(zip(x, unit * (frozen(x) + noise_sigma(x) * rng.normal(size=count)), strict=True))


def coverage(learner, pairs, confidence=0.9):
    inside = []
    for given, truth in pairs:
        lower, upper = learner(given).interval(confidence)
        inside.append(np.mean(((lower <= truth) & (truth <= upper))[np.isfinite(truth)]))
    return np.mean(inside)


@pytest.fixture(scope="module")
def learner():
    return SideLearner.fit(frozen, curve(400, 0), curve(400, 1), steps=80)


def test_a_number_gets_the_sigma_of_its_noise_and_an_interval_that_holds(learner):
    for x in (-1.0, 1.0):
        estimate = learner(x)
        assert estimate.value == pytest.approx(frozen(x))
        assert estimate.uncertainty == pytest.approx(noise_sigma(x), rel=0.35)
        assert estimate.value.shape == estimate.uncertainty.shape == estimate.epistemic.shape == ()
    for confidence in (0.5, 0.9):
        assert coverage(learner, curve(400, 2), confidence) == pytest.approx(confidence, abs=0.06)


def test_dido_rises_away_from_the_training_inputs(learner):
    assert max(learner(x).epistemic for x in (-1.5, 0.5)) < 0.5 < 0.9 < learner(9.0).epistemic <= 1
    assert np.isfinite([learner(1e30).uncertainty, learner(1e30).epistemic]).all()
    assert np.median([learner(x).epistemic for x, _ in curve(60, 3)]) == pytest.approx(
        0.1, abs=0.05
    )


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_the_unit_of_the_target_does_not_matter(learner, unit):
    sets = curve(400, 0, unit), curve(400, 1, unit)
    scaled = SideLearner.fit(lambda x: unit * frozen(x), *sets, steps=80)
    assert scaled(1.0).uncertainty / unit == pytest.approx(learner(1.0).uncertainty, rel=0.1)


def field(seed):
    """A vector a pixel, measured at half of them. Its second part errs on bright pixels."""
    rng = np.random.default_rng(seed)
    picture = np.zeros((16 + seed % 3, 24))
    picture[:, rng.integers(12) :][:, :12] = 1
    truth = rng.normal(size=(*picture.shape, 2)) * np.dstack([0.1 + 0 * picture, 0.1 + picture])
    return picture, np.where(rng.random((*picture.shape, 1)) < 0.5, truth, np.nan)


@pytest.mark.parametrize("dido", ["kernel", "thesis"])
def test_a_map_of_vectors_gets_a_sigma_for_each_pixel_and_part(dido):
    sets = (map(field, range(start, start + 20)) for start in (0, 20))
    learner = SideLearner.fit(lambda x: np.zeros((*x.shape, 2)), *sets, dido=dido, steps=60)
    picture, truth = field(50)
    estimate = learner(picture)
    assert (estimate.uncertainty.shape, estimate.epistemic.shape) == (truth.shape, picture.shape)
    assert np.median(estimate.uncertainty[picture == 1], axis=0) == pytest.approx([0.1, 1.1], 0.4)
    assert np.median(estimate.uncertainty[picture == 0], axis=0) == pytest.approx([0.1, 0.1], 0.5)
    assert coverage(learner, map(field, range(50, 60))) == pytest.approx(0.9, abs=0.03)


def test_a_saved_learner_answers_the_same(learner, tmp_path):
    learner.save(tmp_path / "side.safetensors")
    ours = learner(0.7)
    loaded = SideLearner.load(tmp_path / "side.safetensors", frozen)(0.7)
    assert (loaded.interval(0.8), loaded.epistemic) == (ours.interval(0.8), ours.epistemic)


def test_a_foreign_file_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("no weights")
    for name in ("notes.txt", "missing"):
        with pytest.raises(PerceptionError, match=f"cannot read .*{name}"):
            SideLearner.load(tmp_path / name, frozen)


def test_a_fit_repeats_and_leaves_the_callers_random_state():
    before = torch.get_rng_state()
    with torch.no_grad():
        twice = [SideLearner.fit(frozen, curve(30, 0), curve(30, 1), steps=3) for _ in range(2)]
    assert twice[0](1.0).uncertainty == twice[1](1.0).uncertainty
    assert torch.equal(before, torch.get_rng_state())


def test_thirty_errors_promise_no_extreme_confidence():
    learner = SideLearner.fit(frozen, curve(30, 0), curve(30, 1), steps=1)
    with pytest.raises(PerceptionError, match="confidence"):
        learner(1.0).interval(0.999)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"calibration": curve(5, 1)}, "calibration needs at least 19"),
        ({"training": [1.0] * 30}, "pairs of an input and its truth"),
        ({"training": [(1.0, [1, 2])] * 30}, r"a truth has the shape \(2,\)"),
        ({"training": [("a.jpg", 1)] * 30, "frozen": len}, "without `features`"),
        ({"frozen": lambda x: np.nan}, "must be finite"),
        ({"features": lambda x: np.ones(1 + (x > 0))}, "the same axes"),
        ({"dido": "other"}, "'kernel' or 'thesis'"),
        ({"steps": 0}, "steps must be"),
    ],
)
def test_a_mistake_is_named(changes, cause):
    given = {"frozen": frozen, "training": curve(30, 0), "calibration": curve(30, 1), "steps": 1}
    with pytest.raises(PerceptionError, match=cause):
        SideLearner.fit(**given | changes)
