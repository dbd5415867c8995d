"""Training views: whatever is done to a frame, its truth must follow."""

from dataclasses import replace

import numpy as np
import pytest

from uq_perception.core import classes
from uq_perception.io.sample import IGNORE, Sample
from uq_perception.learning.train.augment.cutouts import KINDS, collect_cutouts
from uq_perception.learning.train.augment.paste import Canvas, Road, paste_objects
from uq_perception.learning.train.plan import TrainingPlan
from uq_perception.learning.train.views import Recipe, make_view

ROAD = Road(fx=374, fy=374, horizon_row=90, camera_height_m=1.65)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("recipe", [Recipe(plain=True), Recipe(flip=True), Recipe(degrade=True)])
def test_a_view_keeps_its_camera_and_truth_together(street, recipe, seed):
    """On the road, depth is height x focal length over the rows below the horizon."""
    road = np.zeros_like(street[0].depth_m)
    road[175:, 380:450] = street[0].depth_m[175:, 380:450]
    view = make_view(replace(street[0], depth_m=road), recipe, {}, np.random.default_rng(seed))
    _, horizon_row, log_factor = view["camera"]
    below_px = (view["points"][:, 1] + 1) / 2 * len(view["image"]) - 0.5 - horizon_row
    canonical_m = np.exp(view["points"][:, 2] - log_factor)
    np.testing.assert_allclose(canonical_m, 1.65 * 374 / below_px, rtol=0.05)


def test_a_flipped_view_flips_its_labels(street):
    plain, flipped = (
        make_view(street[0], Recipe(plain=True, flip=flip), {}, np.random.default_rng(0))
        for flip in (False, True)
    )
    assert np.abs(flipped["image"].astype(int) - plain["image"][:, ::-1]).mean() < 0.1
    assert (flipped["sky"] == plain["sky"][:, ::-1]).mean() > 0.995
    assert flipped["camera"][0] == pytest.approx(plain["image"].shape[1] - 1 - plain["camera"][0])


def test_any_amount_of_data_gets_every_kind_of_view(street):
    plan = TrainingPlan(per_frame=1, cutouts={})
    rng = np.random.default_rng(0)
    scanned = replace(street[0], truth="lidar")
    recipes = [order.recipe for _ in range(400) for order in plan(scanned, rng)]
    assert sum(not recipe.wet for recipe in recipes) == 400
    for field in vars(Recipe()):
        assert 4 < sum(getattr(recipe, field) for recipe in recipes) < 250, field


def test_only_whole_objects_are_cut_out():
    label_ids = np.zeros((200, 300), np.uint8)
    label_ids[50:150, 20:50] = label_ids[50:150, 270:] = label_ids[50:90, 100:140] = 24
    found = collect_cutouts([Sample("", np.zeros((200, 300, 3), np.uint8), label_ids=label_ids)])
    assert {name: [one.shape for one in found[name]] for name in KINDS if found[name]} == {
        "person": [(100, 30, 4)]
    }


@pytest.mark.slow
def test_a_pasted_person_stands_on_the_road_at_a_persons_height():
    cutouts = {"person": [np.full((300, 90, 4), 255, np.uint8)]}
    checked = 0
    below_px = np.arange(196)[:, None] - ROAD.horizon_row + np.zeros(644)
    road_m = np.where(below_px > 5, 1.65 * 374 / below_px.clip(min=1), 0).astype(np.float32)
    for seed in range(300):
        labels = np.full(road_m.shape, IGNORE, np.uint8)
        canvas = Canvas(np.zeros((196, 644, 3), np.uint8), road_m.copy(), labels, labels.copy())
        paste_objects(canvas, ROAD, cutouts, np.random.default_rng(seed))
        person = canvas.labels == classes.PERSON
        np.testing.assert_array_equal(canvas.depth_m[~canvas.pasted], road_m[~canvas.pasted])
        if (
            person.any()
            and (depth_m := canvas.depth_m[person].min()) == canvas.depth_m[canvas.pasted].min()
            and 7 < depth_m < 25
        ):
            rows = np.nonzero(person & (canvas.depth_m == depth_m))[0]
            assert rows.max() == pytest.approx(ROAD.row(depth_m), abs=1.5)
            assert 1.45 < (np.ptp(rows) + 1) * depth_m / 374 < 2
            checked += 1
    assert checked >= 3
