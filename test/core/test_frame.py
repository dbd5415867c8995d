from support.frames import CAMERA, scene
from uq_perception.core.frame import Frame
from uq_perception.geometry.rectify import Lens


def test_a_frame_that_is_stamped_zero_has_the_time_at_which_it_came():
    stamps_ns = 0, 3 * 10**9
    frames = (
        Frame(scene(), Lens(CAMERA, CAMERA), stamp_ns=s, received_ns=5 * 10**9) for s in stamps_ns
    )
    assert [frame.time_s for frame in frames] == [5, 3]
