"""Graphs reach TensorRT only in forms that it is known to compile correctly."""

import numpy as np
import onnx
import onnxruntime
import pytest

from support.attention import query_scales, unsafe_forms
from uq_perception.inference.graph_files import graph_file
from uq_perception.model.folder import ONNX_FULL, ONNX_MIXED, ModelFolder
from uq_perception.model.safe_graph import make_safe

pytestmark = pytest.mark.onnx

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

BYTES = """
<ir_version: 8, opset_import: ["" : 18]>
net (float[1, 2, 3] x) => (float[1, 3, 2] y) {
    bytes = Cast <to = 2> (x)
    transposed = Transpose <perm = [0, 2, 1]> (bytes)
    real = Cast <to = 1> (transposed)
    y = Sqrt (real)
}"""
# The query is also read from inside a branch.
BRANCH = f"""{CONSTANT}
    yes = Constant <value = bool {{1}}> ()
    z = If (yes) <
        then_branch = a () => (float[1, N, 4] same) {{ same = Identity (q) }},
        else_branch = b () => (float[1, N, 4] minus) {{ minus = Neg (q) }}
    >"""


def attention(scale, more=""):
    model = onnx.parser.parse_model(ATTENTION % (more, scale))
    rng = np.random.default_rng(0)
    for name, shape in {"wq": (4, 4), "wk": (4, 4), "wv": (4, 4), "b": (4,)}.items():
        values = rng.normal(size=shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def rewritten(model, inputs, tolerance=1e-5):
    """Returns the safe form of a model, having checked that it gives the same outputs."""

    def run(graph):
        return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)

    safe = make_safe(model)
    onnx.checker.check_model(safe, full_check=True)
    for ours, theirs in zip(run(safe), run(model), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())
    return safe


@pytest.mark.parametrize(
    ("scale", "more", "left"),
    [
        (CONSTANT, "", 0),
        (FROM_SHAPE, "", 1),
        (CONSTANT, ", float[1, N, 4] q", 1),
        (BRANCH, ", float[1, N, 4] z", 1),
    ],
    ids=["folded", "known only when run", "the query is an output", "a branch reads the query"],
)
def test_an_attention_is_rewritten_and_gives_the_same(scale, more, left):
    model = attention(scale, more)
    assert unsafe_forms(model) == (1, 1)
    model = rewritten(model, {"x": np.random.default_rng(1).normal(size=(1, 5, 4)).astype("f4")})
    assert (unsafe_forms(model), query_scales(model)) == ((0, 0), left)


def test_a_scale_that_is_not_one_number_is_left_alone():
    model = attention("scale = Constant <value = float[4] {1, 2, 3, 4}> ()")
    model = rewritten(model, {"x": np.random.default_rng(1).normal(size=(1, 4, 4)).astype("f4")})
    assert unsafe_forms(model) == (1, 0)


@pytest.mark.parametrize("name", [ONNX_FULL, ONNX_MIXED])
def test_our_export_is_safe(real_model, name):
    model = onnx.load(str(graph_file(ModelFolder(real_model), name)))
    assert (unsafe_forms(model), query_scales(model)) == ((0, 0), 0)


@pytest.mark.torch
def test_a_third_partys_transformer_is_rewritten(tmp_path):
    from support.depth_nets import hub_folder
    from uq_perception.learning.onnx_import.convention import Convention
    from uq_perception.learning.onnx_import.hub_net import export_hub_net

    hub_folder("depth_anything", tmp_path)
    frames = [np.zeros((96, 320, 3), np.uint8)]
    given = export_hub_net(str(tmp_path), frames, Convention(), tmp_path / "net.onnx")
    assert given.size == (126, 42)  # about as many pixels as its processor's 70 x 70
    model = onnx.load(tmp_path / "net.onnx")
    assert unsafe_forms(model) == (4, 4)
    pixels = np.random.default_rng(0).normal(size=(1, 3, 42, 126)).astype("f4")
    model = rewritten(model, {"pixels": pixels}, 1e-4)
    assert (unsafe_forms(model), query_scales(model)) == ((0, 0), 0)


def test_bytes_inside_a_graph_become_whole_floats():
    typed = onnx.shape_inference.infer_shapes(onnx.parser.parse_model(BYTES))
    model = rewritten(typed, {"x": np.float32([[[0, 1.5, 255], [7, 8.9, 100]]])})
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    assert {one.type.tensor_type.elem_type for one in inferred} == {onnx.TensorProto.FLOAT}


@pytest.mark.tensorrt
def test_tensorrt_reads_a_net_that_takes_bytes(tmp_path):
    from uq_perception.inference.backends.tensorrt_build import Plan, build_engine
    from uq_perception.inference.self_test import EngineError

    onnx.save(onnx.parser.parse_model(BYTES), tmp_path / "net.onnx")
    with pytest.raises(EngineError):
        build_engine(Plan(tmp_path / "net.onnx", {}, "", ""), tmp_path / "engine")
    build_engine(Plan(tmp_path / "net.onnx", {}, "", "", rewrite=True), tmp_path / "engine")
