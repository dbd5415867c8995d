import pytest

from uq_perception import PerceptionError
from uq_perception.messages.calibration_file import read_calibration

CLEAN = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [440, 0, 305, 0, 437, 243, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.36, 0.11, 1e-3, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [393, 0, 322, 0, 0, 393, 241, 0, 0, 0, 1, 0]}
"""
ECHOED = """header: {frame_id: camera}
height: 480
width: 640
distortion_model: "plumb_bob"
D: [-0.36, 0.11, 0.001, 0.0, 0.0]
K: [440.0, 0.0, 305.0, 0.0, 437.0, 243.0, 0.0, 0.0, 1.0]
P: [393.0, 0.0, 322.0, 0.0, 0.0, 393.0, 241.0, 0.0, 0.0, 0.0, 1.0, 0.0]
binning_x: 0
roi: {x_offset: 0, y_offset: 0, height: 0, width: 0, do_rectify: False}
---
"""


def read(folder, text):
    (folder / "camera.yaml").write_bytes(text.encode())
    return read_calibration(folder / "camera.yaml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + CLEAN.replace(": {", ": !!opencv-matrix {"),
        ECHOED,
        ECHOED.lower(),
    ],
)
def test_every_usual_form_gives_the_same_lens(tmp_path, text):
    lens = read(tmp_path, text).lens((640, 480), rectified=False)
    assert (lens.source.fx, lens.source.cy, lens.pinhole.fx) == (440, 243, 393)
    assert lens.source.distortion == (-0.36, 0.11, 0.001, 0, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no camera calibration"),
        ("a: [", "not valid UTF-8 YAML"),
        (CLEAN.replace("440, ", ""), "camera_matrix has 8 numbers"),
        (CLEAN.replace("440", "wide"), "camera_matrix must hold numbers"),
        (CLEAN.replace("640", ".nan"), "image_width must hold numbers"),
        (CLEAN.replace("image_width", "w"), "image_width and image_height are missing"),
        ("image_width: 640\nimage_height: 480", "both missing or zero"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, cause):
    with pytest.raises(PerceptionError, match=cause):
        read(tmp_path, text)


def test_real_calibrations_open(data):
    infos = [read_calibration(path) for path in sorted((data / "camera_info").glob("*.yaml"))]
    sources = [info.lens(info.size, rectified=False).source for info in infos]
    assert [round(camera.fx) for camera in sources] == [348, 1502, 1179, 439]
    assert [len(camera.distortion) for camera in sources] == [4, 8, 0, 5]
