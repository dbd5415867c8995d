"""Someone else's depth net, wrapped as depth_net.onnx: RGB bytes in, one map of the frame out."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import TensorProto, helper, inliner

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.onnx_graph import open_session
from uq_perception.learning.onnx_import.convention import IMAGENET_MEAN, RELATIVE_KINDS, Convention
from uq_perception.learning.onnx_import.signature import read_signature, sides_of
from uq_perception.model.graph import NET_CAMERA, NET_DEPTH, NET_IMAGE
from uq_perception.model.manifest import DepthNetUse
from uq_perception.nets.export import OPSET, at_opset

MAX_BYTES = 1_800_000_000  # with ours, it must fit in one ONNX file
PREFIX = "third_party/"
TO_METRES: dict[str | None, str] = {"inverse": "Reciprocal", "log": "Exp"}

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


def _real(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


class _Wrapper:
    """Writes the graph that feeds the net a frame of `size`, centred in its input."""

    def __init__(self, net: onnx.ModelProto, convention: Convention, frame: Size) -> None:
        self._graph = gs.import_onnx(onnx.compose.add_prefix(net, PREFIX))
        for tensor in self._graph.tensors().values():
            if isinstance(tensor, gs.Variable):  # declared shapes may be of another input size
                tensor.dtype = tensor.shape = None
        self._ends = read_signature(net, convention, frame)
        if self._ends.image.type.tensor_type.elem_type == TensorProto.UINT8:
            convention = replace(convention, white=255.0)
        self.convention = convention.completed()
        self.size = whole = self._ends.size
        if convention.letterbox:
            zoom = min(whole[0] / frame[0], whole[1] / frame[1])
            self.size = max(1, round(zoom * frame[0])), max(1, round(zoom * frame[1]))
        self._corner_px = (np.array(whole) - self.size) // 2
        self.takes_camera = bool(self._ends.of_camera or convention.focal_px)
        self._net_image = gs.Variable(NET_IMAGE, np.uint8, [1, *self.size[::-1], 3])
        self._net_camera = gs.Variable(NET_CAMERA, np.float32, [1, 4])

    def write(self, path: Path) -> None:
        """Writes the graph, after a trial run that finds the shape of the net's own output."""
        graph = self._graph
        self._feed(self._ends.image, *self._image())
        for end, form in self._ends.of_camera:
            self._feed(end, *self._camera(form))
        graph.inputs = [self._net_image]
        if self.takes_camera:
            graph.inputs.append(self._net_camera)
        raw = self._add("Cast", graph.tensors()[PREFIX + self._ends.output], to=TensorProto.FLOAT)
        self._save(raw.to_variable(np.float32, None), path)

        cropped, shape = self._cropped(raw, self._output_shape(path))
        depth = self._metres(cropped).to_variable(np.float32, shape)
        depth.name = NET_DEPTH
        self._save(depth, path)

    def _save(self, output: gs.Tensor, path: Path) -> None:
        self._graph.outputs = [output]
        model = gs.export_onnx(self._graph.cleanup().toposort())
        needed = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        model.ir_version = max(model.ir_version, needed)
        onnx.save(model, path)

    def _add(self, operator: str, *operands: Any, **attributes: Any) -> gs.Tensor:
        """Adds a node on tensors and arrays, and returns its result."""
        return self._graph.layer(operands, [PREFIX + operator], op=operator, attrs=attributes)[0]

    def _feed(self, end: onnx.ValueInfoProto, tensor: gs.Tensor, rank: int) -> None:
        """Connects a tensor to one of the net's inputs, in the rank and the type that it wants."""
        if leading := len(sides_of(end)) - rank:
            tensor = self._add("Unsqueeze", tensor, np.arange(leading))
        fed = next(one for one in self._graph.inputs if one.name == PREFIX + end.name)
        self._graph.layer([tensor], [fed], op="Cast", attrs={"to": end.type.tensor_type.elem_type})

    def _image(self) -> tuple[gs.Tensor, int]:
        """Returns the image as the net wants it, letterboxed and normalised, and its rank."""
        add = self._add
        image = add("Cast", self._net_image, to=TensorProto.FLOAT)
        if self.size != self._ends.size:
            left, top = self._corner_px
            right, bottom = np.array(self._ends.size) - self.size - self._corner_px
            bars = 255 * _real(IMAGENET_MEAN)
            margins = [0, top, left, 0, 0, bottom, right, 0]
            image = add("Add", add("Pad", add("Sub", image, bars), margins), bars)
        if self.convention.bgr:
            image = add("Gather", image, [2, 1, 0], axis=3)
        image = add("Mul", image, self.convention.white / 255)
        image = add("Sub", image, _real(self.convention.mean))
        image = add("Div", image, _real(self.convention.std))
        if self._ends.channels_first:
            image = add("Transpose", image, perm=[0, 3, 1, 2])
        return image, 4

    def _camera(self, form: str) -> tuple[gs.Tensor, int]:
        """Returns the intrinsics of the net's whole input in this form, and their rank."""
        add = self._add
        row = add("Add", add("Reshape", self._net_camera, [4]), _real([0, 0, *self._corner_px]))
        if form == "row":
            return row, 1
        if form == "matrix":
            entries = add("Concat", row, [0.0, 1.0], axis=0)
            return add("Gather", entries, [[0, 4, 2], [4, 1, 3], [4, 4, 5]]), 2
        fx, fy, cx, cy = (add("Gather", row, [number]) for number in range(4))
        width, height = self._ends.size
        x = add("Div", add("Sub", _real(np.arange(width)), cx), fx)
        y = add("Div", add("Sub", _real(np.arange(height))[:, None], cy), fy)
        squares = add("Add", add("Mul", x, x), add("Mul", y, y))
        z = add("Reciprocal", add("Sqrt", add("Add", squares, _real([[[1]]]))))
        return add("Concat", add("Mul", x, z), add("Mul", y, z), z, axis=0), 3

    def _cropped(self, output: gs.Tensor, shape: tuple[int, ...]) -> tuple[gs.Tensor, list[int]]:
        """Returns the 1 x 1 x h x w map that covers the frame and no bar, and its shape."""
        sides = [side for side in shape if side != 1]
        if self.convention.kind == "points":
            if len(sides) != 3 or 3 not in (sides[0], sides[2]):
                raise PerceptionError(f"the depth net's output is {shape}, not a map of x, y, z")
            axis = 0 if sides[0] == 3 else 2
            output = self._add("Gather", self._add("Reshape", output, sides), [2], axis=axis)
            del sides[axis]
        if len(sides) != 2:
            raise PerceptionError(
                f"the depth net's output is {shape}, which is not one map; "
                "if it holds x, y and z, give --output-kind points"
            )
        output = self._add("Reshape", output, [1, 1, *sides])
        if self.size == self._ends.size:
            return output, [1, 1, *sides]
        corners_px = np.array([self._corner_px, self._corner_px + self.size])[:, ::-1]
        start, stop = np.rint(corners_px * np.divide(sides, self._ends.size[::-1])).astype(np.int64)
        return self._add("Slice", output, start, stop, [2, 3]), [1, 1, *(stop - start).tolist()]

    def _metres(self, output: gs.Tensor) -> gs.Tensor:
        """Converts the net's output to metres. A relative net's stays in its own units."""
        if operator := TO_METRES.get(self.convention.kind):
            output = self._add(operator, output)
        if focal_px := self.convention.focal_px:
            mean_focal = _real([[0.5], [0.5], [0], [0]]) / _real(focal_px)
            output = self._add("Mul", output, self._add("MatMul", self._net_camera, mean_focal))
        return self._add("Mul", output, _real(self.convention.metres_per_unit))

    def _output_shape(self, path: Path) -> tuple[int, ...]:
        """Runs the graph at `path` on a grey frame."""
        width, height = self.size
        inputs: dict[str, np.ndarray] = {NET_IMAGE: np.full((1, height, width, 3), 128, np.uint8)}
        if self.takes_camera:
            inputs[NET_CAMERA] = _real([[width, width, width / 2, height / 2]])
        try:
            return open_session(path).run(None, inputs)[0].shape
        except Exception as error:  # ONNX Runtime's errors share no base of their own
            size = "x".join(map(str, self._ends.size))
            cause = " ".join(str(error).split())
            raise PerceptionError(f"the depth net does not run at {size}: {cause}") from None


def wrap(net: onnx.ModelProto, convention: Convention, frame: Size, path: Path) -> DepthNetUse:
    """Writes the net, wrapped for frames of this shape, and returns how to use the result."""
    wrapper = _Wrapper(net, convention, frame)
    given = wrapper.convention
    log.info(
        "feeding the depth net %d x %d %s as (0 to %g - %s) / %s, and reading %s",
        *(*wrapper.size, "BGR" if given.bgr else "RGB", given.white, given.mean, given.std),
        f"{given.kind} for a focal length of {given.focal_px:g} px"
        if given.focal_px
        else given.kind,
    )
    wrapper.write(path)
    return DepthNetUse(wrapper.size, wrapper.takes_camera, RELATIVE_KINDS.get(str(given.kind)))
