from dataclasses import replace

import numpy as np
import pytest
import torch

from uq_perception.io.sample import Source
from uq_perception.learning.train.box_depth import BOXES
from uq_perception.learning.train.cache import Order, ViewCache, load_batch
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.teacher import Teacher, wants_labels
from uq_perception.learning.train.views import Recipe, make_view
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.network import load_heads

CPU = torch.device("cpu")


def test_a_teachers_labels_are_in_metres_and_leave_the_sky_and_the_view_alone(street, tmp_path):
    sample = replace(street[0], truth=BOXES)
    plain = Recipe(plain=True)
    (view,) = ViewCache(tmp_path, 0, CPU).encode(
        [Source("street", 1, lambda: iter([sample]))],
        lambda one, _: [Order("", plain, lambda rng: make_view(one, plain, {}, rng))],
    )
    before = view.path.read_bytes()
    heads = load_heads(ModelFolder())
    (taught,) = Teacher(Run(tmp_path, 0, CPU), heads.sky).label("labels", heads.depth, [view])
    assert (wants_labels(view), wants_labels(taught)) == (True, False)
    assert view.path.read_bytes() == before

    points = load_batch([taught], ["points"], CPU)["points"][0].numpy()
    columns, rows = ((points[:, :2] + 1) / 2 * sample.depth_m.shape[::-1]).astype(int).T
    truth_m = sample.depth_m[rows, columns]
    assert np.mean(truth_m == 0) < 0.02
    near = (truth_m > 0) & (truth_m < 15)
    assert np.median(np.exp(points[near, 2]) / truth_m[near]) == pytest.approx(1, abs=0.08)
