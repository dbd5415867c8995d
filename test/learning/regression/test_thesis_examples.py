"""Each example, on a small budget."""

from itertools import pairwise

import cv2
import numpy as np
import pytest

from examples import age, optical_flow, super_resolution
from support.datasets import write_image
from support.frames import scene
from uq_perception.tools.demo.street import open_street


@pytest.fixture(scope="module")
def drive():
    return list(open_street(7))


def test_the_true_flow_carries_a_frame_onto_the_next(drive):
    first, second = next(pairwise(drive))
    flow_px = optical_flow.true_flow_px(first, second).astype(np.float32)
    near = (first.depth_m > 8) & (first.depth_m < 25)
    before, after = (cv2.cvtColor(s.rgb, cv2.COLOR_RGB2GRAY).astype("f4") for s in (first, second))
    moved = optical_flow.pulled_back(after, np.nan_to_num(flow_px))
    assert np.median(np.abs(moved - before)[near]) < 0.5 * np.median(np.abs(after - before)[near])


def test_slurp_ranks_the_errors_of_optical_flow_better_than_its_length(drive, tmp_path):
    pairs = optical_flow.pairs(drive)
    learner = optical_flow.fit(pairs[:5], steps=30)
    rankings, coverage = optical_flow.score(learner, pairs[5:])
    assert rankings["SLURP"][0] < rankings["length of the flow"][0]
    assert rankings["SLURP"][1] > 0.75
    assert coverage == pytest.approx(0.9, abs=0.07)
    optical_flow.plot(learner, pairs[5], tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_the_upscalers_sigma_follows_its_error_and_noise_spoils_the_calibration(tmp_path):
    seen = super_resolution.tiles("side net", 30)
    learner = super_resolution.fit(super_resolution.frozen_upscaler(20), seen, steps=50)
    clean, noisy = (super_resolution.tiles("test", 9, severity) for severity in (0, 5))
    estimates = [learner(small) for small, _ in clean]
    errors = np.ravel([full - one.value for (_, full), one in zip(clean, estimates, strict=True)])
    assert np.corrcoef(np.abs(errors), np.ravel([e.uncertainty for e in estimates]))[0, 1] > 0.4
    uces = [super_resolution.calibration_errors(learner, seen, test) for test in (clean, noisy)]
    assert uces[0][0] < uces[1][0] < uces[1][1]
    super_resolution.plot(learner, clean[0], {"SLURP": uces[0]}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_afads_layout_gives_ages_and_keeps_a_person_on_one_side(tmp_path):
    for name in ("15/111/7-0", "15/111/7-1", "40/112/9-0", "40/112/._9-0", "extra/111/3-0"):
        write_image(tmp_path / f"{name}.jpg", scene())
    faces = list(age.read_afad(tmp_path))
    assert [(face.truth, face.group) for face in faces] == [(15, "7"), (15, "7"), (40, "9")]
    assert [part.tolist() for part in age.split([f.group for f in faces], 2)] == [[0, 1], [2]]
    with pytest.raises(SystemExit, match="holds no AGE"):
        next(age.read_afad(tmp_path / "15"))


def test_dido_tells_photographs_from_streets_for_a_number_an_image(drive, tmp_path):
    rng = np.random.default_rng(0)
    embed = age.embedder()
    embedded = []
    truths = []
    for sample in drive * 12:
        top, left = rng.integers((120, 500))
        window = np.s_[top : top + 120, left : left + 300]
        embedded.append(embed(sample.rgb[window]))
        truths.append(100 * sample.sky[window].mean())
    embedded = np.array(embedded)
    scores, test, found = age.run(embedded, np.array(truths), list(map(str, range(84))), steps=20)
    truth, value = found.T[:2]
    assert np.abs(truth - value).mean() < 0.7 * np.abs(truth - np.median(truth)).mean()
    strange = list(map(embed, age.photographs()))
    assert age.auroc(scores["DIDO, kernel form"], embedded[test], strange) > 0.9
    age.plot(found, {"familiar": [0.1]}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000
