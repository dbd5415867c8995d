import pytest

from support.calibrations import CLEAN, ECHOED, INI, KALIBR
from uq_perception import PerceptionError
from uq_perception.io.messages.calibration_file import read_calibration


def read(folder, text):
    (folder / "camera.yaml").write_bytes(text.encode())
    return read_calibration(folder / "camera.yaml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + CLEAN.replace(": {", ": !!opencv-matrix {"),
        CLEAN.replace(": ", ":\t").replace(", ", ",\t"),
        ECHOED,
        ECHOED.lower(),
        INI,
        INI.replace("\n", "\r"),
        "\ufeff" + INI.replace("\n", " \r\n"),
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
        ("a: [", "not valid YAML"),
        (CLEAN + "made: 2020-13-45", "not valid YAML"),
        (INI.replace("305", ""), "camera_matrix must be 9 numbers, not 8"),
        (KALIBR.replace("pinhole", "Omni"), "omni-radtan model has no equal"),
        (CLEAN.replace("440, ", ""), "camera_matrix must be 9 numbers, not 8"),
        (CLEAN.replace("440", "wide"), "camera_matrix must be 9 numbers, not 'wide'"),
        (CLEAN.replace("640", ".nan"), "image_width must be a whole number of pixels, not nan"),
        (INI.replace("640", "640.5"), "image_width must be a whole number of pixels, not '640.5'"),
        (KALIBR.replace("437, ", ""), "intrinsics must be 4 numbers, not 3"),
        (ECHOED.replace("x_offset: 0", "x_offset: -1"), "roi.x_offset: .* greater than or equal"),
        (CLEAN.replace("image_width", "w"), "image_width and image_height are missing"),
        ("image_width: 640\nimage_height: 480", "both missing or zero"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, cause):
    with pytest.raises(PerceptionError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "model"), [("radtan", "plumb_bob"), ("equidistant", "equidistant")]
)
def test_kalibrs_camchain(tmp_path, name, model):
    lens = read(tmp_path, KALIBR.replace("radtan", name)).lens((640, 480), rectified=False)
    assert (lens.source.fx, lens.source.cy, lens.source.distortion_model) == (440, 243, model)
    assert lens.source.distortion[:4] == (-0.36, 0.11, 0.001, 0)


@pytest.mark.parametrize(
    ("first", "names"), [(KALIBR, ("cam0", "cam1")), (INI, ("stereo/left", "stereo/right"))]
)
def test_one_camera_of_several_is_chosen_by_name_or_by_topic(tmp_path, first, names):
    second = first.replace("440", "450").replace("cam0", "cam1").replace("left", "right")
    with pytest.raises(PerceptionError, match=f"it holds {', '.join(names)}; add #"):
        read(tmp_path, first + second)
    assert read_calibration(f"{tmp_path}/camera.yaml#{names[1].split('/')[-1]}").k[0] == 450
    assert read_calibration(tmp_path / "camera.yaml", "/stereo/left/image/compressed").k[0] == 440


def test_real_calibrations_open(data):
    infos = [read_calibration(path) for path in sorted((data / "camera_info").glob("*.yaml"))]
    sources = [info.lens(info.size, rectified=False).source for info in infos]
    assert [round(camera.fx) for camera in sources] == [348, 1502, 1179, 439]
    assert [len(camera.distortion) for camera in sources] == [4, 8, 0, 5]
