import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.datasets import write_image
from support.frames import scene
from uq_perception import Estimator
from uq_perception.cli.main import main
from uq_perception.geometry.camera import camera_from_fov

CALIBRATION = Path(__file__).parents[2] / "config" / "example_camera.yaml"


@pytest.fixture
def images(tmp_path):
    for seed in range(2):
        write_image(tmp_path / "images" / f"{seed}.png", scene(seed))
    return tmp_path / "images"


def test_predict_gives_the_same_from_images_and_from_their_bag(cli, images, tiny_model, tmp_path):
    cli("to-bag", images, "--fov", 80, "--out", tmp_path / "bag")
    expected = Estimator(tiny_model)(scene(1), camera_from_fov(80, 320, 96))
    for name, source in (("a", (images, "--fov", 80)), ("b", (tmp_path / "bag",))):
        cli("predict", *source, "--model", tiny_model, "--out", tmp_path / name)
        _, second = json.loads((tmp_path / name / "frames.json").read_text())
        with np.load(tmp_path / name / second["file"]) as maps:
            np.testing.assert_array_equal(maps["depth"], expected.depth)
            np.testing.assert_array_equal(maps["depth_upper"], expected.interval(0.9)[1])
        assert (
            cv2.imread(str((tmp_path / name / second["file"]).with_suffix(".jpg"))).shape[1] == 1240
        )


def test_mistakes_get_one_line_and_leave_nothing(cli, images, tiny_model, tmp_path):
    (tmp_path / "junk.bag").write_text("not a bag")
    (tmp_path / "junk.mp4").write_text("not a video")
    before = set(tmp_path.iterdir())
    tail = ("--model", tiny_model, "--out", tmp_path / "out")
    cli("predict", images, *tail, fails="give --camera-info YAML or --fov")
    cli("predict", images, "--fov", 200, *tail, fails="1 to 170 degrees")
    cli(
        "predict",
        images,
        "--camera-info",
        CALIBRATION,
        *tail,
        fails="is for 1242 x 375",
    )
    cli("predict", tmp_path / "nowhere", *tail, fails="does not exist")
    cli("predict", tmp_path / "junk.bag", *tail, fails="cannot read")
    cli("predict", tmp_path / "junk.mp4", *tail, fails="not a video")
    cli("to-bag", images, "--fov", 80, "--out", images, fails="already exists")
    (images / "2.png").write_bytes((images / "1.png").read_bytes()[:999])
    cli("predict", images / "2.png", "--fov", 80, *tail, fails="2.png: the image is undecodable")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--camera-height", "1,4", "'1,4' is not a number such as 0.5"),
        ("--camera-pitch", "nan", "'nan' is not a number"),
        ("--every", "0", "not a number over 0"),
        ("--start", "-1", "not a number of 0 or more"),
        ("--scale", "2", "not a number from 0.05 to 1"),
    ],
)
def test_a_bad_number_in_a_flag_is_named(capsys, flag, value, cause):
    with pytest.raises(SystemExit, match="2"):
        main(["predict", "input", "--out", "out", flag, value])
    assert re.search(f"{flag}: .*{cause}", capsys.readouterr().err)


@pytest.mark.ros
def test_the_demo_without_an_input_renders_a_drive(cli, tiny_model, tmp_path, caplog):
    span = "--start", 1, "--duration", 0.2
    printed = cli("demo", "--model", tiny_model, *span, "--out", tmp_path / "o")
    assert "rendered street scene" in caplog.text
    assert "What to try next" in printed
    assert re.search(r"0.0 s  .*~/stop is (true|false)", printed)
    assert cv2.VideoCapture(str(tmp_path / "o" / "preview.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 2
    assert cv2.imread(str(tmp_path / "o" / "preview.png")).std() > 30
