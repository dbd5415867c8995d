"""Whatever our own parsers are given, they soon give a result or one short PerceptionError."""

import json
import re
import time
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from support.calibrations import CLEAN, ECHOED, INI, KALIBR
from support.datasets import write_image
from support.frames import CAMERA, ENCODINGS, compressed_depth, scene, zstd_payload
from support.recordings import camera_at_10_hz, links, opened, record, scan, shifted
from uq_perception import Camera, PerceptionError
from uq_perception.io.messages.calibration_file import read_calibration
from uq_perception.io.messages.cloud import cloud_xyz
from uq_perception.io.messages.depth_image import image_depth_m
from uq_perception.io.messages.image import image_rgb
from uq_perception.model.folder import DEFAULT_MODEL
from uq_perception.model.inputs import graph_inputs
from uq_perception.model.manifest import read_manifest

TRIALS = 200
LIMIT_S = 3
LIMIT_BYTES = 200e6
WORDS = (
    *("", "0", "-1", "1e308", "1e-320", "1e999999", "nan", ".inf", "9" * 5000, "null", "true"),
    *("[", "[]", "{}", "[[1]]", '"', "'", "*a", "&a", "!!set", "2020-13-45", "\0", "\n", ",", "é"),
)
SIZES = (0, 1, 2, 3, 4, 7, 8, 12, 16, 24, 48, 96, 320, 960, 2**16, 2**31, 2**32 - 1)

pytestmark = pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")


@pytest.fixture
def rng():
    tracemalloc.start()
    yield np.random.default_rng(0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < LIMIT_BYTES


@pytest.fixture
def trial():
    """Runs one attempt. Over a test, some must give a result and some be refused."""
    refused = set()

    @contextmanager
    def attempt():
        start_s = time.process_time()
        try:
            yield
            refused.add(False)
        except PerceptionError as error:
            refused.add(True)
            assert len(str(error)) < 600  # noqa: PT017  (either outcome is right)
        assert time.process_time() - start_s < LIMIT_S

    yield attempt
    assert refused == {False, True}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def damaged(rng, data, reach=None):
    """Bytes that are cut short, or have a stretch in their first `reach` overwritten."""
    start = rng.integers(min(reach or len(data), len(data)))
    noise = pick(rng, [rng.bytes(1), rng.bytes(4), b"\xff" * 4, bytes(8), None])
    return data[:start] if noise is None else data[:start] + noise + data[start + len(noise) :]


def mistyped(rng, text):
    if rng.random() < 0.3:
        return damaged(rng, text.encode())
    word = pick(rng, list(re.finditer(r"[-\w.]+|\[[^][]*\]", text)))
    return (text[: word.start()] + pick(rng, WORDS) + text[word.end() :]).encode()


@pytest.mark.parametrize("text", [CLEAN, ECHOED, INI, KALIBR], ids=range(4))
def test_calibration_files(rng, trial, tmp_path, text):
    for _ in range(TRIALS):
        (tmp_path / "a").write_bytes(mistyped(rng, text))
        with trial():
            lens = read_calibration(tmp_path / "a").lens((640, 480), rectified=rng.random() < 0.5)
            assert isinstance(lens.pinhole, Camera)


def test_an_index(rng, trial, tmp_path):
    write_image(tmp_path / "a.png", scene(0, 16, 16))
    text = "image,fx,fy,cx,cy,height_m,pitch_deg,stamp,truth,pose\n" + "".join(
        f"a.png,20,20,8,8,1.5,0,{n / 10},lidar,1 0 0 0 0 1 0 0 0 0 1 {n}\n" for n in range(3)
    )
    for _ in range(TRIALS):
        (tmp_path / "index.csv").write_bytes(mistyped(rng, text))
        with trial():
            assert 0 < len(list(opened(tmp_path / "index.csv"))) <= 4


def test_a_manifest(rng, trial, tmp_path):
    fields = json.loads((DEFAULT_MODEL / "manifest.json").read_text()) | {"training": {}}
    fields["calibration"] |= {"probabilities": [0.01, 0.5, 0.99], "quantiles": [-2, 0, 2]}
    text = json.dumps(fields | {"input_sizes": [[182, 56]], "checksums": {}})
    for _ in range(3 * TRIALS):
        (tmp_path / "a").write_bytes(mistyped(rng, text).replace(b"nan", b"NaN"))
        with trial():
            manifest = read_manifest(tmp_path / "a")
            numbers = [*manifest.calibration.bounds(0.9), manifest.anomaly_threshold]
            assert np.isfinite(
                [*numbers, *graph_inputs(manifest, scene(), CAMERA)["camera"][0]]
            ).all()


def test_clouds(rng, trial):
    for _ in range(5 * TRIALS):
        cloud = scan(0, (1, 2, 3))
        cloud.width = 8
        cloud.row_step = 96
        cloud.data = rng.bytes(96)
        for _ in range(2):
            owner, names = pick(
                rng,
                [
                    (cloud, ("width", "height", "point_step", "row_step", "is_bigendian")),
                    (pick(rng, cloud.fields), ("offset", "datatype", "count")),
                ],
            )
            setattr(owner, pick(rng, names), pick(rng, SIZES))
        with trial():
            xyz_m = cloud_xyz(cloud)
            assert len(xyz_m) <= 96
            assert np.isfinite(xyz_m).all()


def test_image_layouts(rng, trial):
    encodings = (*ENCODINGS, "nv12", "nv24", "8UC3", "8UC513", "32FC1", "16UC1", "64FC4", "")
    for _ in range(15 * TRIALS):
        layout = {name: pick(rng, SIZES) for name in ("height", "width", "step", "is_bigendian")}
        size = min(layout["height"] * layout["step"] * pick(rng, (1, 2, 2, 3, 6)) // 2, 10**5)
        image = SimpleNamespace(encoding=pick(rng, encodings), data=bytes(size), **layout)
        with trial():
            assert image_rgb(image).shape[1:] == (image.width, 3)
        with trial():
            assert image_depth_m(image).shape == (image.height, image.width)


@pytest.mark.parametrize(
    ("read", "form", "data"),
    [
        (image_rgb, "zstd", zstd_payload(scene())),
        (image_rgb, "jpeg", cv2.imencode(".jpg", scene())[1].tobytes()),
        (image_rgb, "bayer_rggb8; png compressed", cv2.imencode(".png", scene())[1].tobytes()),
        (image_depth_m, "32FC1; compressedDepth", compressed_depth(scene()[..., 0] / 30, "32FC1")),
        (image_depth_m, "16UC1; compressedDepth rvl", compressed_depth(np.eye(9), "16UC1", True)),
    ],
    ids=range(5),
)
def test_compressed_images(rng, trial, read, form, data):
    for number in range(TRIALS):
        with trial():
            given = damaged(rng, data, pick(rng, (30, None))) if number else data
            assert np.isfinite(read(SimpleNamespace(format=form, data=given))).all()


@pytest.mark.parametrize("name", ["a.bag", "a/a.mcap", "a/a.db3"])
def test_bags(rng, trial, tmp_path, name):
    messages = [*camera_at_10_hz(2), ("/tf_static", links(0, "eye", roof=shifted()))]
    storage = "MCAP" if name.endswith("mcap") else "SQLITE3"
    record(tmp_path / name.split("/")[0], [*messages, ("/p", scan(0, (1, 2, 3)))], storage)
    data = (tmp_path / name).read_bytes()
    outside_pictures = np.r_[: len(data)][np.r_[:9000, -3000:0]]
    for number in range(TRIALS // 4):
        start = pick(rng, outside_pictures)
        path = tmp_path / f"{number}.{name.split('.')[1]}"
        path.write_bytes(data[:start] + damaged(rng, data[start:], 1))
        with trial():
            assert len(list(opened(path, with_truth=True))) <= 2
