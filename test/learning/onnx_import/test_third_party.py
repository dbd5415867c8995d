"""The real architectures, small and with random weights, and ONNX files worked by hand."""

import numpy as np
import onnx
import pytest
import torch
import transformers

from support.depth_nets import hub_folder
from support.frames import scene
from uq_perception import PerceptionError
from uq_perception.geometry.images import resize_image
from uq_perception.inference.onnx_graph import open_session
from uq_perception.learning.onnx_import.convention import Convention
from uq_perception.learning.onnx_import.hub_net import export_hub_net
from uq_perception.learning.onnx_import.third_party import read_onnx, wrap


def exported(folder, **given):
    frames = [scene(0), scene(1) // 4]
    return export_hub_net(str(folder), frames, Convention(**given), folder / "net.onnx")


def wrapped(source, convention, rgb_of_size):
    path = source.with_name("wrapped.onnx")
    rgb = rgb_of_size(*wrap(read_onnx(source), convention, (320, 96), path).size)
    return rgb, open_session(path).run(None, {"net_image": rgb[None]})[0]


@pytest.mark.parametrize("kind", ["depth_anything", "dpt", "glpn"])
def test_a_hub_net_gives_what_its_own_pipeline_does(kind, tmp_path):
    net, processor = hub_folder(kind, tmp_path)
    convention = exported(tmp_path)
    rgb, depth_m = wrapped(tmp_path / "net.onnx", convention, lambda *size: scene(0, *size))
    with torch.no_grad():
        expected = net(
            **processor(images=rgb, do_resize=False, return_tensors="pt")
        ).predicted_depth.numpy()
    assert expected.std() > 0.01 * expected.mean() > 0
    np.testing.assert_allclose(depth_m[0], expected, rtol=2e-3, atol=1e-3 * expected.mean())


def test_hub_nets_that_cannot_serve_are_refused_with_the_reason(tmp_path):
    with pytest.raises(PerceptionError, match="not an ONNX file, or a Hugging Face"):
        exported(tmp_path)
    net, _ = hub_folder("depth_anything", tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(PerceptionError, match="give --input-size"):
        exported(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(net.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(PerceptionError, match="safetensors"):
        exported(tmp_path, size=(70, 70))


def test_a_relative_hub_net_is_read_as_disparity_unless_the_user_knows_better(tmp_path):
    hub_folder("depth_anything", tmp_path, depth_estimation_type="relative")
    assert exported(tmp_path).kind == "relative-inverse"
    hub_folder("dpt", tmp_path)
    assert exported(tmp_path).kind == "relative-inverse"
    assert exported(tmp_path, kind="depth").kind == "depth"


def test_zoedepth_gets_the_border_and_the_size_of_its_own_processor(tmp_path):
    net, processor = hub_folder("zoedepth", tmp_path)
    ramps = np.dstack([*np.mgrid[:96, :320] * [[[2.6]], [[0.79]]], np.full((96, 320), 99)])
    rgb = ramps.astype(np.uint8)
    pixels = processor(images=rgb, ensure_multiple_of=32, return_tensors="pt")["pixel_values"]
    assert pixels.shape[2:] == (96, 288)  # of 136 x 394 pixels with the border
    with torch.no_grad():
        expected = net(pixels).predicted_depth[0, 14:-14, 27:-27].numpy()
    _, depth_m = wrapped(tmp_path / "net.onnx", exported(tmp_path), lambda *s: resize_image(rgb, s))
    assert np.abs(depth_m[0, 0] - expected).mean() < 0.2 * expected.std()


def test_a_net_whose_path_depends_on_the_picture_is_refused(tmp_path, monkeypatch):
    net, _ = hub_folder("glpn", tmp_path)
    forward = type(net).forward

    def two_headed(self, pixel_values):
        output = forward(self, pixel_values)
        if pixel_values.mean() < 0.26:
            output.predicted_depth = output.predicted_depth / 8
        return output

    monkeypatch.setattr(type(net), "forward", two_headed)
    with pytest.raises(PerceptionError, match="takes another path for another frame"):
        exported(tmp_path)


def test_an_architecture_that_we_cannot_serve_is_refused_by_its_configuration_alone(tmp_path):
    transformers.DepthProConfig().save_pretrained(tmp_path)
    with pytest.raises(PerceptionError, match=r"is a depth_pro, .* we can serve depth_anything"):
        exported(tmp_path)


def first_channel(folder, image="float[1, 3, 8, 12]", axis=1, opset=13, more=""):
    text = f"""
    <ir_version: 7, opset_import: ["" : {opset}]>
    net ({image} image) => (float[1, h, w] depth {more and ", float[1, h, w] other"}) {{
        zero = Constant <value = int64 {{0}}> ()
        real = Cast <to = 1> (image)
        depth = Gather <axis = {axis}> (real, zero)
        {more}
    }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "net.onnx")
    return folder / "net.onnx"


@pytest.mark.parametrize(
    ("net", "convention", "expected"),
    [
        ({}, {}, (0.8 - 0.485) / 0.229),
        ({"opset": 21}, {"bgr": True}, (0.2 - 0.406) / 0.225),
        ({}, {"white": 255, "mean": (4, 0, 0), "std": (2, 1, 1)}, 100),
        ({}, {"mean": (0, 0, 0), "kind": "inverse", "metres_per_unit": 4}, 5),
        (
            {"image": "float16[N, 3, H, W]"},
            {"size": (12, 8), "std": (1, 1, 1), "kind": "log"},
            2.2255,
        ),
        ({"image": "uint8[1, 8, 12, 3]", "axis": 3}, {}, 204),
        ({"more": "other = Neg (depth)"}, {"white": 255, "output": "other"}, -204),
    ],
)
def test_each_convention_by_hand(tmp_path, net, convention, expected):
    def orange(width, height):
        return np.full((height, width, 3), (204, 102, 51), np.uint8)

    _, depth_m = wrapped(first_channel(tmp_path, **net), Convention(**convention), orange)
    np.testing.assert_allclose(depth_m, np.full((1, 1, 8, 12), expected), rtol=1e-3)


@pytest.mark.parametrize(
    ("net", "convention", "cause"),
    [
        ({"image": "float[1, 3, H, W]"}, {}, "give --input-size"),
        ({}, {"size": (16, 8)}, "takes 12x8, not 16x8"),
        ({"image": "float[1, 6, 8, 12]"}, {}, "not 1x3xHxW"),
        ({"more": "other = Neg (depth)"}, {}, "outputs depth, other; choose with --output-name"),
    ],
)
def test_what_the_flags_must_say_is_asked_for(tmp_path, net, convention, cause):
    with pytest.raises(PerceptionError, match=cause):
        wrapped(first_channel(tmp_path, **net), Convention(**convention), None)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[N, 3, 3]", [10, 0, 5, 0, 20, 4, 0, 0, 1]),
        ("double[3, 3]", [10, 0, 5, 0, 20, 4, 0, 0, 1]),
        ("float[1, 4]", [10, 20, 5, 4]),
        ("float[1, 5]", None),
    ],
)
def test_intrinsics_are_fed_as_those_of_the_padded_input(tmp_path, declared, expected):
    text = f"""
    <ir_version: 7, opset_import: ["" : 13]>
    net ({declared} K, float[1, 3, 8, 12] image) => (float[8, n] depth) {{
        row = Constant <value = int64[2] {{1, -1}}> ()
        tall = Constant <value = int64[2] {{8, 1}}> ()
        real = Cast <to = 1> (K)
        flat = Reshape (real, row)
        depth = Tile (flat, tall)
    }}"""
    net = onnx.parser.parse_model(text)
    path = tmp_path / "wrapped.onnx"
    if expected is None:
        with pytest.raises(PerceptionError, match="has the inputs K, image; it must take one"):
            wrap(net, Convention(), (24, 8), path)
        return
    assert wrap(net, Convention(letterbox=True), (24, 8), path) == ((12, 4), True, None)
    inputs = {"net_image": scene(0, 12, 4)[None], "net_camera": np.float32([[10, 20, 5, 2]])}
    np.testing.assert_array_equal(open_session(path).run(None, inputs)[0], [[[expected] * 4]])


def test_a_file_that_is_no_onnx_is_named(tmp_path):
    (tmp_path / "net.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(PerceptionError, match="not a usable ONNX model"):
        read_onnx(tmp_path / "net.onnx")
