from types import SimpleNamespace

import numpy as np
import pytest

from uq_perception.model.outputs import NetworkOutput


@pytest.mark.parametrize(("peak", "cells"), [(0.95, [1, 2, 3, 4]), (1.3, [2])])
def test_a_faint_anomaly_takes_in_the_suspect_cells_that_touch_it_and_no_others(peak, cells):
    score = np.float32([[0.3, 0.85, peak, 0.85, 0.85, 0.3, 0.85, 0.85, 0.3]])
    output = SimpleNamespace(anomaly_score=score, anomaly_threshold=0.9, suspect_threshold=0.8)
    assert np.flatnonzero(NetworkOutput.anomaly_level.func(output) > 0).tolist() == cells
