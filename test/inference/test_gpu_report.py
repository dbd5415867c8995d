"""`make gpu` passes only after an engine has run."""

import runpy
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "gpu_report.py"


@pytest.mark.parametrize(
    ("outcomes", "passes"),
    [
        ({"a[tensorrt]": "passed", "a[torch]": "skipped: no GPU"}, True),
        ({"a[tensorrt]": "skipped: no GPU", "a[torch]": "passed"}, False),
        ({"a[tensorrt]": "passed", "b[tensorrt]": "skipped: no GPU"}, False),
        ({"a[tensorrt]": "passed", "a[torch]": "failure: off"}, False),
        ({"a[torch]": "passed"}, False),
        ({}, False),
    ],
)
def test_the_verdict(outcomes, passes):
    assert runpy.run_path(str(SCRIPT))["engines_match"](outcomes) == passes


@pytest.mark.skipif(bool(find_library("cuda")), reason="needs no_gpu")
def test_with_no_gpu_the_report_says_so_and_fails():
    run = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stdout.startswith("```\nmake gpu FAILED\n")
    assert "[mixed-0.05-tensorrt]: skipped: needs gpu" in run.stdout
    assert "no benchmark, as no engine ran" in run.stdout
