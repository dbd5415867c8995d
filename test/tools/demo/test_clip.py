"""How much of a dashcam's video the demo takes."""

import numpy as np
import pytest

from uq_perception.geometry.camera import camera_from_fov, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.io.recording import Recording, Span
from uq_perception.io.sample import Sample
from uq_perception.tools.demo.clip import MAX_PIXELS, shortened, shrunk


@pytest.mark.parametrize(
    ("asked", "first", "frames"),
    [
        (Span(), 0, 100),
        (Span(start_s=20), 600, 100),
        (Span(duration_s=30), 0, 300),
        (Span(every_s=1), 0, 60),
        (Span(duration_s=2, every_s=0.01), 0, 60),
    ],
)
def test_a_minute_at_30_hz_is_cut_only_where_no_flag_says_otherwise(asked, first, frames):
    video = Recording("dashcam", np.arange(1800) * 10**9 // 30, None)
    part = shortened(video.within(asked), asked)
    assert (part.numbers[0], len(part)) == (first, frames)


def test_a_large_frame_shrinks_and_keeps_its_field_of_view():
    large = Sample("frame", np.zeros((1080, 1920, 3), np.uint8), camera_from_fov(70, 1920, 1080))
    small = shrunk(large)
    size = image_size(small.rgb)
    assert size[0] * size[1] == pytest.approx(MAX_PIXELS, rel=0.01)
    view_rad = view_angles_rad(large.camera, 1920, 1080)
    assert view_angles_rad(small.camera, *size) == pytest.approx(view_rad, abs=1e-3)
