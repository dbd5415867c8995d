import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import uq_perception
from support.frames import CAMERA, LENSES, scene
from uq_perception import Camera, Estimator, PerceptionError
from uq_perception.geometry.camera import scaled


@pytest.fixture(scope="module")
def tiny(tiny_model):
    return Estimator(tiny_model)


def test_the_public_names():
    assert sorted(uq_perception.__all__) == [
        "Camera",
        "Estimate",
        "Estimator",
        "PerceptionError",
        "Prediction",
        "SideLearner",
    ]


@pytest.mark.parametrize("folder", ["tiny_model", "tiny_model_v1"])
def test_either_architecture_gives_hand_worked_values(request, folder):
    tiny = Estimator(request.getfixturevalue(folder))
    rgb = np.full((196, 644, 3), 51, np.uint8)
    rgb[:98, :, 2] = 255
    prediction = tiny(rgb, Camera(748, 748, 322, 98))  # twice the canonical focal length

    lower, upper = prediction.interval(0.9)
    assert prediction.depth[150, 9] == pytest.approx(20)
    assert prediction.uncertainty[150, 9] == pytest.approx(20 * 0.1 * 1.5)
    assert lower[150, 9] == pytest.approx(20 * np.exp(-1.6 * 0.15))
    assert upper[150, 9] == pytest.approx(20 * np.exp(1.4 * 0.15))
    assert (prediction.novelty, prediction.unfamiliar) == (pytest.approx(0.2, abs=1e-4), False)
    assert prediction.sky[9, 9]
    assert prediction.depth[9, 9] == np.inf
    assert np.isnan([prediction.uncertainty[9, 9], lower[9, 9], upper[9, 9]]).all()
    for values in (prediction.depth, prediction.uncertainty, prediction.epistemic, lower, upper):
        assert (values.dtype, values.shape) == (np.float32, (196, 644))


def test_another_cameras_view_widens_the_error_bar(tiny):
    prediction = tiny(np.full((196, 644, 3), 51, np.uint8), Camera(374, 374, 322, 98))
    np.testing.assert_allclose(prediction.uncertainty, 10 * 0.17, 1e-4)  # hypot(0.15, 0.08)


def test_depth_scales_with_the_mounting_height(tiny):
    low = tiny(scene(), replace(CAMERA, height_m=1.1)).depth
    np.testing.assert_allclose(low, tiny(scene(), CAMERA).depth * 1.1 / 1.65, 1e-5)


def test_intervals_nest(tiny):
    prediction = tiny(scene(), CAMERA)
    bounds = np.array([prediction.interval(p) for p in (0.1, 0.5, 0.9, 0.99)])
    assert (np.diff(bounds[:, 0], axis=0) < 0).all()
    assert (np.diff(bounds[:, 1], axis=0) > 0).all()


@pytest.mark.parametrize("confidence", [0, 1, 90, -0.5, 0.99999, float("nan"), "high"])
def test_a_confidence_outside_the_table_is_refused(tiny, confidence):
    with pytest.raises(PerceptionError, match="confidence"):
        tiny(scene(), CAMERA).interval(confidence)


def test_outputs_limits_the_fields(tiny):
    prediction = tiny(scene(), CAMERA, outputs=["depth"])
    np.testing.assert_array_equal(prediction.depth, tiny(scene(), CAMERA).depth)
    assert prediction.epistemic is None
    with pytest.raises(PerceptionError, match="add 'uncertainty' to outputs"):
        prediction.interval()
    with pytest.raises(PerceptionError, match="unknown output 'dept'"):
        tiny(scene(), CAMERA, outputs=["dept"])


def test_predictions_own_their_arrays_across_threads(tiny):
    expected = [tiny(scene(seed), CAMERA).depth.copy() for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(lambda seed: tiny(scene(seed), CAMERA), range(8)))
    np.testing.assert_array_equal([prediction.depth for prediction in predictions], expected)


@pytest.mark.parametrize("model", LENSES)
def test_a_distorted_frames_maps_lie_on_its_own_grid(tiny, model):
    lens = replace(CAMERA, distortion_model=model, distortion=LENSES[model])
    scores = tiny(scene(), lens).anomaly_score
    np.testing.assert_allclose(scores[8:-8, 8:-8], scene()[8:-8, 8:-8, 0] / 255, atol=0.03)


@pytest.mark.parametrize(
    ("rgb", "camera", "cause"),
    [
        (scene() / 255, CAMERA, "uint8"),
        (scene()[..., 0], CAMERA, "H x W x 3"),
        (scene()[:0], CAMERA, "empty"),
        ("frame.png", CAMERA, "NumPy array"),
        (np.broadcast_to(np.uint8(0), (9000, 9000, 3)), CAMERA, "size limit"),
        (scene(), (200, 200, 160, 48), "must be a Camera"),
        (scene(), replace(CAMERA, cx=960), "another image size"),
        (scene(), scaled(CAMERA, 2, 2), "another image size"),
        (scene(), scaled(CAMERA, 0.5, 0.5), "another image size"),
        (scene(), Camera(1, 1, 0, 0), "placeholder"),
        (scene(), replace(CAMERA, fx=4.2, fy=4.2), "not in pixels"),
    ],
)
def test_a_callers_mistake_is_named(tiny, rgb, camera, cause):
    with pytest.raises(PerceptionError, match=cause):
        tiny(rgb, camera)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "model.onnx").write_bytes(b"half"), "checksum"),
        (lambda f: (f / "model.onnx").unlink(), "lacks model.onnx"),
        (lambda f: (f / "manifest.json").write_text("{"), "not a valid manifest"),
        (
            lambda f: (f / "manifest.json").write_text('{"format_version": 1}'),
            "not a valid manifest",
        ),
        (lambda f: (f / "manifest.json").write_text(json.dumps({"format_version": 9})), "upgrade"),
        (lambda f: (f / "manifest.json").unlink(), "not a model folder"),
    ],
)
def test_a_damaged_folder_is_named(tiny_model, tmp_path, damage, cause):
    damage(shutil.copytree(tiny_model, tmp_path / "model"))
    with pytest.raises(PerceptionError, match=cause):
        Estimator(tmp_path / "model")


def test_an_unknown_backend_is_refused(tiny_model):
    with pytest.raises(PerceptionError, match="choose from auto, tensorrt, cpu, torch"):
        Estimator(tiny_model, "cuda")
