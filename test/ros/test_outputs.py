import time

import cv2
import numpy as np
import pytest

from support.frames import CAMERA, scene, stamped
from support.rig import image, info, until, values, xyz
from uq_perception import Camera, Estimator
from uq_perception.io.messages.image import image_array
from uq_perception.ros.outputs import OUTPUTS


def test_every_topic_equals_the_estimator_with_the_real_model(rig, real_model, estimator, street):
    sample = street[0]
    mount = {"camera_height": 1.65, "camera_pitch": 0}
    node = rig(OUTPUTS, model=str(real_model), confidence=0.8, **mount).connect()
    answers = node.serve(image(sample.rgb), info(sample.camera, sample.rgb.shape[1::-1]))

    expected = estimator(sample.rgb, sample.camera)
    lower, upper = expected.interval(0.8)
    for topic, encoding, pixels in [
        ("depth", "32FC1", expected.depth),
        ("uncertainty", "32FC1", expected.uncertainty),
        ("depth_lower", "32FC1", lower),
        ("depth_upper", "32FC1", upper),
        ("epistemic", "32FC1", expected.epistemic),
        ("anomaly_score", "32FC1", expected.anomaly_score),
        ("sky_mask", "mono8", expected.sky * 255),
        ("anomaly_mask", "mono8", expected.anomaly * 255),
        ("classes", "mono8", expected.classes),
        ("class_confidence", "32FC1", expected.class_confidence),
        ("image", "rgb8", sample.rgb),
    ]:
        assert answers[topic].encoding == encoding
        np.testing.assert_array_equal(image_array(answers[topic]), pixels, topic)
    assert np.isposinf(expected.depth).any()
    assert answers["preview"].encoding == "rgb8"
    for topic in OUTPUTS:
        frame = "eye_road" if topic in ("scan", "occupancy") else "eye"
        assert stamped(answers[topic]).header.frame_id == frame
    status = values(answers["status"])
    assert float(status["novelty"]) == pytest.approx(expected.novelty, abs=1e-4)
    assert status["trusted"] == str(expected.trusted).lower()
    assert float(status["latency_ms"]) > 0


def test_only_subscribed_outputs_are_made(rig):
    node = rig(["sky_mask"]).connect()
    assert values(node.serve(image(scene()), info())["status"])["outputs"] == "sky_mask"


def test_a_model_with_no_class_head_publishes_no_classes(rig, tiny_model_v1):
    node = rig(["depth", "classes", "class_confidence"], model=str(tiny_model_v1)).connect()
    assert values(node.status(image(scene()), info()))["outputs"] == "depth"


def test_output_scale_shrinks_the_maps_and_their_camera_info(rig, tiny_model):
    node = rig(["depth", "image", "camera_info"], output_scale=0.5).connect()
    answers = node.serve(image(scene()), info())
    out = answers["camera_info"]
    assert (out.width, out.height, answers["image"].width) == (160, 48, 160)
    assert list(out.k) == [100, 0, 79.5, 0, 100, 23.5, 0, 0, 1]
    assert list(out.p) == [100, 0, 79.5, 0, 0, 100, 23.5, 0, 0, 0, 1, 0]
    assert not any(out.d)
    full = Estimator(tiny_model)(scene(), CAMERA).depth
    np.testing.assert_allclose(
        image_array(answers["depth"]), cv2.resize(full, (160, 48)), rtol=0.02
    )


def test_the_bonnet_gets_no_answer(rig, tmp_path):
    mask = np.zeros((96, 320), np.uint8)
    mask[80:] = 255
    cv2.imwrite(str(tmp_path / "bonnet.png"), mask)
    node = rig(["depth", "points"], bonnet_mask=str(tmp_path / "bonnet.png")).connect()
    answers = node.serve(image(scene()), info())
    np.testing.assert_array_equal(np.isnan(image_array(answers["depth"])), mask > 0)
    _, y, z = xyz(answers["points"]).T
    assert 70 < (y / z * CAMERA.fy + CAMERA.cy).max() < 80
    square = node.status(image(scene(0, 96, 96)), info(Camera(99, 99, 48, 48), (96, 96)))
    assert "bonnet_mask is 320 x 96" in square.message


def test_outputs_are_reliable(rig):
    """RViz asks for reliable delivery, and shows nothing of a best-effort publisher."""
    from rclpy.qos import ReliabilityPolicy

    node = rig().connect()
    for topic in OUTPUTS:
        name = f"{node.namespace}/uq_perception/{topic}"
        (offer,) = until(lambda name=name: node.probe.get_publishers_info_by_topic(name))
        assert offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE


def test_a_large_map_is_converted_without_a_check_of_each_byte():
    from std_msgs.msg import Header

    from uq_perception.ros.conversions import image_message

    start_s = time.process_time()
    message = image_message(Header(), np.zeros((2160, 3840), np.float32))
    assert time.process_time() - start_s < 0.5  # the check would take several seconds
    assert len(message.data) == 2160 * 3840 * 4
