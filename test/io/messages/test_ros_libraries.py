"""Our conversions, held to the libraries that other nodes read them with."""

import numpy as np
import pytest
from std_msgs.msg import Header

from support.frames import ENCODINGS, scene
from uq_perception.io.messages.image import image_rgb
from uq_perception.planning.clouds import POINT
from uq_perception.ros import conversions

pytestmark = pytest.mark.ros


@pytest.mark.cv_bridge
def test_cv_bridge_reads_our_images():
    from cv_bridge import CvBridge

    bridge = CvBridge()
    depth = np.random.default_rng(0).uniform(1, 80, (9, 13)).astype(np.float32)
    depth[0, :2] = np.inf, np.nan
    for pixels, encoding, expected in [
        (depth, "32FC1", depth),
        (depth[:, ::-1], "passthrough", depth[:, ::-1]),
        (depth > 40, "mono8", (depth > 40) * 255),
        (scene(), "bgr8", scene()[..., ::-1]),
    ]:
        message = conversions.image_message(Header(), pixels)
        np.testing.assert_array_equal(bridge.imgmsg_to_cv2(message, encoding), expected)


@pytest.mark.parametrize(
    "encoding", [*(e for e in ENCODINGS if e[:2] != "yu" and e != "uyvy"), "yuv422", "mono8"]
)
@pytest.mark.cv_bridge
def test_we_read_images_as_cv_bridge_does(encoding):
    from cv_bridge import CvBridge

    from support.rig import image

    bridge = CvBridge()
    message = image(scene(), encoding)
    np.testing.assert_allclose(image_rgb(message), bridge.imgmsg_to_cv2(message, "rgb8"), atol=2)


@pytest.mark.parametrize("count", [0, 5])
@pytest.mark.sensor_msgs_py
def test_sensor_msgs_py_reads_our_clouds(count):
    from sensor_msgs_py import point_cloud2

    points = np.arange(5 * count, dtype="<f4").view(POINT)
    read = point_cloud2.read_points(conversions.cloud_message(Header(), points))
    assert read.dtype.names == ("x", "y", "z", "rgb", "uncertainty")
    assert read.tolist() == points.tolist()
