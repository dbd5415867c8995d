"""What a command writes stays inside --out, and can be kept small."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.datasets import write_image
from support.frames import scene
from support.recordings import assert_frames, camera_at_10_hz, opened, record
from uq_perception.cli.main import main
from uq_perception.io.recording import Span
from uq_perception.tools.predict.rounding import rounded


@pytest.fixture
def bag(tmp_path):
    return record(tmp_path / "input", camera_at_10_hz(10))


def frames_in(folder):
    return json.loads((folder / "frames.json").read_text())


@pytest.mark.parametrize("name", ["a#b", "a?mode=memory", "a%20b", "a%2F..", "ü 'x\"", "a:b", "-"])
@pytest.mark.parametrize("flags", [(), ("--compress",)])
def test_a_bag_stays_inside_out_however_that_is_spelt(cli, bag, tmp_path, name, flags):
    out = tmp_path / name / name
    cli("to-bag", bag, "--duration", 0.2, "--out", out, *flags)
    assert (set(tmp_path.iterdir()), list(out.parent.iterdir())) == ({bag, out.parent}, [out])
    assert len(list(out.iterdir())) == 2
    assert_frames(opened(out), [0, 100])


def test_a_frames_name_leads_nowhere(cli, tiny_model, tmp_path):
    write_image(tmp_path / "set" / f"..{'é' * 120}.png", scene())
    (tmp_path / "set/index.csv").write_text(f"image\n..{'é' * 120}.png", "utf-8")
    cli("predict", tmp_path / "set", "--fov", 80, "--model", tiny_model, "--out", tmp_path / "out")
    assert (tmp_path / "out" / frames_in(tmp_path / "out")[0]["file"]).is_file()


@pytest.mark.parametrize("command", ["to-bag", "predict"])
def test_out_may_be_a_mount_point_and_a_full_one_is_left_empty(bag, tiny_model, tmp_path, command):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs mount: this user may not")
    (out := tmp_path / "volume").mkdir()
    script = """mount -t tmpfs -o size=300k none "$0" && "$@"; ls -A "$0" | wc -l
        mount -o remount,size=50m "$0" && "$@" && ls -A "$0" """
    line = [sys.executable, "-m", "uq_perception", command, bag, "--out", out]
    if command == "predict":
        line += ["--model", tiny_model]
    done = subprocess.run(
        ["unshare", "-m", "sh", "-c", script, out, *line], capture_output=True, text=True
    )
    assert re.search("uq-perception: .*(disk is full|No space left on device)", done.stderr)
    assert "Traceback" not in done.stderr
    left, _, *names = done.stdout.splitlines()
    assert (done.returncode, left) == (0, "0")
    assert {"metadata.yaml", "frames.json"} & set(names)
    assert not any(name.startswith(".") for name in names)


@pytest.mark.parametrize(("broken", "status"), [(2, 0), (3, 3), (4, 1)])
def test_the_summary_and_the_status_tell_what_was_skipped(
    tiny_model, tmp_path, capsys, broken, status
):
    for number in range(4):
        write_image(tmp_path / f"set/{number}.jpg", scene(number))
        if number < broken:
            os.truncate(tmp_path / f"set/{number}.jpg", 2000)
    flags = ["--fov", "80", "--model", str(tiny_model), "--out", str(tmp_path / "out")]
    assert main(["predict", str(tmp_path / "set"), *flags]) == status
    if broken < 4:
        assert f"skipped {broken} of 4 frames" in capsys.readouterr().out
        assert len(frames_in(tmp_path / "out")) == 4 - broken


@pytest.mark.parametrize(
    ("span", "times_ms"),
    [
        (Span(0.7), [700, 800, 900]),
        (Span(0, 0.2), [0, 100]),
        (Span(0.25, 0.2), [300, 400]),
        (Span(every_s=0.3), [0, 300, 600, 900]),
        (Span(0.1, 0.5, 0.01), [100, 200, 300, 400, 500]),
    ],
)
def test_a_part_of_an_input(bag, span, times_ms):
    assert_frames(opened(bag, span=span), times_ms)


def test_predict_writes_less_when_asked(cli, bag, tiny_model, tmp_path):
    common = (bag, "--model", tiny_model, "--start", 0.5, "--every", 1, "--out")
    cli("predict", *common, tmp_path / "all")
    cli("predict", *common, tmp_path / "few", "--compress", "--outputs", "depth", "sky_mask")
    cli("predict", *common, tmp_path / "half", "--scale", 0.5)
    (frame,) = frames_in(tmp_path / "all")
    whole, few, half = (dict(np.load(tmp_path / n / frame["file"])) for n in ("all", "few", "half"))
    assert (set(few), half["depth"].shape) == ({"depth", "sky"}, (48, 160))
    np.testing.assert_allclose(few["depth"], whole["depth"], rtol=5e-4)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--start", 5), "its last is 0.9 s after"),
        (("--outputs", "dept"), "unknown output 'dept'"),
        (("--outputs", "depth,sky"), "unknown output 'depth,sky'; choose from depth, "),
    ],
)
def test_predict_refuses_a_part_that_does_not_exist(cli, bag, tiny_model, tmp_path, flags, cause):
    cli("predict", bag, "--model", tiny_model, "--out", tmp_path / "out", *flags, fails=cause)


def test_rounding_moves_no_value_by_over_a_twentieth_of_a_percent():
    values = np.random.default_rng(0).integers(2**23, 2**31, 10**5, np.uint32).view(np.float32)
    values = np.float32([*values[np.isfinite(values)], 0, -7.3, np.inf, np.nan, 3.4028235e38])
    np.testing.assert_allclose(rounded(values), values, rtol=5e-4)
    assert (rounded(values) != values).mean() > 0.99


def test_predict_opens_no_socket_and_stores_no_device_id(bag, tiny_model, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    unset = ("ORT_DISABLE_TELEMETRY", "HF_HUB_OFFLINE", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    line = ["strace", "--seccomp-bpf", "-fe", "socket,execve", "-o", tmp_path / "calls"]
    line += [sys.executable, "-m", "uq_perception", "predict", bag, "--model", tiny_model]
    (home := tmp_path / "home").mkdir()
    environment["HOME"] = str(home)
    subprocess.run(
        [*line, "--backend", "cpu", "--out", tmp_path / "o"], env=environment, check=True
    )
    assert "execve" in (calls := (tmp_path / "calls").read_text())
    assert "AF_INET" not in calls
    assert not [path for path in home.rglob("*") if path.is_file()]
