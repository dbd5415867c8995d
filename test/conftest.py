import gc
import os
import sys
from pathlib import Path

import pytest

from support import needs

# Before anything imports rclpy: stay on this machine, in a domain of our own.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # as slow and as strict as Humble
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # as some tests import onnxruntime themselves
os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)

# Each worker of `make test` keeps to one core. The libraries, here and in child processes, then
# start one thread each, in place of several that spin while they wait for one another.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


def pytest_configure(config):
    config.pluginmanager.register(needs)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("UQ_DATA", "")
    if not os.path.isdir(folder):
        pytest.skip("needs data: set UQ_DATA to the folder of real frames")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def drive(data):
    return data / "kitti_raw" / "2011_09_26" / "2011_09_26_drive_0013_sync"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    needs.require("onnx")
    from support.tiny_model import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_model_v1(tmp_path_factory):
    """The tiny model as a folder of format 1, which has no classes, horizon or dirt."""
    needs.require("onnx")
    from support.tiny_model import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("tiny_v1"), architecture=1)


@pytest.fixture(scope="session")
def real_model():
    """The default model: the package's own, or its export where UQ_MODEL names one."""
    from uq_perception.model.folder import DEFAULT_MODEL

    if "UQ_MODEL" in os.environ:
        return Path(os.environ["UQ_MODEL"])
    needs.require("torch")
    return DEFAULT_MODEL


@pytest.fixture(scope="session")
def estimator(real_model):
    from uq_perception import Estimator

    return Estimator(real_model, "cpu")


@pytest.fixture(scope="session")
def street():
    from uq_perception.tools.demo.street import open_street

    return list(open_street(2))


@pytest.fixture(scope="session")
def kitti(drive):
    from uq_perception.io.datasets.kitti_raw import open_drive

    return list(open_drive(drive))


@pytest.fixture
def device(tmp_path, monkeypatch):
    """A double of a GPU with TensorRT, and an empty engine cache."""
    needs.require("tensorrt")
    from support import gpu_double

    monkeypatch.setenv("UQ_CACHE", str(tmp_path / "cache"))
    yield gpu_double.Device(monkeypatch)
    gc.collect()  # while the double is still there to take its memory back


@pytest.fixture
def no_graphs(monkeypatch):
    """`fit` exports no graph, so one is made only if the test runs the model."""
    monkeypatch.setattr("uq_perception.learning.fit.fit.add_graphs", lambda folder: None)


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed or, given `fails`, must name that cause in one line."""
    from uq_perception.cli.main import main

    def run(*arguments, fails=None):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert status == (1 if fails else 0), output.err
        if fails:
            assert fails in output.err.splitlines()[-1]
        return output.out

    return run


@pytest.fixture
def ros():
    from uq_perception.ros.process import ros_context

    with ros_context([]):
        yield


@pytest.fixture
def rig(ros, tiny_model):
    """Makes rigs. Keywords that `Rig` does not take are the node's parameters."""
    from support.rig import Rig

    made = []

    def make(outputs=("depth",), image_qos=5, info_qos=5, namespace=None, **parameters):
        own = None if namespace else {"model": str(tiny_model), "backend": "cpu"} | parameters
        made.append(Rig(own, outputs, image_qos, info_qos, namespace))
        return made[-1]

    yield make
    for one in made:
        one.close()
