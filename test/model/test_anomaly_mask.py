from types import SimpleNamespace

import numpy as np

from uq_perception.model.outputs import NetworkOutput


def test_an_anomaly_takes_in_the_suspect_cells_that_touch_it_and_no_others():
    score = np.float32([[0.3, 0.85, 0.95, 0.85, 0.85, 0.3, 0.85, 0.85, 0.3]])
    output = SimpleNamespace(anomaly_score=score, anomaly_threshold=0.9, suspect_threshold=0.8)
    assert np.flatnonzero(NetworkOutput.anomaly_level.func(output) > 0).tolist() == [1, 2, 3, 4]
