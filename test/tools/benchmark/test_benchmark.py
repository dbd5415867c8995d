"""The benchmark's timing loop, and its command."""

import json
import subprocess
import sys
import time

import pytest

from uq_perception.tools.benchmark import run as benchmark


def test_calls_are_interleaved_and_the_warm_up_is_left_out():
    order = []

    def call(name, seconds):
        return lambda: (order.append(name), time.sleep(seconds if len(order) > 4 else 0))

    times_ms = benchmark.interleaved_ms({"a": call("a", 0.01), "b": call("b", 0.03)}, 3, 0)
    assert all({*order[start : start + 2]} == {"a", "b"} for start in range(0, 10, 2))
    assert [len(times) for times in times_ms.values()] == [3, 3]
    assert min(times_ms["a"]) >= 10
    assert min(times_ms["b"]) >= 30


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.ros
def test_the_command_measures_every_row(tmp_path):
    """That the figures exist and hang together. How large they are is no test's business."""
    shorter = """
import sys
from uq_perception.cli.main import main
from uq_perception.tools.benchmark import host, load, run
host.SIZES, host.FRAMES, host.RENDERED_WIDTH_PX = [(414, 125)], 3, 414
load.RATES_HZ = [30]
load.LARGE_FRAMES = [((1280, 384), 2)]
load.RIG_CAMERAS = 2
run.WARM_UP_ROUNDS = 0
run.PEER_SIZE = (140, 140)
sys.exit(main())
"""
    command = [
        "benchmark",
        "--backend",
        "cpu",
        "--rounds",
        "1",
        "--seconds",
        "3",
        "--out",
        tmp_path,
    ]
    run = subprocess.run([sys.executable, "-c", shorter, *command], capture_output=True)
    assert run.returncode == 0, run.stderr
    result = json.loads((tmp_path / "benchmark.json").read_text())
    calls = {row["call"]: row for row in result["calls"]}
    ours = calls[benchmark.OURS]
    peer = calls[benchmark.PEER_518]
    assert len(calls) == 5
    assert peer["runtime"] == ours["runtime"] == "onnxruntime, fp32"
    assert calls[benchmark.FAST]["runtime"] == "onnxruntime, int8"
    assert [(row["cameras"], row["nodes"]) for row in result["rig"]] == [(2, 1), (2, 2)]
    assert all(row["frames_per_s"] > 0 < row["memory_mb"] for row in result["rig"])
    assert peer["ours_over_it"] == pytest.approx(ours["p50_ms"] / peer["p50_ms"])
    assert sum(result["stages_ms"].values()) == pytest.approx(ours["p50_ms"], rel=0.1)
    assert [row["sent"] for row in result["node"]] == [90, 90, 6]
    for row in result["node"]:
        assert row["lost"] < row["sent"]
        assert 0 < row["engine_ms"] < row["p50_ms"] <= row["p99_ms"]
    assert [row["load"] for row in result["host"]] == ["maps", "planner"]
    assert all(0 < row["host_ms"] < ours["p50_ms"] / 2 for row in result["host"])
    assert b"no GPU used" in run.stdout
    assert result["left_out"] == []
