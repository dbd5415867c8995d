"""The default model's masks, classes, objects and novelty stay good, on a share of each set."""

from itertools import islice

import pytest

from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.tools.evaluate.run import with_some_camera
from uq_perception.tools.evaluate.tally import Tally

pytestmark = pytest.mark.evaluate

AP, RECALL = "anomaly_ap", "anomaly_mask_recall"


@pytest.mark.parametrize(
    ("name", "step", "floors", "ceilings"),
    [
        (
            "kitti_sky_test",
            1,
            {"sky_iou": 0.92, "class_mean_iou": 0.8},
            {"class_ece": 0.03, "anomaly_share": 0.002, "unfamiliar": 0},
        ),
        ("road_anomaly_val", 6, {AP: 0.86, RECALL: 0.85}, {"anomaly_fpr95": 0.13}),
        (
            "road_obstacle_val",
            3,
            {AP: 0.83, RECALL: 0.85, "obstacles_found": 0.75},
            {"anomaly_fpr95": 0.02, "false_obstacles": 0.3},
        ),
        (
            "objects_test",
            4,
            {"vehicle_recall": 0.85, "vehicle_precision": 0.85, "vehicle_coverage90": 0.85},
            {"vehicle_range_error": 0.065},
        ),
        ("indoor_test", 9, {"unfamiliar": 1}, {}),
    ],
)
def test_no_figure_is_worse(data, estimator, name, step, floors, ceilings):
    tally = Tally(name)
    for sample in islice(open_source(data / name, CameraFlags()), 0, None, step):
        tally.add(sample, estimator(sample.rgb, with_some_camera(sample).camera), None)
    metrics = tally.summary()["metrics"]
    assert {key: metrics[key] for key in floors if metrics[key] < floors[key]} == {}
    assert {key: metrics[key] for key in ceilings if metrics[key] > ceilings[key]} == {}
