from pathlib import Path

import numpy as np
import pytest

from uq_perception import PerceptionError
from uq_perception.learning.fit.caution import count_places, tempered
from uq_perception.learning.fit.scale import Agreement, check_metric
from uq_perception.learning.train.cache import View
from uq_perception.model.folder import ModelFolder


def test_places_are_counted_by_time_and_not_by_frames():
    def drive(name, frames, step_s):
        stamps_ns = [step_s and round((1000 + n * step_s) * 1e9) for n in range(frames)]
        return [View(Path(), name, frame=n, stamp_ns=s) for n, s in enumerate(stamps_ns)] * 2

    assert count_places(drive("a", 100, 0.1)) == 1
    assert count_places(drive("a", 100, 6)) == 40
    assert count_places(drive("a", 5, None) + drive("b", 45, None)) == 4


def test_few_places_keep_the_base_models_width_and_many_their_own():
    base = ModelFolder().manifest.calibration

    def widening(narrowing, places):
        found = tempered(base, base, narrowing, places)
        assert found.bounds(0.9) == pytest.approx(base.bounds(0.9), abs=1e-3)
        return found.sigma_per_scale / base.sigma_per_scale

    assert widening(2, 1) > 2
    assert widening(2, 2000) == pytest.approx(1, abs=0.01)
    assert widening(0.5, 5) == widening(1, 5) > 1
    assert (np.diff([widening(2, places) for places in (1, 5, 20, 100)]) < 0).all()


@pytest.mark.parametrize(
    ("scales", "slope", "cause"),
    [
        ([0, 0.1, -0.1], -1, "falls as the truth rises"),
        ([0, 0.6, -0.5], 1, "varies by 74% between frames"),
        ([4, 4.1, 3.9], 1, "54.6 times the depth net's output"),
    ],
)
def test_relative_depth_is_told_from_the_truth(scales, slope, cause):
    with pytest.raises(PerceptionError, match=cause):
        check_metric([Agreement(scale, slope) for scale in scales], corrected=False)
