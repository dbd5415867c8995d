"""Verdicts on frames whose errors are made by hand."""

import numpy as np
import pytest

from uq_perception.geometry.camera import view_angles_rad
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.io.image_files import read_rgb
from uq_perception.tools.evaluate.error_map import error_map
from uq_perception.tools.evaluate.evidence import Evidence
from uq_perception.tools.evaluate.points import Points, find_standing
from uq_perception.tools.evaluate.report.verdict import judge

pytestmark = pytest.mark.evaluate

TRUTH_M = np.linspace(3, 79, 400)
STANDING = np.arange(400) % 4 == 0
XY = np.c_[np.linspace(0, 0.999, 400), np.full(400, 0.5)]
RGB = np.zeros((8, 32, 3), np.uint8)


def points(ratio=1.0, covered=True):
    return Points(XY, ratio * TRUTH_M, TRUTH_M, np.broadcast_to(covered, 400), STANDING)


def verdict(*groups, **options):
    """Each group is a count of frames, their points and their faults."""
    evidence = Evidence()
    for count, found, *faults in groups:
        for _ in range(count):
            evidence.add("frame", RGB, found, faults)
    return judge(evidence, remedies=["mend"], onward=["drive"], **options)


def test_right_depth_gets_a_yes_to_the_end_of_the_range():
    found = verdict((30, points()))
    assert found.headline == "Yes: the depth is accurate and its intervals hold, to 60 m."
    assert found.next_steps == ["drive"]


def test_the_range_ends_at_the_first_band_that_fails_and_standing_things_have_their_own():
    wrong = (TRUTH_M > 45) & (TRUTH_M < 52) | STANDING & (TRUTH_M > 20) & (TRUTH_M < 27)
    found = verdict((30, points(np.where(wrong, 1.4, 1))))
    assert (found.answer, found.reach_m) == ("yes", 20)
    everything, standing = (reason for reason in found.reasons if "within 25%" in reason)
    assert everything.endswith("needs 75%, which is missed from 45 to 60 m (53%).")
    assert "needs 75%, which is missed from 20 to 30 m (31%) and from 45" in standing


def test_poor_depth_with_honest_error_bars_is_usable_as_far_as_they_hold():
    ratio = np.where(STANDING & (TRUTH_M > 5), 1.4, 1)
    found = verdict((30, points(ratio, (TRUTH_M < 30) | (TRUTH_M > 35))))
    assert found.headline == (
        "With care: the depth of standing things is too rough. "
        "Plan by the intervals, not by the depth alone, and only to 30 m."
    )


def test_a_shortfall_close_by_is_not_laid_on_other_points_or_ranges():
    wrong = STANDING & (TRUTH_M < 5.5)
    found = verdict((30, points(covered=~wrong)))
    assert "intervals of standing things are too narrow in the nearest 10 m" in found.headline
    assert found.reasons[0].endswith("they hold 60% of the truth, and 80% is needed.")
    assert "Overall, the 90% intervals are on the wide side, which is safe" in found.reasons[1]

    found = verdict((30, points(np.where(wrong, 1.4, 1))))
    assert "depth of standing things is too rough in the nearest 10 m" in found.headline
    assert "Overall, the depth of standing things is accurate: 96%" in found.as_text()


def test_one_good_band_earns_no_yes_for_depth_that_is_rough_overall():
    found = verdict((30, points(np.where(STANDING & (TRUTH_M > 15), 1.4, 1))))
    assert found.answer == "with care"


def test_a_corrupted_copy_gets_no_better_answer_than_its_original():
    rough = verdict((30, points(np.where(STANDING, 1.4, 1))))
    found = verdict((30, points()), original=rough)
    assert found.answer == "with care"
    assert found.reasons[0].startswith('Without the corruption these frames get "with care"')
    assert verdict((30, points(2, False)), original=rough).answer == "no"


@pytest.mark.parametrize("ratio", [10, 0.1])
def test_a_missed_object_and_a_phantom_both_count_as_near(ratio):
    wrong = TRUTH_M < 9 if ratio > 1 else TRUTH_M > 65
    assert verdict((30, points(np.where(wrong, ratio, 1), ~wrong))).reach_m == 0


@pytest.mark.parametrize(
    ("groups", "answer", "reason"),
    [
        ([(30, points(covered=np.arange(400) % 3 > 0))], "no", "too narrow"),
        ([(30, points(covered=np.arange(400) % 20 > 0))], "with care", "things are a little too"),
        ([(30, points(covered=np.arange(400) % 12 > 0))], "no", "things are too narrow"),
        ([(27, points()), (3, points(2, False))], "no", "In 3 of the 30 frames"),
        ([(29, points()), (1, points(2, False))], "with care", "In 1 of the 30 frames"),
        ([(28, points()), (2, points(2, False), "blinded")], "yes", "trusts 28 of these 30"),
        ([(22, points()), (8, points(), "blinded")], "with care", 'fault is "blinded"'),
        ([(5, points()), (25, points(), "unfamiliar")], "no", 'fault is "unfamiliar"'),
        ([(30, points(1.2))], "with care", "1.20 times the truth"),
        ([(30, points()._replace(standing=TRUTH_M > 12))], "with care", "too few points"),
        ([(10, points())], "with care", "first impression"),
        ([(30, None)], "unknown", "too little measured depth"),
        ([(30, None, "unfamiliar")], "no", "trusts 0 of these 30"),
        ([], "unknown", "too little measured depth"),
    ],
)
def test_each_shortfall_is_named(groups, answer, reason):
    found = verdict(*groups)
    assert found.answer == answer
    assert reason in found.as_text()
    assert ("drive" in found.next_steps) == (answer == "yes")


def test_a_doubt_about_the_truth_rules_out_a_yes():
    assert verdict((30, points()), doubts=["Frames repeat."]).answer == "with care"


def test_standing_things_are_found_from_the_truth_alone(street):
    sample = street[0]
    rows, columns = np.nonzero((sample.depth_m > 0) & (sample.depth_m < 60))
    truth_m = sample.depth_m[rows, columns]
    size = sample.rgb.shape[1::-1]
    camera = sample.camera
    xy = (np.c_[columns, rows] + 0.5) / size
    found = find_standing(xy, truth_m, view_angles_rad(camera, *size), UNKNOWN_MOUNT)
    height_m = 1.65 - (rows - camera.cy) / camera.fy * truth_m
    assert 0.1 < found.mean() < 0.9
    assert np.mean(found == (height_m > 0.4)) > 0.99


def test_the_error_map_is_red_for_too_far_and_yellow_where_the_interval_misses(tmp_path):
    left = XY[:, 0] < 0.5
    (tmp_path / "map.jpg").write_bytes(error_map(RGB, points(np.where(left, 2, 0.5), ~left)))
    picture = read_rgb(tmp_path / "map.jpg").astype(int)
    _, errors, misses = np.split(picture[24 + 77], 3)
    assert errors[150, 0] > errors[150, 2] + 50
    assert errors[450, 2] > errors[450, 0] + 50
    assert misses[150, 0] > 180 > misses[450, 0]
