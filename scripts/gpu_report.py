"""`make gpu`: runs the GPU tests and the benchmark, and prints one report to paste into an issue.

It fails unless TensorRT engines ran and matched the CPU. Its arguments go to the benchmark.
"""

import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parent.parent
PACKAGES = ("tensorrt", "cuda-bindings", "torch", "onnx", "numpy")
PASSED = "passed"


def output_of(*command: str) -> tuple[bool, str]:
    """Runs a command, and returns whether it succeeded and what it printed."""
    try:
        run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    except OSError as error:
        return False, f"{command[0]}: {error.strerror}"
    failure = run.stderr[-1500:] if run.returncode else ""
    return run.returncode == 0, (run.stdout + failure).strip()


def system() -> list[str]:
    names = {f"{one.name.lower().replace('_', '-')} {one.version}" for one in distributions()}
    jetson = [Path("/proc/device-tree/model"), Path("/etc/nv_tegra_release")]
    query = "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"
    return [
        f"commit {output_of('git', 'describe', '--always', '--dirty')[1]}",
        f"{platform.platform()}, Python {platform.python_version()}",
        *(path.read_text().strip("\0\n").splitlines()[0] for path in jetson if path.is_file()),
        output_of("nvidia-smi", *query)[1],
        ", ".join(sorted(name for name in names if name.startswith(PACKAGES))),
    ]


def test_outcomes() -> dict[str, str]:
    """Returns, for each GPU test, PASSED or why not."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        arguments = "-m", "gpu", "test/inference/test_gpu.py", f"--junitxml={results}"
        _, output = output_of(sys.executable, "-m", "pytest", *arguments)
        if not results.is_file():  # as when a driver crashes the process
            return {"tensorrt": f"the tests did not finish: {output[-1500:]}"}
        cases = ElementTree.parse(results).iter("testcase")
    return {
        case.attrib["name"]: "; ".join(
            f"{part.tag}: {part.get('message', '')[:400]}"
            for part in case
            if part.tag in ("skipped", "failure", "error")
        )
        or PASSED
        for case in cases
    }


def engines_match(outcomes: dict[str, str]) -> bool:
    """Whether every TensorRT test passed. Another backend's may skip, but not fail."""
    own = [outcome for name, outcome in outcomes.items() if "tensorrt" in name]
    sound = all(outcome.startswith((PASSED, "skipped")) for outcome in outcomes.values())
    return sound and set(own) == {PASSED}


def main() -> int:
    chosen = []
    if model := os.environ.get("UQ_MODEL"):
        os.environ["UQ_MODEL"] = str(Path(model).expanduser().resolve())  # as we run in ROOT
        chosen = ["--model", os.environ["UQ_MODEL"]]
    print("Building and testing engines; on a Jetson this takes a while.", file=sys.stderr)
    outcomes = test_outcomes()
    matched = engines_match(outcomes)
    timed = False
    timings = "no benchmark, as no engine ran"
    if any("tensorrt" in name and outcome == PASSED for name, outcome in outcomes.items()):
        command = (
            "-m",
            "uq_perception",
            "benchmark",
            "--backend",
            "tensorrt",
            *chosen,
            *sys.argv[1:],
        )
        timed, timings = output_of(sys.executable, *command)
    verdict = "PASSED: TensorRT engines ran and matched the CPU" if matched and timed else "FAILED"
    tests = [f"{name}: {outcome}" for name, outcome in outcomes.items()]
    lines = ["```", f"make gpu {verdict}", "", *system(), "", *tests, "", timings, "```"]
    print("\n".join(lines).replace(str(Path.home()), "~"))
    return 0 if matched and timed else 1


if __name__ == "__main__":
    sys.exit(main())
