"""Each layer imports with the libraries that it must do without made unavailable."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OPTIONAL_BACKENDS = {
    "torch_device",
    "tensorrt_engine",
    "tensorrt_session",
    "tensorrt_store",
    "cuda",
}


def modules(*layers):
    files = [
        path for layer in layers for path in (ROOT / "uq_perception" / layer).rglob("[!_]*.py")
    ]
    names = [
        path.relative_to(ROOT).with_suffix("")
        for path in files
        if path.stem not in OPTIONAL_BACKENDS
    ]
    return [".".join(name.parts) for name in names]


def run_without(libraries, code):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({libraries!r}))\n"
    result = subprocess.run(
        [sys.executable, "-c", blocked + code], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("layers", "without"),
    [
        (
            (
                "planning",
                "pipeline",
                "inference",
                "io",
                "viz",
                "tools/mine",
                "tools/predict",
                "cli",
            ),
            ["torch", "rclpy", "sensor_msgs", "sklearn", "ray"],
        ),
        pytest.param(("ros",), ["torch", "sklearn", "cv_bridge"], marks=pytest.mark.ros),
        pytest.param(
            ("uq", "nets", "learning", "tools/evaluate"), ["rclpy"], marks=pytest.mark.torch
        ),
    ],
)
def test_layers(layers, without):
    run_without(without, "\n".join(f"import {name}" for name in modules(*layers)))


def test_an_exported_model_runs_with_torch_absent(real_model, cli, tmp_path):
    cli("export", "--model", real_model, "--out", tmp_path / "model")
    code = f"""
import os
os.environ["UQ_CACHE"] = {str(tmp_path / "empty")!r}
from uq_perception import Estimator
from uq_perception.tools.demo.street import open_street
(sample,) = open_street(1)
assert 5 < Estimator({str(tmp_path / "model")!r})(sample.rgb, sample.camera).depth[-1, 400] < 8
"""
    run_without(["torch", "transformers", "huggingface_hub", "onnx", "safetensors"], code)
