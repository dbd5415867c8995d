import html
import importlib.util
import json
from dataclasses import replace

import numpy as np
import pytest

from support import road
from support.datasets import write_image, write_index
from support.frames import LENSES, distorted, scene
from support.other_camera import with_scan
from uq_perception import Camera
from uq_perception.geometry.rectify import Lens
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.sample import Sample

pytestmark = pytest.mark.evaluate


def test_the_report_holds_every_part_and_keeps_names_as_text(cli, tiny_model, street, tmp_path):
    name = "<b>drive & co"
    labelled = write_index(tmp_path / name, [replace(s, drive=s.name) for s in street])
    write_image(tmp_path / "indoors" / "0.png", scene() | 0xF0)
    options = "--model", tiny_model, "--corruption", "dark", "--severity", 5
    printed = cli("evaluate", labelled, tmp_path / "indoors", *options, "--out", tmp_path / "out")

    result = json.loads((tmp_path / "out" / "metrics.json").read_text())
    clean = result["sets"][name]
    assert clean["frames"] == 2
    assert clean["spread"]["d1"][0] <= clean["metrics"]["d1"] <= clean["spread"]["d1"][1]
    for baseline in ("_by_depth", "_by_row", "_by_flip"):
        total = clean["metrics"]["ause_rel" + baseline] + clean["metrics"]["aurg_rel" + baseline]
        assert total == pytest.approx(clean["metrics"]["ause_rel"] + clean["metrics"]["aurg_rel"])
    assert result["sets"][f"{name}, dark 5"]["metrics"]["novelty"] < clean["metrics"]["novelty"] / 2
    assert result["ood"][f"indoors against {name}"]["epistemic_frame_auroc"] == 1
    assert result["ood"][f"sky of {name} against {name}"]["by_row_auroc"] > 0.7
    report = (tmp_path / "out" / "report.html").read_text()
    assert name not in report
    assert "&lt;b&gt;drive &amp; co" in report
    opening = report[report.index("<h1>") : report.index("<h2>")]
    for sentence in (*clean["verdict"]["reasons"], *clean["verdict"]["next_steps"]):
        assert sentence in printed
        assert sentence in html.unescape(opening)
    assert [key for key in clean["metrics"] if f"<small>{key}</small>" not in report] == []
    assert (report.count("data:image/png"), report.count("data:image/jpeg")) == (2, 4)


def test_evaluate_agrees_with_the_independent_scorer(cli, data, real_model, tmp_path):
    path = data.parent / "tools" / "score.py"
    if not path.is_file():
        pytest.skip(f"needs data: no scorer at {path}")
    spec = importlib.util.spec_from_file_location("score", path)
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)

    sets = [data / name for name in ("kitti_test", "kitti_sky_test", "road_anomaly_val")]
    cli("evaluate", *sets, "--model", real_model, "--step", 21, "--out", tmp_path / "out")
    ours = json.loads((tmp_path / "out" / "metrics.json").read_text())["sets"]
    for folder in sets:
        theirs = scorer.score(folder, real_model, step=21)
        assert theirs.pop("frames") == ours[folder.name]["frames"]
        for key, value in theirs.items():
            figure = ours[folder.name]["metrics"][key.replace("_ranked", "")]
            assert figure == pytest.approx(value, abs=5e-4), (folder.name, key)


def test_a_bags_lidar_is_scored_on_the_rectified_grid(cli, tiny_model, tmp_path):
    level = road.camera()
    truth_m = road.road_depth_m(level)
    flat = Sample("road", road.road_frame(level), level, depth_m=np.where(truth_m < 15, truth_m, 0))
    pinhole = Camera(**road.INTRINSICS)
    raw = replace(pinhole, fx=400, fy=400, distortion=LENSES["plumb_bob"])
    sample = replace(
        with_scan(flat), rgb=distorted(flat.rgb, pinhole, raw), lens=Lens(raw, pinhole)
    )
    write_samples([sample], tmp_path / "bag")

    def metrics(name, *flags):
        options = "--raw", "--model", tiny_model, "--out", tmp_path / name
        cli("evaluate", tmp_path / "bag", *options, *flags)
        return json.loads((tmp_path / name / "metrics.json").read_text())["sets"]["bag"]["metrics"]

    assert metrics("scored", "--base-frame", "base_link")["abs_rel"] < 0.02
    assert "abs_rel" not in metrics("unscored", "--truth-topic", "none")
