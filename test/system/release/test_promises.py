"""What releases stored, and the names that their manuals show, must keep working.

`freeze.py` made the model, the bag and interface.json, which was then cut down to the documented
names. The release 2df4df4 wrote the side learner and the self-calibration. `model_v2` is its
default model made small, with few prototypes and coarsely rounded weights, and expected_v2.npz is
what that release made of a rendered street with it.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from support import needs
from support.drives import drive, results_of
from system.release.interface import flags, launch_arguments, signatures
from uq_perception import Camera, Estimator
from uq_perception.calibration.saved import read_saved
from uq_perception.cli.parser import command_line
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.io.bags.reader import Bag
from uq_perception.io.messages.image import image_array
from uq_perception.objects.detection import NAMES, find_objects
from uq_perception.pipeline.prediction import for_ranging

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text())
CAMERA = Camera(80, 80, 68.5, 18.75)
MAPS = ("depth", "uncertainty", "epistemic", "anomaly_score", "sky", "anomaly")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A folder that holds the released `model`, `bag` and `model_v2`."""
    folder = tmp_path_factory.mktemp("release")
    for name in ("model_v1", "bag_v1", "model_v2"):
        with tarfile.open(HERE / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return folder


def assert_same(ours, theirs, name):
    """To rounding, which differs between processors and may move a mask's edge."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
    assert np.isclose(ours, theirs, rtol=2e-3, atol=2e-3, equal_nan=True).mean() > 0.998, name


def test_python_calls_keep_their_arguments_and_new_ones_are_optional():
    now = signatures()
    assert set(now.pop("__all__")) >= set(RELEASED["python"]["__all__"])
    for name, arguments in now.items():
        then = RELEASED["python"][name]
        assert arguments[: len(then)] == then, name
        assert all(default is not None for _, _, default in arguments[len(then) :]), name


def test_a_prediction_keeps_its_fields(tiny_model):
    prediction = Estimator(tiny_model, "cpu")(np.zeros((42, 138, 3), np.uint8), CAMERA)
    assert [name for name in RELEASED["prediction"] if getattr(prediction, name) is None] == []


def test_commands_keep_their_flags_and_new_ones_are_optional():
    now = flags(command_line())
    for command, then in RELEASED["commands"].items():
        assert then.items() <= now[command].items(), command
        assert all("required=False" in now[command][f] for f in now[command].keys() - then.keys())


def test_launch_files_keep_their_arguments():
    now = launch_arguments(HERE.parents[2] / "launch")
    for name, then in RELEASED["launch"].items():
        assert set(then) <= set(now[name])


@pytest.mark.ros
def test_the_node_keeps_its_topics_and_parameters():
    from uq_perception.ros.node import PerceptionNode
    from uq_perception.ros.process import ros_context

    with ros_context([]):
        node = PerceptionNode()
        topics = {p.topic_name: p.msg_type.__name__ for p in node.publishers}
        defaults = {name: node.get_parameter(name).value for name in RELEASED["parameters"]}
        node.destroy_node()
    assert defaults == RELEASED["parameters"]
    for name, kind in RELEASED["topics"].items():
        assert topics[f"/uq_perception/{name}"] == kind


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_a_version_1_model_gives_the_released_outputs(stored, backend):
    """`cpu` runs the folder's ONNX graph, and `torch` its weights.safetensors."""
    if backend == "torch":
        needs.require("torch")
    with np.load(HERE / "expected_v1.npz") as expected:
        prediction = Estimator(stored / "model", backend)(expected["rgb"], CAMERA)
        found = {name: getattr(prediction, name) for name in MAPS}
        found["lower"], found["upper"] = prediction.interval(0.9)
        for name, values in found.items():
            assert_same(values, expected[f"{backend}_{name}"], name)
        assert prediction.novelty == pytest.approx(expected[f"{backend}_novelty"], abs=1e-3)


def test_a_version_1_model_can_be_exported_again(cli, stored, tmp_path):
    cli("export", "--model", stored / "model", "--out", tmp_path / "copy")
    with np.load(HERE / "expected_v1.npz") as expected:
        depth = Estimator(tmp_path / "copy", "cpu")(expected["rgb"], CAMERA).depth
        assert_same(depth, expected["cpu_depth"], "depth")


@pytest.mark.torch
def test_a_version_2_model_gives_the_released_outputs_and_objects_without_a_head(stored):
    with np.load(HERE / "expected_v2.npz") as expected:
        camera = Camera(*expected["intrinsics"], height_m=1.65, pitch_deg=0)
        prediction = Estimator(stored / "model_v2", "torch")(expected["rgb"], camera)
        for name in ("epistemic", "anomaly_score", "sky", "anomaly", "classes"):
            assert_same(getattr(prediction, name), expected[name], name)
        np.testing.assert_allclose(prediction.depth, expected["depth"], rtol=0.02)
    found = find_objects(*for_ranging(prediction), camera)
    assert any(NAMES[one.kind] == "vehicle" for one in found)


def test_a_version_1_bag_opens_whole_and_its_frames_give_its_outputs(cli, stored, tmp_path):
    with Bag(stored / "bag") as bag:
        messages = {topic: [r.message() for r in bag.records([topic])] for topic in bag.kinds}
    for name in RELEASED["topics"]:
        assert len(messages[f"/uq_perception/{name}"]) == 2
    cli("predict", stored / "bag", "--model", stored / "model", "--out", tmp_path / "out")
    for number, path in enumerate(sorted((tmp_path / "out").glob("*.npz"))):
        with np.load(path) as maps:
            for name in ("depth", "uncertainty", "depth_lower", "depth_upper"):
                recorded = image_array(messages[f"/uq_perception/{name}"][number])
                assert_same(maps[name], recorded, name)
    assert number == 1


@pytest.mark.torch
def test_a_version_1_side_learner_gives_the_released_estimates():
    from uq_perception import SideLearner

    learner = SideLearner.load(HERE / "side_learner_v1.safetensors", np.sin)
    released = {  # the uncertainty, the 90 % bounds and the epistemic score
        0.5: [0.04201, 0.4135, 0.54847, 0.08745],
        2.0: [0.21607, 0.57024, 1.26442, 0.08317],
        6.0: [0.34577, -0.822, 0.28887, 1.0],
    }
    for x, expected in released.items():
        estimate = learner(x)
        found = [estimate.uncertainty, *estimate.interval(0.9), estimate.epistemic]
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_version_1_self_calibration_is_restored_whole(tiny_model):
    saved = read_saved(HERE / "self_calibration_v1.json")
    (result,) = results_of(drive(1), tiny_model, UNKNOWN_MOUNT, saved)
    released = {
        "self_calibration": "restored",
        "measured_height_m": 1.198,
        "measured_pitch_deg": 3.918,
        "measured_roll_deg": 0.027,
        "measured_scale": 1.0,
        "bonnet_share": 0.09,
        "interval_factor": 1.13,
    }
    assert released.items() <= result.calibration.values.items()
