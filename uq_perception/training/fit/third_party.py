"""Someone else's depth net, wrapped as depth_net.onnx: RGB bytes in, metres out."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.onnx_graph import open_session
from uq_perception.model.graph import NET_DEPTH, NET_IMAGE
from uq_perception.nets.export import OPSET, at_opset

MAX_BYTES = 1_800_000_000  # with ours, it must fit in one ONNX file
PREFIX = "third_party/"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Convention:
    """The net is fed (pixels / 255 x `white` - mean) / std, in RGB or BGR order."""

    size: Size | None = None
    white: float = 1.0
    mean: tuple[float, ...] | None = None  # ImageNet's for a `white` of 1, and otherwise 0
    std: tuple[float, ...] | None = None
    bgr: bool = False
    output: str | None = None
    kind: str = "depth"  # or "inverse" or "log"
    metres_per_unit: float = 1.0

    def completed(self) -> "Convention":
        imagenet = self.white == 1 and self.mean is None and self.std is None
        order = -1 if self.bgr else 1
        mean = (0.485, 0.456, 0.406)[::order] if imagenet else (0.0,) * 3
        std = (0.229, 0.224, 0.225)[::order] if imagenet else (1.0,) * 3
        return replace(self, mean=self.mean or mean, std=self.std or std)


def read_onnx(path: Path) -> onnx.ModelProto:
    too_large = PerceptionError(f"{path} is over the limit of {MAX_BYTES / 1e9} GB")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    try:
        graph = onnx.load(path, format="protobuf")
        if sum(len(weights.raw_data) for weights in graph.graph.initializer) > MAX_BYTES:
            raise too_large
        onnx.checker.check_model(graph)
        return at_opset(inliner.inline_local_functions(graph), OPSET)
    except PerceptionError:
        raise
    except Exception as error:  # of protobuf, the checker or the converter
        raise PerceptionError(f"{path} is not a usable ONNX model: {error}") from None


def _one(ends: list[Any], name: str | None, what: str, remedy: str) -> Any:
    chosen = [end for end in ends if name in (None, end.name)]
    if len(chosen) != 1:
        raise PerceptionError(
            f"the depth net has the {what} {', '.join(end.name for end in ends)}; {remedy}"
        )
    return chosen[0]


def _layout(image: Any, size: Size | None) -> tuple[bool, Size]:
    """Reads from the net whether its channels come first, and its input's size."""
    sides = [side.dim_value or None for side in image.type.tensor_type.shape.dim]
    if len(sides) != 4 or sides[0] not in (1, None) or 3 not in (sides[1], sides[3]):
        raise PerceptionError(f"the depth net's input is {sides}, not 1x3xHxW or 1xHxWx3")
    first = sides[1] == 3
    height, width = sides[2:] if first else sides[1:3]
    if size and (width or size[0], height or size[1]) != size:
        raise PerceptionError(f"the depth net takes {width}x{height}, not {size[0]}x{size[1]}")
    if not (size or (width and height)):
        raise PerceptionError("the depth net takes any size; give --input-size WIDTHxHEIGHT")
    return first, size or (width or 0, height or 0)


def _chain(source: str, steps: list[tuple[Any, ...]], target: str) -> tuple[list[Any], list[Any]]:
    """Chains ONNX nodes from steps of an operator, a second operand or None, and attributes."""
    nodes, constants = [], []
    for number, (operator, operand, attributes) in enumerate(steps, start=1):
        inputs, name = [source], f"{PREFIX}wrap/{target}/{number}"
        if operand is not None:
            constants.append(numpy_helper.from_array(operand, f"{name}/operand"))
            inputs.append(constants[-1].name)
        source = target if number == len(steps) else name
        nodes.append(helper.make_node(operator, inputs, [source], f"{name}/node", **attributes))
    return nodes, constants


def wrap(net: onnx.ModelProto, convention: Convention, path: Path) -> Size:
    """Write the wrapped net, and give its input's size."""
    weights = {tensor.name for tensor in net.graph.initializer}
    inputs = [end for end in net.graph.input if end.name not in weights]
    image = _one(inputs, None, "inputs", "it must take the image alone")
    output = _one(list(net.graph.output), convention.output, "outputs", "choose with --output-name")
    channels_first, size = _layout(image, convention.size)
    element = image.type.tensor_type.elem_type
    if element == TensorProto.UINT8:
        convention = replace(convention, white=255.0)
    given = convention.completed()
    log.info(
        "feeding the depth net %d x %d %s as (0 to %g - %s) / %s",
        *(*size, "BGR" if given.bgr else "RGB", given.white, given.mean, given.std),
    )

    before: list[tuple[Any, ...]] = [("Cast", None, {"to": TensorProto.FLOAT})]
    before += [("Gather", np.array([2, 1, 0]), {"axis": 3})] * given.bgr
    before += [
        ("Mul", np.array(given.white / 255, np.float32), {}),
        ("Sub", np.array(given.mean, np.float32), {}),
        ("Div", np.array(given.std, np.float32), {}),
    ]
    before += [("Transpose", None, {"perm": [0, 3, 1, 2]})] * channels_first
    before += [("Cast", None, {"to": element})]
    after: list[tuple[Any, ...]] = [("Cast", None, {"to": TensorProto.FLOAT})]
    to_depth = {"depth": [], "inverse": ["Reciprocal"], "log": ["Exp"]}[given.kind]
    after += [(operator, None, {}) for operator in to_depth]
    after += [("Mul", np.array(given.metres_per_unit, np.float32), {})]
    body = onnx.compose.add_prefix(net, PREFIX)

    def write(last: list[tuple[Any, ...]], shape: list[int] | None) -> None:
        head, first_constants = _chain(NET_IMAGE, before, PREFIX + image.name)
        tail, last_constants = _chain(PREFIX + output.name, after + last, NET_DEPTH)
        graph = helper.make_graph(
            [*head, *body.graph.node, *tail],
            "depth_net",
            [helper.make_tensor_value_info(NET_IMAGE, TensorProto.UINT8, [1, size[1], size[0], 3])],
            [helper.make_tensor_value_info(NET_DEPTH, TensorProto.FLOAT, shape)],
            [*first_constants, *body.graph.initializer, *last_constants],
        )
        version = max(net.ir_version, helper.find_min_ir_version_for(net.opset_import, True))
        onnx.save(
            helper.make_model(graph, opset_imports=net.opset_import, ir_version=version), path
        )

    write([], None)
    shape = [1, 1, *_output_shape(path, size)]
    write([("Reshape", np.array(shape), {})], shape)
    return size


def _output_shape(path: Path, size: Size) -> list[int]:
    try:
        grey = np.full((1, size[1], size[0], 3), 128, np.uint8)
        (depth,) = open_session(path).run(None, {NET_IMAGE: grey})
    except Exception as error:  # ONNX Runtime's errors share no base of their own
        raise PerceptionError(
            f"the depth net does not run at {size[0]}x{size[1]}: {error}"
        ) from None
    if np.squeeze(depth).ndim != 2:
        raise PerceptionError(f"the depth net's output is {depth.shape}, which is not one map")
    return list(np.squeeze(depth).shape)
