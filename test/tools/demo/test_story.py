"""What the demo prints, against made-up messages and against the renderer's truth."""

import re
from collections import defaultdict

import numpy as np
import pytest

from uq_perception.core import classes
from uq_perception.io.bags.reader import Bag
from uq_perception.tools.demo import drive

pytestmark = pytest.mark.ros
NUMBER = r"(-?[\d.]+)"
CALIBRATED = {"self_calibration": "calibrated", "measured_height_m": "1.234"}


def moment(number, *tracks, fault=None, **status):
    from uq_perception.ros.outputs.objects import TRACK
    from uq_perception.tools.demo.story import Moment

    cloud = np.zeros(len(tracks), TRACK)
    for row, track in zip(cloud, tracks, strict=True):
        for name, value in ({"seen": 1, "trusted": 1, "width": 1} | track).items():
            row[name] = value
    status = {"trusted": "false" if fault else "true", "scale_source": "speed"} | status
    return Moment((50 + number) * 10**8, status, fault or "ok", cloud, bool(fault))


def closing(number, **fields):
    """A thing that is 3.4 s away in frame 0."""
    left_s = 3.4 - number / 10
    for name, value in (("time_to_collision", left_s), ("range", 10 * left_s)):
        fields |= {name: value, f"{name}_lower": value / 2, f"{name}_upper": 1.5 * value}
    return fields


def told(moments):
    from uq_perception.tools.demo.story import tell

    return [line.strip() for line in tell(moments)]


def test_each_event_is_told_once_at_its_time():
    moments = [moment(n, closing(n), **(CALIBRATED if n >= 7 else {})) for n in range(21)]
    fault = "blinded: it is black; look at it. Also, it is dirty; unfamiliar: it is new"
    assert told([*moments, moment(21, fault=fault), moment(22, fault=fault)]) == [
        "0.0 s  The node trusts its camera: ~/stop is false.",
        "0.0 s  It finds an unknown thing 34 m ahead (17 to 51), and follows it for 2.0 s.",
        "0.0 s  An unknown thing is in the way. Collision in 3.4 s (1.7 to 5.1).",
        "0.7 s  It has calibrated itself: the camera is 1.23 m high.",
        "1.4 s  Collision in 2.0 s (1.0 to 3.0).",
        "2.0 s  Collision in 1.4 s (0.7 to 2.1).",
        "2.1 s  ~/stop is true (blinded: it is black; look at it).",
        "",
        "It trusted 21 of 23 frames. In brackets are its intervals.",
    ]


def test_what_passes_by_has_no_countdown_and_what_flickers_is_not_told():
    parked = {"x": 3, "class": classes.VEHICLE}
    text = " ".join(
        told([moment(n, closing(n, **parked), closing(n, id=1 + n)) for n in range(20)])
    )
    assert "finds a vehicle" in text
    assert "Collision" not in text
    assert "unknown" not in text


def test_a_camera_that_keeps_failing_and_never_calibrates_is_summed_up():
    status = {"scale_source": "objects", "scale_sigma": "0.08"}
    lines = told([moment(n, fault="frozen: yes" * (n % 2), **status) for n in range(40)])
    assert len(lines) < 10
    for words in ("changed 39 times", "is not complete", "cars and people, to 8 %"):
        assert words in " ".join(lines)


def ahead_m(box, time_s):
    """To its nearest side."""
    return box.corners_m(time_s)[0][2] - drive.driven_m(time_s)


@pytest.mark.slow
def test_the_demo_tells_the_renderers_truth_in_under_100_mb(cli, real_model, tmp_path):
    from uq_perception.ros.outputs.objects import TRACK

    printed = cli("demo", "--model", real_model, "--out", tmp_path / "o")

    def said(words):
        found = re.findall(f"{NUMBER} s  .*?{words.replace('#', NUMBER)}", printed)
        return [np.array(one, float) for one in found]

    assert said("The node trusts") == [0]
    assert said(r"~/stop is true \(blinded") == [drive.COVERED_S]
    assert f"trusted {round(10 * drive.COVERED_S)} of {drive.FRAMES} frames" in printed
    ((_, height_m, pitch_deg),) = said("the camera is # m high and tilted # degrees down")
    assert height_m == pytest.approx(drive.MOUNT.height_m, abs=0.08)
    assert pitch_deg == pytest.approx(drive.MOUNT.pitch_deg, abs=0.3)
    for noun, box in (("a vehicle", drive.CAR_AHEAD), ("an unknown thing", drive.CALF)):
        words = rf"{noun} # m ahead \(# to #\), and follows it for # s"
        ((time_s, _, lower_m, upper_m, for_s),) = said(words)
        assert lower_m <= ahead_m(box, time_s) <= upper_m
        assert for_s > 1.5
        assert time_s + for_s == pytest.approx(drive.COVERED_S - 0.1)
    assert "person" not in printed
    assert "unknown things" not in printed

    assert len(said("An unknown thing is in the way")) == 1
    countdown = said(r"Collision in # s \(# to #\)")
    assert len(countdown) >= 3
    for time_s, left_s, lower_s, upper_s in countdown:
        true_s = ahead_m(drive.CALF, time_s) / drive.speed_m_s(time_s)
        assert lower_s - 0.05 <= true_s <= upper_s + 0.05  # as they are rounded
        assert left_s == pytest.approx(true_s, rel=0.3)

    on_the_calf = set()
    stops = defaultdict(list)
    with Bag(tmp_path / "o" / "result") as bag:
        for record in bag.records(["/uq_perception/tracks", "/uq_perception/stop"]):
            time_s = round(record.time_ns / 1e9 - 1, 1)
            if record.topic.endswith("stop"):
                stops[record.message().data].append(time_s)
                continue
            for track in np.frombuffer(record.message().data, TRACK):
                true_m = ahead_m(drive.CALF, time_s)
                is_level = 0.7 < track["range"] / true_m < 1.6
                if is_level and abs(track["x"] - drive.CALF.x_m) < 1 and time_s > drive.SWERVE_S[0]:
                    on_the_calf.add((track["id"], track["class"]))
    assert [kind for _, kind in on_the_calf] == [classes.OTHER]
    assert max(stops[False]) < min(stops[True]) == drive.COVERED_S
    assert sum(path.stat().st_size for path in tmp_path.glob("o/**/*.*")) < 100e6
