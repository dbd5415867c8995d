"""`make replay-test`: what passes it, and that each way of being wrong fails it."""

import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.datasets import write_muad
from support.manual import ROOT
from support.rendered_muad import ANIMAL, CAMERA, SKY, rendered_frames
from uq_perception.tools.replay.published_scores import PublishedScores

SCRIPT = ROOT / "scripts" / "replay_test.py"


def replay_test(*arguments, status=0):
    command = [sys.executable, SCRIPT, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def frames():
    return list(rendered_frames(3))


@pytest.mark.muad
def test_a_rendered_muad_split_passes_on_every_figure(frames, real_model, tmp_path):
    text = replay_test("--muad", write_muad(tmp_path / "val", frames), "--model", real_model)
    assert "val: 3 of its 3 frames" in text
    assert "no truth" not in text


@pytest.mark.slow
def test_a_kitti_drive_fails_with_a_model_that_knows_only_a_flat_road(drive, tiny_model):
    text = replay_test("--kitti", drive, "--frames", 2, "--model", tiny_model, status=1)
    assert re.search(r"Frames with every output +1.000  at least 1\n", text)
    assert re.search(r"standing things .* FAILS", text)


@pytest.mark.muad
def test_what_cannot_be_scored_fails_and_says_why(frames, tmp_path, capsys):
    main = runpy.run_path(SCRIPT)["main"]
    split = write_muad(
        tmp_path / "val", [(rgb, 1.5 * depth, ids) for rgb, depth, ids in frames[:1]]
    )
    for cause, folders in (
        ("puts the camera 2.0", ["leftDepth", "leftLabel"]),
        ("no scans, depth maps or labels", ["leftImg8bit"]),
        ("holds no frames", []),
    ):
        assert main(["--muad", str(split)]) == 1
        assert cause in capsys.readouterr().err
        for folder in folders:
            shutil.rmtree(split / folder)
            (split / folder).mkdir()


FAULTS = {
    "": lambda maps: {},
    "Depth within": lambda maps: {"depth_m": 1.4 * maps["depth_m"]},
    "on standing things": lambda maps: {"depth": np.full_like(maps["depth"], 4)},
    "Truth inside": lambda maps: {"depth_upper": 0.99 * maps["depth"]},
    "median width": lambda maps: {"depth_upper": maps["depth"] + np.inf},
    "Sky that": lambda maps: {"sky": maps["sky"][::-1]},
    "called sky": lambda maps: {"sky_mask": 1 + 0 * maps["sky"]},
    "Anomalies that": lambda maps: {"anomaly_mask": 0 * maps["sky"]},
    "called anomalous": lambda maps: {"anomaly_mask": maps["sky"]},
    "every output": lambda maps: {"played": 2},
}


@pytest.mark.parametrize("data_set", ["kitti", "muad"])
@pytest.mark.parametrize("failing", FAULTS)
def test_each_limit_can_fail(frames, data_set, failing, capsys):
    _, depth_m, labels = frames[0]
    maps = {"depth_m": depth_m, "depth": depth_m, "trusted": np.array(True), "played": 1}
    maps |= {"depth_lower": 0.8 * depth_m, "depth_upper": 1.2 * depth_m}
    for name, label in (("sky", SKY), ("anomaly", ANIMAL)):
        maps[name] = maps[f"{name}_mask"] = np.uint8(labels == label)
    maps |= FAULTS[failing](maps)
    scores = PublishedScores(CAMERA)
    scores.add(maps)
    passed = runpy.run_path(SCRIPT)["report"](data_set, scores.figures(maps["played"]))
    assert passed == (not failing)
    assert passed or re.search(f"{failing}.* FAILS", capsys.readouterr().out)
