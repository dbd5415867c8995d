"""The real weights."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.frames import assert_alike
from uq_perception import Estimator, PerceptionError
from uq_perception.geometry.camera import Camera, scaled
from uq_perception.inference.graph_files import graph_file
from uq_perception.inference.onnx_graph import Graph
from uq_perception.inference.self_test import reference_case
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.model.folder import ONNX_FULL, ONNX_MIXED, ModelFolder
from uq_perception.model.graph import OUTPUTS, size_of
from uq_perception.model.inputs import graph_inputs
from uq_perception.model.reference import thumbnails


@pytest.mark.torch
def test_the_cpu_backend_matches_torch(real_model, estimator, street):
    reference, sample = Estimator(real_model, "torch"), street[0]
    for rgb in (sample.rgb, sample.rgb[:, 240:590]):  # two of the graph's input sizes
        assert_alike(estimator(rgb, sample.camera), reference(rgb, sample.camera), 1e-3)


@pytest.mark.parametrize("focal_px", [500, 1100])
def test_a_flat_strip_is_stretched_to_a_size_that_the_net_reads_well(focal_px):
    strip, camera = np.zeros((220, 1200, 3), np.uint8), Camera(focal_px, focal_px, 600, 110)
    assert size_of(graph_inputs(ModelFolder().manifest, strip, camera)) == (546, 168)


def test_the_stored_reference_still_holds(real_model):
    model = ModelFolder(real_model)
    graph = Graph(model)
    for size in model.manifest.input_sizes[::6]:
        inputs, expected = reference_case(model, size)
        for name, values in thumbnails(graph(inputs)).items():
            np.testing.assert_allclose(values, expected[name], atol=0.02, rtol=0.01, err_msg=name)


def test_a_graph_that_is_not_the_references_is_refused_at_start(real_model, monkeypatch):
    run = Graph.__call__
    monkeypatch.setattr(Graph, "__call__", lambda *a: {n: v + 0.05 for n, v in run(*a).items()})
    with pytest.raises(PerceptionError, match=r"log_depth is off by 0.05.*export the model again"):
        Estimator(real_model, "cpu")


@pytest.mark.torch
def test_the_encoder_gives_what_its_publishers_code_does():
    import torch
    from transformers import Dinov2Config, Dinov2Model

    from uq_perception.nets import encoder

    # Set-up fetches the weights alone, so their config.json may be out of reach.
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    weights = encoder.published_weights(encoder.ENCODER, encoder.REVISION)
    theirs = Dinov2Model.from_pretrained(None, config=config, state_dict=weights)
    colour = torch.randn(2, 3, 42, 560, generator=torch.manual_seed(0))
    with torch.no_grad():
        layers = theirs(colour, output_hidden_states=True).hidden_states
        expected = torch.cat([theirs.layernorm(layers[n][:, 1:]) for n in encoder.LAYERS], dim=2)
    torch.testing.assert_close(encoder.Encoder()(colour).flatten(1, 2), expected, atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_mixed_precision_graph_stays_close(real_model, street):
    import onnxruntime

    folder, sample = ModelFolder(real_model), street[0]
    inputs = graph_inputs(folder.manifest, sample.rgb, sample.camera)
    full, mixed = (
        onnxruntime.InferenceSession(str(graph_file(folder, name))).run(OUTPUTS, inputs)
        for name in (ONNX_FULL, ONNX_MIXED)
    )
    assert (
        graph_file(folder, ONNX_MIXED).stat().st_size
        < 0.65 * graph_file(folder, ONNX_FULL).stat().st_size
    )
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
    assert np.mean(np.maximum(ratio, 1 / ratio) < 1.25) > 0.75  # a hard frame, with a mesh fence


@pytest.mark.parametrize("range_m", [6, 9])
def test_a_boom_is_an_anomaly_at_its_own_range(estimator, kitti, range_m):
    sample = kitti[0]
    camera = replace(sample.camera, height_m=1.65, pitch_deg=0)
    rows = slice(*(round(camera.cy + camera.fy * drop_m / range_m) for drop_m in (0.6, 0.72)))
    rgb = sample.rgb.copy()
    rgb[rows, 420:800] = np.where(np.arange(380)[:, None] % 90 < 45, (30, 60, 200), 235)
    prediction = estimator(rgb, camera)
    assert prediction.anomaly[rows, 420:800].mean() > 0.5
    assert 0.7 < np.median(prediction.depth[rows, 420:800]) / range_m < 1.25


def test_an_objects_range_follows_the_mount_and_not_the_images_size(estimator, data):
    sample = next(iter(open_source(data / "objects_test", CameraFlags())))
    box = min((one for one in sample.boxes if one.kind), key=lambda one: one.box.top).box
    range_m, *_ = estimator(sample.rgb, sample.camera).range_of(*box)
    higher = replace(sample.camera, height_m=1.25 * sample.camera.height_m)
    assert estimator(sample.rgb, higher).range_of(*box)[0] == pytest.approx(
        1.25 * range_m, rel=0.02
    )
    doubled = estimator(cv2.resize(sample.rgb, None, fx=2, fy=2), scaled(sample.camera, 2, 2))
    assert doubled.range_of(*np.multiply(box, 2))[0] == pytest.approx(range_m, rel=0.04)
