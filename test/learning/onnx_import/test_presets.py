"""Stand-ins for the published exports, wrapped by their presets."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from support.stand_ins import EXPORTS, by_red, write_stand_in
from uq_perception import PerceptionError
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount
from uq_perception.inference.onnx_graph import open_session
from uq_perception.learning.onnx_import.convention import PRESETS, Convention
from uq_perception.learning.onnx_import.third_party import read_onnx, wrap
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import MIN_AGREEMENT
from uq_perception.model.inputs import graph_inputs, network_log_factor
from uq_perception.model.manifest import DepthNetUse
from uq_perception.nets.relative import aligned

pytestmark = pytest.mark.filterwarnings("ignore")  # of tracing


@pytest.mark.parametrize("name", EXPORTS)
def test_a_preset_gets_the_frames_own_depth_out_of_its_export(name, street, tmp_path):
    sample = street[0]
    path = tmp_path / "wrapped.onnx"
    rgb = sample.rgb.copy()
    rgb[..., 0] = np.add.outer(0.6 * np.arange(250), 0.12 * np.arange(828))
    net = read_onnx(write_stand_in(name, by_red, sample, tmp_path / "net.onnx"))
    use = wrap(net, Convention.of(EXPORTS[name].preset), image_size(rgb), path)
    inputs = graph_inputs(ModelFolder().manifest.with_depth_net(use), rgb, sample.camera)
    (found,) = open_session(path).run(None, {n: v for n, v in inputs.items() if "net_" in n})
    found = cv2.resize(found[0, 0], image_size(rgb))
    expected = 2 + 40 / 255 * rgb[..., 0]

    assert use.relative == {"v2": "inverse", "3": "depth"}.get(name)
    if use.relative:
        expected = 1 / expected if use.relative == "inverse" else expected
        found = np.polyval(np.polyfit(found.ravel(), expected.ravel(), 1), found)
    assert np.abs(found / expected - 1).mean() < 0.003
    np.testing.assert_allclose(found, expected, rtol=0.08)


def test_every_preset_has_a_stand_in():
    assert {export.preset for export in EXPORTS.values()} == set(PRESETS)


def test_an_open_size_keeps_the_frames_shape():
    assert PRESETS["depth-anything-v2"].size_for((1242, 375)) == (938, 280)


def test_a_flag_overrides_its_preset():
    assert Convention.of("metric3d-v2", focal_px=500).focal_px == 500


def test_without_its_preset_an_export_is_refused_with_the_name_of_one(street, tmp_path):
    net = read_onnx(write_stand_in("unidepth", by_red, street[0], tmp_path / "net.onnx"))
    with pytest.raises(PerceptionError, match=r"or give --depth-preset unidepth-v2$"):
        wrap(net, Convention(), (828, 250), tmp_path / "wrapped.onnx")
    with pytest.raises(PerceptionError, match="give --output-kind points"):
        wrap(net, Convention(output="pts_3d"), (828, 250), tmp_path / "wrapped.onnx")


@pytest.mark.parametrize("sign", [-1, 1])
def test_scale_and_shift_are_found_past_a_bonnet_and_a_noisy_anchor(sign):
    torch.manual_seed(0)
    depth_m = (1 / torch.linspace(1 / 60, 1 / 5, 40)).view(1, 1, -1, 1).repeat(1, 1, 1, 80)
    anchor = depth_m.log() + 0.08 * torch.randn_like(depth_m)
    usable = torch.ones_like(depth_m)
    depth_m[:, :, -4:] = 1.0  # which the anchor takes for road
    output = 700 * depth_m**sign - 9

    log_depth, agreement = aligned(output, anchor, usable, sign)
    np.testing.assert_allclose(log_depth.exp()[:, :, :-4], depth_m[:, :, :-4], rtol=0.04)
    assert agreement.item() == pytest.approx(0.9, abs=0.01)
    assert agreement >= MIN_AGREEMENT

    for useless in (-output, 0 * output, 0 * output + 7, torch.rand_like(output), output * np.nan):
        _, agreement = aligned(useless, anchor, usable, sign)
        assert not agreement >= MIN_AGREEMENT
    log_depth, agreement = aligned(output, anchor, 0 * usable, sign)
    assert log_depth.isfinite().all()
    assert agreement == 0


def test_only_a_relative_nets_scale_follows_the_cameras_height(street):
    fitted = ModelFolder().manifest.changed(depth_scale=1.1, mount=Mount(1.65))
    camera = street[0].camera
    higher = replace(street[0].camera, height_m=3.3)
    for relative, factor in ((None, 1), ("inverse", 2)):
        manifest = fitted.with_depth_net(DepthNetUse((14, 14), relative=relative))
        gap = network_log_factor(manifest, higher) - network_log_factor(manifest, camera)
        assert np.exp(gap) == pytest.approx(factor)
