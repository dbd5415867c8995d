"""What the object head and the obstacle head are taught."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from support.datasets import write_image, write_index
from uq_perception import Camera, PerceptionError
from uq_perception.core import classes
from uq_perception.geometry.box import Box
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.io.sample import IGNORE, BoxLabel, Sample, Source
from uq_perception.learning.train.augment.box_targets import Target, as_array
from uq_perception.learning.train.augment.cutouts import read_cutouts
from uq_perception.learning.train.augment.outliers import paste_outliers
from uq_perception.learning.train.augment.paste import Canvas, Road
from uq_perception.learning.train.box_depth import with_box_depth
from uq_perception.learning.train.cache import ViewCache
from uq_perception.learning.train.object_stage import object_loss
from uq_perception.learning.train.range_calibration import RangeError, range_weights
from uq_perception.learning.train.views import Recipe, make_view
from uq_perception.model.instances import CUES, read_instances
from uq_perception.nets.encoder import CHANNELS
from uq_perception.nets.objects import ObjectHead
from uq_perception.objects.ranging import RangeEstimate
from uq_perception.tools.demo.street import open_street

CAMERA = Camera(700, 700, 599.5, 179.5, height_m=1.65, pitch_deg=0)
CAR = Cuboid((0.0, 0.9, 14.0), (4.0, 1.5, 1.8), -math.pi / 2)
CAR_BOX = Box(547, 188.25, 652, 275.75)  # of its tail, at 12 m


def white_car():
    rgb = np.zeros((360, 1200, 3), np.uint8)
    rgb[189:276, 547:653] = 255
    return Sample("", rgb, CAMERA, boxes=(BoxLabel(classes.VEHICLE, CAR_BOX, CAR),))


@pytest.mark.parametrize("seed", range(6))
def test_a_box_follows_its_object_into_any_view_and_its_size_gives_its_range(seed):
    view = make_view(white_car(), Recipe(flip=seed % 2), {}, np.random.default_rng(seed))
    target = Target(*view["objects"][0])
    rows, columns = np.nonzero(view["image"].mean(axis=2) > view["image"].mean(axis=2).max() / 2)
    outline = columns.min(), rows.min(), columns.max(), rows.max()
    assert target[1:5] == pytest.approx(outline, abs=2)
    if target.bottom < len(view["image"]) - 1:
        height_m = (target.bottom - target.top) * math.exp(target.log_metres_a_row)
        assert height_m == pytest.approx(1.5, rel=0.03)


def test_a_true_box_gives_depth_on_the_body_of_its_car_alone():
    (sample,) = with_box_depth(Source("", 1, lambda: iter([white_car()])))
    measured = sample.depth_m > 0
    assert measured.sum() > 400
    assert sample.rgb[measured].min() == 255
    assert sample.depth_m[measured] == pytest.approx(12.15, abs=0.1)


def test_obstacles_stand_on_the_road_at_the_depth_of_their_feet_or_hang_nearer():
    road = Road(fx=374, fy=374, horizon_row=90, camera_height_m=1.65)
    below_px = np.arange(196)[:, None] - road.horizon_row + np.zeros(644)
    road_m = np.where(below_px > 5, 1.65 * 374 / below_px.clip(min=1), 0).astype(np.float32)
    ground = np.where(road_m > 0, classes.ROAD, classes.OTHER).astype(np.uint8)
    grey = np.full((196, 644, 3), 100, np.uint8)
    marked = 0
    for seed in range(6):
        canvas = Canvas(grey, road_m.copy(), np.full_like(ground, IGNORE), ground)
        paste_outliers(canvas, road, {}, np.random.default_rng(seed))
        obstacles = canvas.obstacles == 1
        heights_m = 1.65 - (below_px * canvas.depth_m / 374)[obstacles]
        assert -0.1 < heights_m.min() < 0.1
        assert heights_m.max() < 2.5
        np.testing.assert_array_equal(canvas.depth_m[~obstacles], road_m[~obstacles])
        clear = cv2.dilate(obstacles.view(np.uint8), np.ones((25, 25))) == 0
        marked += (canvas.rgb[clear] != 100).any()
    assert marked >= 4  # flat marks, which are no obstacle


def test_the_head_learns_two_touching_cars_and_a_person_and_they_are_read_back():
    torch.manual_seed(0)
    logs = np.log([0.9, 4, 1.5, 1.8])
    targets = [
        Target(classes.VEHICLE, 10, 20, 50, 48, math.log(0.05), *logs, 0.5),
        Target(classes.VEHICLE, 48, 20, 90, 46, math.log(0.06), *logs, -2.5),
        Target(classes.PERSON, 100, 15, 108, 45, math.log(0.055), *logs, 2.0),
    ]
    truth = torch.from_numpy(as_array(targets, Box.whole((126, 56))))[None]
    inputs = 4 * torch.randn(1, 4, 9, CHANNELS), torch.randn(1, 3, 56, 126)
    head = ObjectHead(width=16, fine=32).eval()
    optimiser = torch.optim.Adam(head.parameters(), 4e-3)
    for step in range(250):
        optimiser.param_groups[0]["lr"] = 4e-3 * (1 - step / 250)
        optimiser.zero_grad()
        object_loss(head(*inputs), truth).backward()
        optimiser.step()
    found = read_instances(head(*inputs)[0].detach().numpy(), (126, 56), focal_px=400)
    assert len(found) == 3
    for one, target in zip(sorted(found, key=lambda one: one.box), targets, strict=True):
        assert one.kind == target.kind
        assert one.box == pytest.approx(target[1:5], abs=2)
        assert one.range_m == pytest.approx(400 * math.exp(target.log_metres_a_row), rel=0.03)
        assert one.size_m == pytest.approx((4, 1.5, 1.8), rel=0.1)
        assert one.alpha_rad == pytest.approx(target.alpha_rad, abs=0.2)


def test_range_intervals_hold_for_each_kind_and_for_sure_and_unsure_objects():
    rng = np.random.default_rng(0)

    def drawn(count):
        cues = np.zeros((count, len(CUES)))
        cues[:, :4] = np.c_[np.ones(count), rng.random(count) < 0.3, rng.random((count, 2))]
        return rng.laplace(0, np.exp(-3.5 + 0.5 * cues[:, 1] + 1.5 * cues[:, 3])), cues

    weights = range_weights(list(map(RangeError, *drawn(4000))))
    errors, cues = drawn(8000)
    reach = math.log(RangeEstimate(1, 1).bounded(0.9)[2])
    held = np.abs(errors) < reach * np.exp(cues @ [weights[name] for name in CUES])
    for chosen in (cues[:, 1] > 0, cues[:, 1] == 0, cues[:, 3] > 0.7, cues[:, 3] < 0.3):
        assert held[chosen].mean() == pytest.approx(0.9, abs=0.025)


def test_cutouts_are_read_by_their_folders_and_a_photograph_is_refused(tmp_path):
    rgba = np.zeros((60, 40, 4), np.uint8)
    rgba[10:50, 10:20] = 255
    (tmp_path / "Person").mkdir()
    for name in ("Person/a.png", "crate.PNG"):
        (tmp_path / name).write_bytes(cv2.imencode(".png", rgba)[1].tobytes())
    (tmp_path / "._crate.png").write_bytes(b"what macOS leaves on a USB stick")
    found = read_cutouts(tmp_path)
    assert {kind: [one.shape for one in found[kind]] for kind in found} == {
        "person": [(40, 10, 4)],
        "thing": [(40, 10, 4)],
    }
    write_image(tmp_path / "photo.png", rgba[..., :3])
    with pytest.raises(PerceptionError, match=r"photo\.png is no cut-out"):
        read_cutouts(tmp_path)
    with pytest.raises(PerceptionError, match="must hold 1 to 5,000 PNG files"):
        read_cutouts(tmp_path / "nowhere")


@pytest.mark.parametrize("command", ["train", "compare"])
def test_too_few_drives_are_refused_before_any_encoding(cli, tmp_path, monkeypatch, command):
    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.delattr(ViewCache, "encode")
    frames = [replace(one, drive=str(number % 2)) for number, one in enumerate(open_street(4))]
    data = write_index(tmp_path / "set", frames)
    cli(command, "--data", data, "--out", tmp_path / "out", fails="the data has 2")
