import cv2
import numpy as np
import pytest

from support.frames import CAMERA, LENSES, distorted, scene
from uq_perception import Camera, PerceptionError
from uq_perception.geometry.camera import camera_from_fov, scaled
from uq_perception.geometry.images import resize_image
from uq_perception.geometry.rectify import covering_lens, rectification, unrectification
from uq_perception.model.graph import input_size


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fx": 0}, "fx must be a positive"),
        ({"fy": -3}, "fy must be a positive"),
        ({"cx": float("nan")}, "cx must be a finite"),
        ({"cy": None}, "cy must be a finite"),
        ({"height_m": 0}, "height_m must be a positive"),
        ({"height_m": 165}, "height_m must be from 0 to 10 metres, not 165"),
        ({"pitch_deg": 90}, "pitch_deg must be from -60 to 60 degrees"),
        ({"roll_deg": float("nan")}, "roll_deg must be a finite"),
        ({"distortion": 0.1}, "list of numbers"),
        ({"distortion": [0.1, 0.2]}, "takes 5 coefficients"),
        ({"distortion": [0.1] * 4, "distortion_model": "omni"}, "unknown distortion model"),
    ],
)
def test_bad_intrinsics_are_refused(changes, cause):
    with pytest.raises(PerceptionError, match=cause):
        Camera(**{"fx": 700, "fy": 700, "cx": 600, "cy": 170} | changes)


def test_ninety_degrees_is_half_the_width():
    camera = camera_from_fov(90, 2048, 1024)
    assert (camera.fx, camera.cx, camera.cy) == pytest.approx((1024, 1023.5, 511.5))


@pytest.mark.parametrize("seed", range(10))
def test_a_resized_spot_lies_where_the_scaled_camera_says(seed):
    rng = np.random.default_rng(seed)
    (width, height), size = rng.integers(300, 900, 2), tuple(rng.integers(90, 400, 2).tolist())
    cx, cy = rng.uniform(0.3, 0.7, 2) * (width, height)
    u, v = np.meshgrid(np.arange(width), np.arange(height))
    spot = resize_image(np.exp(-((u - cx) ** 2 + (v - cy) ** 2) / 800), size)
    moments, camera = (
        cv2.moments(spot),
        scaled(Camera(1, 1, cx, cy), size[0] / width, size[1] / height),
    )
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert centre == pytest.approx((camera.cx, camera.cy), abs=0.05)


def test_the_input_size_follows_the_shape_and_the_field_of_view():
    def chosen(fov_deg, *frame, sizes=((644, 196), (574, 322), (448, 252), (406, 406)), **how):
        camera = camera_from_fov(fov_deg, *frame)
        return input_size(sizes, frame, camera, 374, **{"levelled": False} | how)

    assert chosen(81, 1242, 375) == (644, 196)
    assert chosen(120, 3840, 2160) == chosen(75, 640, 360) == (574, 322)
    assert chosen(50, 1920, 1080) == (448, 252)
    others = [(574, 322), (406, 406), (350, 196)]
    assert chosen(50, 1920, 1080, sizes=others, levelled=True) == (574, 322)


@pytest.mark.parametrize("model", LENSES)
def test_to_a_pinhole_view_and_back_is_the_identity(model):
    lens = Camera(215, 212, 163, 45, distortion_model=model, distortion=LENSES[model])
    raw = distorted(scene(), CAMERA, lens)
    covering = covering_lens(lens, (320, 96))
    back = unrectification(covering, (320, 96), (320, 96))
    again = back(rectification(covering, (320, 96), (320, 96))(raw))
    assert back.unseen.mean() < 0.02
    assert np.abs(again - raw.astype(int))[~back.unseen].max() <= 3
