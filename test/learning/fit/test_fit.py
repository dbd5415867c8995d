"""The command, whole. The quick tests run the real weights at a small input size."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from support.datasets import write_index
from support.depth_nets import hub_folder
from support.frames import LENSES, assert_alike
from support.other_camera import RANGE_FACTOR, as_other_camera, with_scan
from support.small_training import BRIEF, configure
from support.stand_ins import Spoilt, write_stand_in
from uq_perception import Estimator
from uq_perception.depth import bars
from uq_perception.geometry.camera import mounted
from uq_perception.geometry.images import resize_image
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.rectify import Lens
from uq_perception.inference.onnx_graph import open_session
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.rectified import as_network_sees
from uq_perception.io.sample import LidarSweep
from uq_perception.io.sources import open_source
from uq_perception.learning.fit import refit
from uq_perception.learning.train.store import write_model
from uq_perception.model.folder import ModelFolder
from uq_perception.model.manifest import write_manifest
from uq_perception.nets.network import ThirdPartyDepth, load_heads
from uq_perception.tools.demo.street import open_street
from uq_perception.tools.evaluate.tally import Tally


@pytest.fixture(scope="module")
def frames():
    return [replace(sample, sky=None) for sample in open_street(10)]


@pytest.fixture
def quick(cli, tmp_path, monkeypatch):
    """Runs `fit`, and gives what it printed."""
    configure(monkeypatch, tmp_path / "cache", BRIEF)
    base = ModelFolder(shutil.copytree(ModelFolder().path, tmp_path / "base"))
    small_and_wary = base.manifest.changed(input_sizes=[(182, 56)], novelty_threshold=0.2)
    write_manifest(small_and_wary, base.path / "manifest.json")

    def run(data, *flags, fails=None):
        where = ("--model", base.path, "--out", tmp_path / "out")
        return cli("fit", "--data", data, "--steps", 2, *where, *flags, fails=fails)

    return run


def test_the_scale_is_corrected_once_whatever_height_is_given(quick, frames, tmp_path):
    longer = [replace(sample, depth_m=1.5 * sample.depth_m) for sample in frames]
    write_samples(map(with_scan, longer), tmp_path / "bag")
    text = quick(tmp_path / "bag")
    assert "Depth is scaled by" in text
    assert "Licence of the default weights: non-commercial use only" in text
    terms = (ModelFolder(path).file("LICENSE.md").read_text() for path in (None, tmp_path / "out"))
    assert len(set(terms)) == 1
    estimator = Estimator(tmp_path / "out")
    sample = longer[4]
    near = (sample.depth_m > 0) & (sample.depth_m < 80)
    for height_m in (None, 2.5):
        depth_m = estimator(sample.rgb, replace(sample.camera, height_m=height_m)).depth
        assert np.median(depth_m[near] / sample.depth_m[near]) == pytest.approx(1, abs=0.05)
    assert cv2.imread(str(tmp_path / "out" / "overlay.jpg")).shape == (3 * 386, 1280, 3)
    assert not list((tmp_path / "cache").iterdir())
    page = (tmp_path / "out" / "report.html").read_text()
    assert text.splitlines()[0] in page[: page.index("<h2>")]
    assert page.count("data:image/jpeg") == 1 + 3  # the overlay, and the worst frames
    assert "report.html" not in ModelFolder(tmp_path / "out").manifest.checksums


@pytest.mark.slow
@pytest.mark.usefixtures("no_graphs")
def test_crops_of_two_frames_are_not_taken_for_five_stretches(quick, frames, tmp_path):
    def crop(number):
        sample = frames[9 * (number % 2)]
        part = np.s_[:, number : number + 810]
        cut = {name: getattr(sample, name)[part] for name in ("rgb", "depth_m")}
        return replace(sample, drive=str(number), **cut)

    assert "are not independent" in quick(write_index(tmp_path / "set", map(crop, range(10))))
    assert json.loads((tmp_path / "out" / "fit.json").read_text())["places"] <= 2
    assert ModelFolder(tmp_path / "out").manifest.calibration.drives <= 2


@pytest.mark.slow
@pytest.mark.usefixtures("no_graphs")
def test_without_depth_only_what_is_normal_changes(quick, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(bars, "MIN_SLENDERNESS", np.inf)  # bars go by the anomaly mask
    write_samples([replace(sample, depth_m=None) for sample in frames], tmp_path / "bag")
    assert "the intervals are not calibrated" in quick(tmp_path / "bag")
    report = json.loads((tmp_path / "out" / "fit.json").read_text())
    assert (report["before"]["unfamiliar"], report["after"]["unfamiliar"]) == (1, 0)
    assert ModelFolder(tmp_path / "out").manifest.calibration.drives == 0
    before, after = (
        Estimator(tmp_path / name, "torch")(frames[0].rgb, frames[0].camera)
        for name in ("base", "out")
    )
    np.testing.assert_array_equal(after.depth, before.depth)
    np.testing.assert_array_equal(after.uncertainty, before.uncertainty)


@pytest.mark.slow
def test_a_hub_nets_depth_comes_out_unchanged_on_every_backend(quick, cli, frames, tmp_path):
    hub_folder("depth_anything", tmp_path / "net")
    text = quick(write_index(tmp_path / "set", frames), "--depth-model", tmp_path / "net")
    assert "Depth is unchanged" in text
    assert "follows the truth poorly" in text  # as random weights do

    model = ModelFolder(tmp_path / "out")
    sample = frames[0]
    image = resize_image(sample.rgb, model.manifest.depth_net_size)[None]
    (own_m,) = open_session(model.file("depth_net.onnx")).run(None, {"net_image": image})
    ours = Estimator(model.path, "cpu")(sample.rgb, sample.camera)
    expected_m = cv2.resize(own_m[0, 0].clip(min=0.01), (828, 250))
    np.testing.assert_allclose(ours.depth[~ours.sky], expected_m[~ours.sky], rtol=1e-3)
    assert_alike(Estimator(model.path, "torch")(sample.rgb, sample.camera), ours, 2e-3)
    if find_spec("tensorrt_rtx"):
        calibration = ModelFolder().path.parents[1] / "config" / "example_camera.yaml"
        cli(
            "build-engine", "--model", model.path, "--camera-info", calibration, "--out", model.path
        )
        assert len(list(model.path.glob("*.engine"))) == 1


def test_refusals_name_the_cause_and_leave_nothing(quick, frames, tmp_path):
    few = write_index(tmp_path / "few", frames[:3])
    quick(few, fails="needs at least 10 frames, and the data has 3")
    quick(few, "--input-bgr", fails="need --depth-model")
    quick(few, "--own-data-only", fails="is not known to be free of the default weights")
    backwards = np.diag([-1.0, 1, -1, 1])
    scans = [with_scan(sample) for sample in frames]
    wrong = [
        replace(s, scan=LidarSweep(s.scan.points, backwards @ s.scan.camera_from_lidar))
        for s in scans
    ]
    write_samples(wrong, tmp_path / "bag")
    quick(tmp_path / "bag", fails="check that TF leads to the camera's optical frame")
    quick(tmp_path / "bag", "--depth-model", tmp_path / "none.onnx", fails="none.onnx")
    assert not list(tmp_path.glob("*out*"))


def test_a_raw_frame_and_its_scan_meet_in_the_rectified_camera(frames):
    sample = with_scan(frames[0])
    raw = replace(sample.camera, distortion=LENSES["plumb_bob"])
    lens = Lens(mounted(raw, Mount()), mounted(sample.camera, Mount()))
    ready = as_network_sees(replace(sample, camera=raw, lens=lens))
    assert ready.camera == sample.camera
    assert not np.array_equal(ready.rgb, sample.rgb)
    np.testing.assert_allclose(ready.depth_m[200], frames[0].depth_m[200], rtol=1e-4)


@pytest.fixture(scope="module")
def drives(data):
    """Twenty frames of five test drives to fit throwaway models on, and some of the others'."""
    samples = list(open_source(data / "kitti_test", CameraFlags()))
    some = ("0009", "0020", "0027", "0036", "0046")
    others = [sample for sample in samples if not sample.drive.endswith(some)]
    return [sample for sample in samples if sample.drive.endswith(some)], others[::2]


@pytest.fixture
def brief(monkeypatch, tmp_path, no_graphs):
    """Fewer views, stretches and frames a step, and no graph before it is needed."""
    configure(monkeypatch, tmp_path / "cache", replace(BRIEF, batch_size=3))
    monkeypatch.setattr(refit, "STRETCHES", 3)


def scores(estimator, samples):
    tally = Tally("")
    for sample in samples:
        tally.add(replace(sample, kitti=False), estimator(sample.rgb, sample.camera), None)
    return tally.summary()["metrics"]


@pytest.mark.slow
@pytest.mark.usefixtures("brief")
def test_another_vehicles_bag_gets_the_default_models_accuracy(cli, drives, estimator, tmp_path):
    write_samples((with_scan(as_other_camera(sample)) for sample in drives[0]), tmp_path / "bag")
    cli("fit", "--data", tmp_path / "bag", "--steps", 40, "--out", tmp_path / "model")
    fitted = scores(Estimator(tmp_path / "model", "torch"), map(as_other_camera, drives[1]))
    assert fitted["d1"] > scores(estimator, drives[1])["d1"] - 0.03
    assert 0.9 < fitted["coverage90"] < 0.985  # two seconds of road earn wide intervals
    report = json.loads((tmp_path / "model" / "fit.json").read_text())
    assert report["before"]["median_scale"] == pytest.approx(1 / RANGE_FACTOR, abs=0.03)


@pytest.mark.slow
@pytest.mark.usefixtures("brief")
@pytest.mark.filterwarnings("ignore")  # of tracing
def test_heads_on_a_metric3d_stand_in_cover_and_rank(cli, drives, tmp_path):
    sample = drives[0][0]
    data = write_index(tmp_path, drives[0])
    net = write_stand_in("metric3d", Spoilt(sample), sample, tmp_path / "net.onnx", opset=17)
    flags = ("--depth-model", net, "--depth-preset", "metric3d-v2", "--steps", 40)
    base = ModelFolder(shutil.copytree(ModelFolder().path, tmp_path / "base"))
    write_manifest(base.manifest.changed(input_sizes=[(644, 196)]), base.path / "manifest.json")
    cli("fit", "--data", data, *flags, "--model", base.path, "--out", tmp_path / "model")
    fitted = scores(Estimator(tmp_path / "model"), drives[1])
    assert 0.85 < fitted["coverage90"] < 0.95
    assert fitted["ause_rel"] < fitted["ause_rel_by_depth"] / 2

    model = ModelFolder(tmp_path / "model")
    heads = load_heads(base)
    heads.depth = ThirdPartyDepth(1.0)
    (unfitted := tmp_path / "unfitted").mkdir()
    shutil.copy(model.file("depth_net.onnx"), unfitted)
    kept = {"calibration": base.manifest.calibration, "prototypes": base.manifest.prototypes}
    write_model(unfitted, heads, model.manifest.changed(**kept))
    before = scores(Estimator(unfitted, "torch"), drives[1])
    assert before["coverage90"] < 0.85
    assert before["ause_rel"] > fitted["ause_rel"] + 0.03
