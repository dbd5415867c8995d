"""Someone else's depth net, wrapped as depth_net.onnx: RGB bytes in, one map of the frame out."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.onnx_graph import open_session
from uq_perception.learning.onnx_import.convention import IMAGENET_MEAN, RELATIVE_KINDS, Convention
from uq_perception.learning.onnx_import.signature import Signature, read_signature, sides_of
from uq_perception.model.graph import NET_CAMERA, NET_DEPTH, NET_IMAGE
from uq_perception.model.manifest import DepthNetUse
from uq_perception.nets.export import OPSET, at_opset

MAX_BYTES = 1_800_000_000  # with ours, it must fit in one ONNX file
PREFIX = "third_party/"

log = logging.getLogger(__name__)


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


class _Nodes:
    """The nodes and constants that are put around the net."""

    def __init__(self, place: str) -> None:
        self._place = place
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        """Adds a node on named tensors and constants, and returns the name of its result."""
        own, inputs = f"{PREFIX}{self._place}/{len(self.nodes)}", []
        for number, operand in enumerate(operands):
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(operand, f"{own}/{number}"))
                operand = self.constants[-1].name
            inputs.append(operand)
        self.nodes.append(helper.make_node(operator, inputs, [name or own], own, **attributes))
        return name or own


def _real(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


class _Wrapper:
    """Writes the graph that feeds the net a frame of `size`, centred in its input."""

    def __init__(self, net: onnx.ModelProto, convention: Convention, frame: Size) -> None:
        self._net = onnx.compose.add_prefix(net, PREFIX)
        self._ends: Signature = read_signature(net, convention, frame)
        if self._ends.image.type.tensor_type.elem_type == TensorProto.UINT8:
            convention = replace(convention, white=255.0)
        self.convention = convention.completed()
        self.size = whole = self._ends.size
        if convention.letterbox:
            zoom = min(whole[0] / frame[0], whole[1] / frame[1])
            self.size = max(1, round(zoom * frame[0])), max(1, round(zoom * frame[1]))
        self._corner_px = (np.array(whole) - self.size) // 2
        self.takes_camera = bool(self._ends.of_camera or convention.focal_px)

    def write(self, path: Path, output_shape: tuple[int, ...] | None) -> None:
        """Until the shape of the net's output is known, the graph gives that as it is."""
        before, after = _Nodes("before"), _Nodes("after")
        self._feed(before, self._ends.image, self._image(before))
        for end, form in self._ends.of_camera:
            self._feed(before, end, self._camera(before, form))
        result, shape = after("Cast", PREFIX + self._ends.output, to=TensorProto.FLOAT), None
        if output_shape is not None:
            result, shape = self._frames_part(after, result, output_shape)
            result = self._metres(after, result)
        after("Identity", result, name=NET_DEPTH)

        describe = helper.make_tensor_value_info
        inputs = [describe(NET_IMAGE, TensorProto.UINT8, [1, *self.size[::-1], 3])]
        inputs += [describe(NET_CAMERA, TensorProto.FLOAT, [1, 4])] * self.takes_camera
        graph = helper.make_graph(
            [*before.nodes, *self._net.graph.node, *after.nodes],
            "depth_net",
            inputs,
            [describe(NET_DEPTH, TensorProto.FLOAT, shape)],
            [*before.constants, *self._net.graph.initializer, *after.constants],
        )
        opsets = self._net.opset_import
        version = max(self._net.ir_version, helper.find_min_ir_version_for(opsets, True))
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=version), path)

    @staticmethod
    def _feed(add: _Nodes, end: onnx.ValueInfoProto, values: tuple[str, int]) -> None:
        """Gives an input a tensor of some rank, in the rank and the type that it wants."""
        name, rank = values
        if leading := len(sides_of(end)) - rank:
            name = add("Unsqueeze", name, np.arange(leading))
        add("Cast", name, to=end.type.tensor_type.elem_type, name=PREFIX + end.name)

    def _image(self, add: _Nodes) -> tuple[str, int]:
        given, image = self.convention, add("Cast", NET_IMAGE, to=TensorProto.FLOAT)
        if self.size != self._ends.size:
            left, top = self._corner_px
            right, bottom = np.array(self._ends.size) - self.size - self._corner_px
            bars, margins = 255 * _real(IMAGENET_MEAN), [0, top, left, 0, 0, bottom, right, 0]
            image = add("Add", add("Pad", add("Sub", image, bars), np.array(margins)), bars)
        if given.bgr:
            image = add("Gather", image, np.array([2, 1, 0]), axis=3)
        image = add("Mul", image, _real(given.white / 255))
        image = add("Div", add("Sub", image, _real(given.mean)), _real(given.std))
        if self._ends.channels_first:
            image = add("Transpose", image, perm=[0, 3, 1, 2])
        return image, 4

    def _camera(self, add: _Nodes, form: str) -> tuple[str, int]:
        """Returns the intrinsics of the net's whole input in this form, and their rank."""
        row = add("Add", add("Reshape", NET_CAMERA, np.array([4])), _real([0, 0, *self._corner_px]))
        if form == "row":
            return row, 1
        if form == "matrix":
            entries = add("Concat", row, _real([0, 1]), axis=0)
            return add("Gather", entries, np.array([[0, 4, 2], [4, 1, 3], [4, 4, 5]])), 2
        fx, fy, cx, cy = (add("Gather", row, np.array([number])) for number in range(4))
        width, height = self._ends.size
        x = add("Div", add("Sub", _real(np.arange(width)), cx), fx)
        y = add("Div", add("Sub", _real(np.arange(height))[:, None], cy), fy)
        squares = add("Add", add("Mul", x, x), add("Mul", y, y))
        z = add("Reciprocal", add("Sqrt", add("Add", squares, _real([[[1]]]))))
        return add("Concat", add("Mul", x, z), add("Mul", y, z), z, axis=0), 3

    def _frames_part(self, add: _Nodes, name: str, shape: tuple[int, ...]) -> tuple[str, list[int]]:
        """Returns the 1 x 1 x h x w map that covers the frame and none of the bars."""
        sides = [side for side in shape if side != 1]
        if self.convention.kind == "points":
            if len(sides) != 3 or 3 not in (sides[0], sides[2]):
                raise PerceptionError(f"the depth net's output is {shape}, not a map of x, y, z")
            axis = 0 if sides[0] == 3 else 2
            name = add("Gather", add("Reshape", name, np.array(sides)), np.array([2]), axis=axis)
            del sides[axis]
        if len(sides) != 2:
            raise PerceptionError(
                f"the depth net's output is {shape}, which is not one map; "
                "if it holds x, y and z, give --output-kind points"
            )
        name = add("Reshape", name, np.array([1, 1, *sides]))
        if self.size == self._ends.size:
            return name, [1, 1, *sides]
        cells_per_px = np.divide(sides[::-1], self._ends.size)
        start, stop = (
            np.rint(corner_px * cells_per_px).astype(np.int64)[::-1]
            for corner_px in (self._corner_px, self._corner_px + self.size)
        )
        return add("Slice", name, start, stop, np.array([2, 3])), [1, 1, *(stop - start).tolist()]

    def _metres(self, add: _Nodes, name: str) -> str:
        """A relative net's output stays in its own units."""
        given = self.convention
        if operator := {"inverse": "Reciprocal", "log": "Exp"}.get(given.kind):
            name = add(operator, name)
        if given.focal_px:
            mean_focal = _real([[0.5], [0.5], [0], [0]]) / _real(given.focal_px)
            name = add("Mul", name, add("MatMul", NET_CAMERA, mean_focal))
        return add("Mul", name, _real(given.metres_per_unit))

    def output_shape(self, path: Path) -> tuple[int, ...]:
        """Runs the graph at `path` on a grey frame."""
        width, height = self.size
        inputs: dict[str, np.ndarray] = {NET_IMAGE: np.full((1, height, width, 3), 128, np.uint8)}
        if self.takes_camera:
            inputs[NET_CAMERA] = _real([[width, width, width / 2, height / 2]])
        try:
            return open_session(path).run(None, inputs)[0].shape
        except Exception as error:  # ONNX Runtime's errors share no base of their own
            size, cause = "x".join(map(str, self._ends.size)), " ".join(str(error).split())
            raise PerceptionError(f"the depth net does not run at {size}: {cause}") from None


def wrap(net: onnx.ModelProto, convention: Convention, frame: Size, path: Path) -> DepthNetUse:
    """Writes the net, wrapped for frames of this shape, and returns how to use the result."""
    wrapper = _Wrapper(net, convention, frame)
    given = wrapper.convention
    log.info(
        "feeding the depth net %d x %d %s as (0 to %g - %s) / %s, and reading %s",
        *(*wrapper.size, "BGR" if given.bgr else "RGB", given.white, given.mean, given.std),
        given.kind + (f" for a focal length of {given.focal_px:g} px" if given.focal_px else ""),
    )
    wrapper.write(path, None)
    wrapper.write(path, wrapper.output_shape(path))
    return DepthNetUse(wrapper.size, wrapper.takes_camera, RELATIVE_KINDS.get(given.kind))
