"""Graphs reach TensorRT only in forms that it is known to compile correctly."""

import numpy as np
import onnxruntime
import pytest

onnx = pytest.importorskip("onnx")

from support.attention import query_scales, unsafe_forms  # noqa: E402
from uq_perception.inference.graph_files import graph_file  # noqa: E402
from uq_perception.model.folder import ONNX_FULL, ONNX_MIXED, ModelFolder  # noqa: E402
from uq_perception.model.safe_graph import make_safe  # noqa: E402

ATTENTION = """
<ir_version: 8, opset_import: ["" : 18]>
net (float[1, N, 4] x) => (float[1, N, 4] y %s) {
    q0 = MatMul (x, wq)
    q = Add (b, q0)
    k = MatMul (x, wk)
    v = MatMul (x, wv)
    kt = Transpose <perm = [0, 2, 1]> (k)
    %s
    s = Sqrt (scale)
    qs = Mul (q, s)
    ks = Mul (s, kt)
    scores = MatMul (qs, ks)
    shares = Softmax (scores)
    y = MatMul (shares, v)
}"""
CONSTANT = "scale = Constant <value = float {0.3}> ()"
FROM_SHAPE = """
    last = Constant <value = int64[1] {-1}> ()
    end = Constant <value = int64[1] {99}> ()
    shape = Shape (q)
    side = Slice (shape, last, end)
    width = Cast <to = 1> (side)
    scale = Reciprocal (width)"""


def attention(scale, more=""):
    model, rng = onnx.parser.parse_model(ATTENTION % (more, scale)), np.random.default_rng(0)
    for name, shape in {"wq": (4, 4), "wk": (4, 4), "wv": (4, 4), "b": (4,)}.items():
        values = rng.normal(size=shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def assert_mended_alike(model, inputs, tolerance=1e-5):
    def run():
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

    before = run()
    onnx.checker.check_model(make_safe(model))
    for ours, theirs in zip(run(), before, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("scale", "more", "left"),
    [(CONSTANT, "", 0), (FROM_SHAPE, "", 1), (CONSTANT, ", float[1, N, 4] q", 1)],
    ids=["folded", "known only when run", "the query is read elsewhere"],
)
def test_an_attention_is_mended_and_gives_the_same(scale, more, left):
    model = attention(scale, more)
    assert unsafe_forms(model) == (1, 1)
    assert_mended_alike(model, {"x": np.random.default_rng(1).normal(size=(1, 5, 4)).astype("f4")})
    assert (unsafe_forms(model), query_scales(model)) == ((0, 0), left)


def test_a_scale_that_is_not_one_number_is_left_alone():
    model = attention("scale = Constant <value = float[4] {1, 2, 3, 4}> ()")
    assert_mended_alike(model, {"x": np.random.default_rng(1).normal(size=(1, 4, 4)).astype("f4")})
    assert unsafe_forms(model) == (1, 0)


@pytest.mark.parametrize("name", [ONNX_FULL, ONNX_MIXED])
def test_our_export_is_safe(real_model, name):
    model = onnx.load(str(graph_file(ModelFolder(real_model), name)))
    assert (unsafe_forms(model), query_scales(model)) == ((0, 0), 0)


def test_a_third_partys_transformer_is_mended(tmp_path):
    pytest.importorskip("torch")
    from support.depth_nets import hub_folder
    from uq_perception.learning.onnx_import.hub_net import export_hub_net
    from uq_perception.learning.onnx_import.third_party import Convention

    hub_folder("depth_anything", tmp_path)
    given = export_hub_net(str(tmp_path), (320, 96), Convention(), tmp_path / "net.onnx")
    assert given.size == (126, 42)  # about as many pixels as its processor's 70 x 70
    model = onnx.load(tmp_path / "net.onnx")
    assert unsafe_forms(model) == (4, 4)
    pixels = np.random.default_rng(0).normal(size=(1, 3, 42, 126)).astype("f4")
    assert_mended_alike(model, {"pixels": pixels}, 1e-4)
    assert (unsafe_forms(model), query_scales(model)) == ((0, 0), 0)


def test_tensorrt_reads_a_net_that_takes_bytes(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    from uq_perception.inference.backends.tensorrt_build import Plan, build_engine
    from uq_perception.inference.self_test import EngineError

    model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 18]>
    net (float[1, 2, 3] x) => (float[1, 3, 2] y) {
        bytes = Cast <to = 2> (x)
        turned = Transpose <perm = [0, 2, 1]> (bytes)
        real = Cast <to = 1> (turned)
        y = Sqrt (real)
    }""")
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(EngineError):
        build_engine(Plan(tmp_path / "net.onnx", {}, "", ""), tmp_path / "engine")
    build_engine(Plan(tmp_path / "net.onnx", {}, "", "", rewrite=True), tmp_path / "engine")
    assert_mended_alike(model, {"x": np.float32([[[0, 1.5, 255], [7, 8.9, 100]]])})
