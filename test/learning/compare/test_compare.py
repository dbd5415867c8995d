import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from support.datasets import write_image, write_index
from support.frames import scene
from support.small_training import shrink
from uq_perception.learning.compare import baselines, cached_frames, compare, report
from uq_perception.learning.train.cache import View
from uq_perception.nets.depth import DepthNet
from uq_perception.nets.encoder import CHANNELS
from uq_perception.tools.demo.street import open_street
from uq_perception.uq.interface import PredictiveDistribution

METHODS = ("slurp-laplace", "car-li", "car-li+entropy", "last-layer-laplace", *baselines.BASELINES)


@pytest.mark.slow
def test_compare_resumes_to_one_table(cli, tmp_path, monkeypatch):
    shrink(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr(cached_frames, "NAMES", ("dark", "iso_noise"))
    samples = [sample for seed in range(5) for sample in open_street(1, seed)]
    data = write_index(tmp_path / "data", [replace(sample, sky=None) for sample in samples[:3]])
    test = write_index(tmp_path / "test", samples[3:])
    indoor = tmp_path / "room.png"
    write_image(indoor, scene())
    sets = ("--data", data, "--test", test, indoor)
    command = ("compare", *sets, "--steps", 3, "--method", *METHODS)
    scored = []
    score = compare.score

    def interrupted_once(name, *rest, **options):
        scored.append(name)
        if len(scored) == 3:
            raise OSError("power cut")
        return score(name, *rest, **options)

    monkeypatch.setattr(compare, "score", interrupted_once)
    cli(*command, "--out", tmp_path / "out", fails="power cut")
    printed = cli(*command, "--out", tmp_path / "out")
    assert scored == [*METHODS[:3], *METHODS[2:]]

    found = json.loads((tmp_path / "out" / "comparison.json").read_text())["methods"]
    assert list(found) == list(METHODS)
    for name, method in found.items():
        assert f"| `{name}` |" in printed
        assert method["validation"]["coverage90"]["mean"] == pytest.approx(0.9, abs=0.01)
        assert method["severity 5"]["d1"]["spread"] is not None
        assert {"sky_by_error_bar", "unlabelled_by_error_bar"} <= method["auroc"].keys()

    def whole_area(name):  # for one depth net, AUSE + AURG is the same whatever does the ranking
        return sum(found[name]["test"][key]["mean"] for key in ("ause_rel", "aurg_rel"))

    for name in baselines.BASELINES:
        assert whole_area(name) == pytest.approx(whole_area("slurp-laplace"), abs=1e-3)
    assert whole_area("car-li") == pytest.approx(whole_area("car-li+entropy"), abs=1e-3)
    assert 0 < found["last-layer-laplace"]["test"]["knowledge_share"]["mean"] < 1
    assert (tmp_path / "out" / "comparison.png").stat().st_size > 10_000


def test_an_unknown_method_is_not_compared(cli, street, tmp_path):
    command = ("compare", "--data", write_index(tmp_path / "set", street), "--method", "nonsense")
    cli(*command, "--out", tmp_path / "out", fails="unknown method 'nonsense'")


def test_depth_nets_side_nets_and_validation_share_no_drive():
    drives = "aabbccddeeff"
    views = [View(Path(), drive, has_depth=True, frame=n) for n, drive in enumerate(drives)]
    parts = [{view.drive for view in part} for part in compare.three_way_split(views)]
    assert list(map(len, parts)) == [2, 2, 2]
    assert set.union(*parts) == set(drives)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    tokens = torch.randn(1, 3, 5, CHANNELS)
    image = torch.randint(255, (1, 42, 70, 3), dtype=torch.uint8)
    camera = torch.tensor([[20.0, 20, 0]])
    return {"tokens": tokens, "mirrored": tokens.flip(2), "image": image, "camera": camera}


def test_the_baselines_leave_the_depth_alone(batch):
    net = DepthNet().eval()
    with torch.no_grad():
        depths = [baseline.run(net, batch) for baseline in baselines.BASELINES.values()]
    for predicted in depths:
        assert torch.equal(predicted.value, depths[0].value)
        assert predicted.log_scale.std() > 0


def test_flip_sees_only_asymmetry(batch):
    def symmetric(tokens, colour, camera):
        beside = (torch.arange(70) - camera[0, 0]).abs()
        return PredictiveDistribution(colour[:, :1] + beside)

    floor = torch.tensor(baselines.FLOOR).log()
    torch.testing.assert_close(baselines.flip(symmetric, batch).log_scale.max(), floor)


def test_vehicles_weigh_alike_and_the_spread_is_over_them():
    def method(*figures):
        frames = [{"drive": str(n), "vehicle": v, "d1": d1} for n, (v, d1) in enumerate(figures)]
        return {"frames": {"test": frames}}

    methods = {
        "slurp-laplace": method(*[("car", 0.9)] * 9, ("van", 0.5)),
        "ldu": method(*[("car", 0.8)] * 9, ("van", 0.4)),
    }
    found = report.summarise({"methods": methods})["methods"]["ldu"]["test"]["d1"]
    assert found["by_vehicle"] == pytest.approx({"car": 0.8, "van": 0.4})
    assert [found["mean"], *found["spread"]] == pytest.approx([0.6, 0.4, 0.8])
    assert found["gap_spread"] == pytest.approx([-0.1, -0.1])
