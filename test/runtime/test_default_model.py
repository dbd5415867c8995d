"""The real weights."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from uq_perception import Estimator
from uq_perception.runtime.camera import scaled
from uq_perception.runtime.graph import OUTPUTS, graph_inputs
from uq_perception.runtime.model_folder import ONNX_FULL, ONNX_MIXED, ModelFolder


def assert_alike(ours, theirs, tolerance):
    assert (ours.sky != theirs.sky).mean() < tolerance
    both = ~ours.sky & ~theirs.sky
    for name in ("depth", "uncertainty"):
        np.testing.assert_allclose(
            getattr(ours, name)[both], getattr(theirs, name)[both], tolerance
        )
    for name in ("epistemic", "anomaly_score", "novelty"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)


def test_the_cpu_backend_matches_torch(real_model, estimator, street):
    pytest.importorskip("torch")
    reference, sample = Estimator(real_model, "torch"), street[0]
    for rgb in (sample.rgb, sample.rgb[:, 240:590]):  # two of the graph's input sizes
        assert_alike(estimator(rgb, sample.camera), reference(rgb, sample.camera), 1e-3)


@pytest.mark.gpu
def test_tensorrt_matches_the_cpu_backend(real_model, estimator, street):
    try:
        from uq_perception.runtime.backends.cuda import gpu_name

        gpu_name()
    except Exception as error:
        pytest.skip(f"needs a GPU and cuda-bindings: {error}")
    gpu = Estimator(real_model, "tensorrt")
    for sample in street:
        assert_alike(gpu(sample.rgb, sample.camera), estimator(sample.rgb, sample.camera), 0.05)


def test_the_mixed_precision_graph_stays_close(real_model, street):
    import onnxruntime

    folder, sample = ModelFolder(real_model), street[0]
    inputs = graph_inputs(sample.rgb, sample.camera, (644, 196), 374, 1.65)
    full, mixed = (
        onnxruntime.InferenceSession(str(folder.onnx(name))).run(OUTPUTS, inputs)
        for name in (ONNX_FULL, ONNX_MIXED)
    )
    assert folder.onnx(ONNX_MIXED).stat().st_size < 0.65 * folder.onnx(ONNX_FULL).stat().st_size
    for name, ours, theirs in zip(OUTPUTS, mixed, full, strict=True):
        assert np.abs(ours - theirs).mean() < 0.01, name


def test_the_rendered_street_is_understood(estimator, street):
    sample = street[0]
    prediction = estimator(sample.rgb, sample.camera)
    near = (sample.depth_m > 0) & (sample.depth_m < 40)
    assert np.median(prediction.depth[near] / sample.depth_m[near]) == pytest.approx(1, abs=0.2)
    assert (prediction.sky == (sample.sky == 1)).mean() > 0.95


def test_a_resized_or_cropped_frame_gives_the_same_metres(estimator, kitti):
    rgb, camera = kitti[0].rgb, kitti[0].camera
    whole = np.where(kitti[0].depth_m > 0, estimator(rgb, camera).depth, np.nan)
    for size in ((621, 188), (2484, 750)):
        other = scaled(camera, size[0] / 1242, size[1] / 375)
        depth = estimator(cv2.resize(rgb, size), other, output_size=(1242, 375)).depth
        assert np.nanmedian(np.abs(depth / whole - 1)) < 0.05, size
    for top, left, right in ((23, 13, 1229), (0, 300, 966), (60, 100, 900), (0, 370, 870)):
        other = replace(camera, cx=camera.cx - left, cy=camera.cy - top)
        depth = estimator(rgb[top:, left:right], other).depth
        assert np.nanmedian(depth / whole[top:, left:right]) == pytest.approx(1, abs=0.05), left


def test_a_grey_frame_gives_sound_depth(estimator, kitti):
    sample = kitti[0]
    grey = cv2.cvtColor(cv2.cvtColor(sample.rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    measured = (sample.depth_m > 0) & (sample.depth_m < 80)
    ratio = estimator(grey, sample.camera).depth[measured] / sample.depth_m[measured]
    assert np.mean(np.maximum(ratio, 1 / ratio) < 1.25) > 0.8
