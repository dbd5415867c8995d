"""A model folder whose graph is simple enough to work by hand, and runs in a millisecond.

With r, g and b the 0-1 colour of a 7 x 7 block: depth is 10 m x exp(r - b) in the canonical
camera, sky is b > 0.9, the anomaly score is r, and novelty is the mean of g. A frame of pure red
gives a non-finite output.
"""

import json
from pathlib import Path

import onnx

from uq_perception.model.graph import REVISION
from uq_perception.system.file_cache import sha256

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
tiny (uint8[1, H, W, 3] image, float[1, 3] camera) => (
    float[1, 1, h, w] log_depth, float[1, 1, h, w] log_scale, float[1, 1, h, w] epistemic,
    float[1, 1, h, w] sky_logit, float[1, 1, h, w] anomaly_score, float[1, 2] novelty
) {
    full = Constant <value = float {255}> ()
    one = Constant <value = float {1}> ()
    zero = Constant <value = float {0}> ()
    bright = Constant <value = float {0.9}> ()
    log_ten = Constant <value = float {2.302585}> ()
    pair = Constant <value = float[1, 2] {1, 0}> ()
    row = Constant <value = int64[2] {1, 1}> ()
    third = Constant <value = int64 {2}> ()
    real = Cast <to = 1> (image)
    planes = Transpose <perm = [0, 3, 1, 2]> (real)
    unit = Div (planes, full)
    blocks = AveragePool <kernel_shape = [7, 7], strides = [7, 7]> (unit)
    r, g, b = Split <axis = 1> (blocks)
    factor = Gather <axis = 1> (camera, third)
    tint = Sub (r, b)
    canonical = Add (tint, log_ten)
    log_depth = Add (canonical, factor)
    least_red = ReduceMin (r)
    gap = Sub (one, least_red)
    log_gap = Log (gap)
    trap = Mul (log_gap, zero)
    epistemic = Add (g, trap)
    flat = Mul (g, zero)
    log_scale = Sub (flat, log_ten)
    sky_logit = Sub (b, bright)
    anomaly_score = Identity (r)
    green = ReduceMean (g)
    scalar = Reshape (green, row)
    novelty = Mul (scalar, pair)
}
"""
# Format version 1, kept as it was first written: every later release must open it.
MANIFEST_V1 = Path(__file__).with_name("manifest_v1.json")


# What makes the graph take any number of frames.
BATCHED = {
    "[1, H": "[N, H",
    "float[1, 3]": "float[N, 3]",
    "float[1, 1, h": "float[N, 1, h",
    "float[1, 2] novelty": "float[N, 2] novelty",
    "int64[2] {1, 1}": "int64[2] {-1, 1}",
    "int64 {2}": "int64[1, 1, 1] {2}",
    "ReduceMin (": "ReduceMin <axes = [1, 2, 3]> (",
    "ReduceMean (": "ReduceMean <axes = [1, 2, 3]> (",
}


def write_tiny_model(folder, batched=False):
    manifest, text = json.loads(MANIFEST_V1.read_text()), GRAPH
    if batched:
        manifest["graph_revision"] = REVISION
        for old, new in BATCHED.items():
            text = text.replace(old, new)
    for name in ("model.onnx", "model_mixed.onnx"):
        onnx.save(onnx.parser.parse_model(text), str(folder / name))
        manifest["checksums"][name] = sha256(folder / name)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
