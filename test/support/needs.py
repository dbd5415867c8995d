"""Markers for what a test needs, and the rule that CI allows only the skips it expects."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

# Each marker, and the packages without which its tests skip.
PACKAGES = {
    "torch": ("torch", "transformers"),
    "onnx": ("onnx", "onnx_graphsurgeon"),
    "tensorrt": ("tensorrt_rtx", "cuda"),
    "evaluate": ("sklearn", "matplotlib", "imagecorruptions"),
    "muad": ("OpenEXR",),
    "download": ("remotezip",),
    "ray": ("ray",),
    "ros": ("rclpy", "std_msgs", "sensor_msgs", "diagnostic_msgs", "std_srvs"),
    "launch_ros": ("launch_ros",),
    "tf": ("tf2_ros",),
    "vision_msgs": ("vision_msgs",),
    "autoware": ("autoware_perception_msgs",),
    "cv_bridge": ("cv_bridge",),
    "sensor_msgs_py": ("sensor_msgs_py",),
}
BY_FOLDER = {"ros": "ros", "replay": "ros", "nets": "torch", "learning": "torch"}
BY_FIXTURE = {"data": "data", "ros": "ros", "device": "tensorrt"}
TESTS = Path(__file__).parents[1]


def skip(need):
    pytest.skip(f"needs {need}", allow_module_level=True)


def require(need):
    if not all(find_spec(package) for package in PACKAGES[need]):
        skip(need)


def pytest_configure(config):
    for marker, packages in PACKAGES.items():
        config.addinivalue_line("markers", f"{marker}: needs {', '.join(packages)}")


class Module(pytest.Module):
    """Skips a file that imports an optional package which is not installed."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            missing = getattr(error.__cause__, "name", None)
            for need, packages in PACKAGES.items():
                if missing in packages:
                    require(need)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


def pytest_itemcollected(item):
    folders = item.path.relative_to(TESTS).parts
    for names, markers in ((folders, BY_FOLDER), (item.fixturenames, BY_FIXTURE)):
        for name in markers.keys() & set(names):
            item.add_marker(markers[name])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker in item.iter_markers():
        if marker.name in PACKAGES:
            require(marker.name)


def fail_if_unexpected(report):
    if "UQ_MAY_SKIP" not in os.environ or not report.skipped:
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    expected = [f"needs {need}" for need in os.environ["UQ_MAY_SKIP"].split()]
    if reason.partition(":")[0] not in expected:
        report.outcome = "failed"
        report.longrepr = f"a skip that UQ_MAY_SKIP does not allow: {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_unexpected((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_unexpected((yield).get_result())
