"""Model folders whose graph is simple enough to work by hand, and runs in a millisecond.

With r, g and b the 0-1 colour of a 7 x 7 block: depth is 10 m x exp(r - b) in the canonical
camera, sky is b > 0.9, the anomaly score is r, and novelty is the mean of g. A frame of pure red
gives a non-finite output.

In today's architecture a block is road, unless it has one of the colours below. A frame is upside
down if its sky is mostly in the lower half.
"""

import json
from pathlib import Path

import onnx

from uq_perception.model.graph import REVISION, SCENE_OUTPUTS
from uq_perception.system.file_cache import sha256

VEHICLE_RGB = (40, 200, 40)
PERSON_RGB = (160, 20, 160)
DIRT_RGB = (150, 60, 10)
HORIZON_RGB = (200, 200, 10)  # each tenth of the frame that has it lowers the horizon by 60 pixels

MAP = "float[1, 1, h, w]"
CORE_OUTPUTS = f"""{MAP} log_depth, {MAP} log_scale, {MAP} epistemic,
    {MAP} sky_logit, {MAP} anomaly_score, float[1, 2] novelty"""
CORE = """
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
"""


def _has_colour(name, rgb):
    """Nodes that make `name`: 1 in the blocks of this colour, else 0."""
    values = ", ".join(str(value / 255) for value in rgb)
    return f"""
    {name}_rgb = Constant <value = float[1, 3, 1, 1] {{{values}}}> ()
    {name}_gap = Sub (blocks, {name}_rgb)
    {name}_size = Abs ({name}_gap)
    {name}_worst = ReduceMax <axes = [1]> ({name}_size)
    {name}_near = Less ({name}_worst, tolerance)
    {name} = Cast <to = 1> ({name}_near)"""


SCENE = f"""
    tolerance = Constant <value = float {{0.01}}> ()
    half = Constant <value = float {{0.5}}> ()
    two = Constant <value = float {{2}}> ()
    three = Constant <value = float {{3}}> ()
    ten = Constant <value = float {{10}}> ()
    down = Constant <value = int32 {{2}}> ()
    {_has_colour("vehicle", VEHICLE_RGB)}
    {_has_colour("person", PERSON_RGB)}
    {_has_colour("dirt", DIRT_RGB)}
    {_has_colour("horizon", HORIZON_RGB)}
    road = Add (flat, one)
    to_vehicle = Mul (vehicle, two)
    to_person = Mul (person, three)
    class_id = Sum (road, to_vehicle, to_person)
    class_probability = Add (flat, bright)
    soil_logit = Sub (dirt, half)
    horizon_share = ReduceMean (horizon)
    shift = Mul (horizon_share, ten)
    rows = CumSum (road, down)
    middle = ReduceMean (rows)
    centred = Sub (rows, middle)
    lower = Sign (centred)
    is_sky = Greater (sky_logit, zero)
    sky = Cast <to = 1> (is_sky)
    low_sky = Mul (sky, lower)
    excess = ReduceMean (low_sky)
    doubled = Mul (excess, two)
    turned = Relu (doubled)
    both = Concat <axis = 1> (shift, turned)
    orientation = Flatten (both)
"""
GRAPHS = {
    1: f"""
<ir_version: 8, opset_import: ["" : 17]>
tiny (uint8[1, H, W, 3] image, float[1, 3] camera) => ({CORE_OUTPUTS}) {{{CORE}}}
""",
    2: f"""
<ir_version: 8, opset_import: ["" : 17]>
tiny (uint8[1, H, W, 3] image, float[1, 4] camera) => ({CORE_OUTPUTS},
    {MAP} class_id, {MAP} class_probability, {MAP} soil_logit, float[1, 2] orientation
) {{{CORE}{SCENE}}}
""",
}
# Format version 1, kept as it was first written: every later release must open it.
MANIFEST_V1 = Path(__file__).with_name("manifest_v1.json")

# What makes the graph take any number of frames.
BATCHED = {
    "[1, H": "[N, H",
    "float[1, 3] camera": "float[N, 3] camera",
    "float[1, 4] camera": "float[N, 4] camera",
    "float[1, 1, h": "float[N, 1, h",
    "float[1, 2] novelty": "float[N, 2] novelty",
    "float[1, 2] orientation": "float[N, 2] orientation",
    "int64[2] {1, 1}": "int64[2] {-1, 1}",
    "int64 {2}": "int64[1, 1, 1] {2}",
    "ReduceMin (": "ReduceMin <axes = [1, 2, 3]> (",
    "ReduceMean (": "ReduceMean <axes = [1, 2, 3]> (",
}


def write_tiny_model(folder, batched=False, architecture=2):
    manifest = json.loads(MANIFEST_V1.read_text())
    text = GRAPHS[architecture]
    if architecture == 2:
        manifest |= {"format_version": 2, "architecture": 2}
        manifest["outputs"] += SCENE_OUTPUTS
    if batched:
        manifest["graph_revision"] = REVISION
        for old, new in BATCHED.items():
            text = text.replace(old, new)
    for name in ("model.onnx", "model_mixed.onnx"):
        onnx.save(onnx.parser.parse_model(text), str(folder / name))
        manifest["checksums"][name] = sha256(folder / name)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
