"""Rewrites an ONNX graph so that it avoids the forms that TensorRT is reported to get wrong.

- A scale on both the query and the key of an attention is compiled to nonsense before 10.8, so on
  every JetPack 6 (NVIDIA/TensorRT#4333). The whole scale moves to the query, and into its weights.
- Products that share an input, as the query's, key's and value's do, are fused wrongly by 10.13 at
  a batch of one (NVIDIA/TensorRT-Edge-LLM#151). They are packed into one.
- uint8 is taken only at a graph's ends. Inside, it becomes float.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

LAYOUT = {"Reshape", "Transpose", "Identity", "Squeeze", "Unsqueeze"}
SELECTION = {"Gather", "Slice", "Resize"}
ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "Identity": np.asarray,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Mul": np.multiply,
    "Div": np.divide,
}


def make_safe(model: ModelProto) -> ModelProto:
    """Changes the model in place, and returns it. Its outputs stay the same, but for rounding."""
    for rewrite in (_scale_queries_alone, _pack_products, _widen_bytes):
        rewrite(_Editor(model.graph))
        _prune(model.graph)
    return model


class _Editor:
    """Looks values up in a graph, and adds to it."""

    def __init__(self, graph: GraphProto) -> None:
        self.graph = graph
        self.nodes = list(graph.node)
        self.makers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[NodeProto | None]] = defaultdict(list)
        for node in self.nodes:
            for name in _names_read(node):
                self.readers[name].append(node)
        for end in graph.output:
            self.readers[end.name].append(None)
        self._weights = {tensor.name: tensor for tensor in graph.initializer}

    def made_by(self, name: str, *operators: str) -> NodeProto | None:
        node = self.makers.get(name)
        return node if node is not None and node.op_type in operators else None

    def constant(self, name: str) -> np.ndarray | None:
        if name in self._weights:
            return numpy_helper.to_array(self._weights[name])
        if (node := self.made_by(name, "Constant", "Cast", "Transpose", *ARITHMETIC)) is None:
            return None
        given = _attributes(node)
        if node.op_type == "Constant":
            return numpy_helper.to_array(given["value"]) if "value" in given else None
        operands = []
        for one in node.input:
            if (operand := self.constant(one)) is None:
                return None
            operands.append(operand)
        if node.op_type == "Cast":
            return operands[0].astype(helper.tensor_dtype_to_np_dtype(given["to"]))
        if node.op_type == "Transpose":
            return operands[0].transpose(given.get("perm"))
        return ARITHMETIC[node.op_type](*operands).astype(operands[0].dtype)

    def is_scalar(self, name: str) -> bool:
        """Whether it is one number that comes from constants and from one side of a shape."""
        if (value := self.constant(name)) is not None:
            return value.size == 1
        if node := self.made_by(name, "Cast", "CastLike", *ARITHMETIC):
            return all(map(self.is_scalar, node.input[: 1 if "Cast" in node.op_type else 2]))
        node = self.made_by(name, "Slice", "Gather")
        if node is None or not self.made_by(node.input[0], "Shape"):
            return False
        place = self.constant(node.input[1])
        return place is not None and place.size == 1 and (node.op_type == "Gather" or place == -1)

    def add_constant(self, values: np.ndarray, name: str) -> str:
        self._weights[name] = numpy_helper.from_array(values, name)
        self.graph.initializer.append(self._weights[name])
        return name

    def add_before(self, node: NodeProto, *new: NodeProto) -> None:
        place = next(n for n, one in enumerate(self.graph.node) if one.output == node.output)
        for one in reversed(new):
            self.graph.node.insert(place, one)


def _attributes(node: NodeProto) -> dict:
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def _names_read(node: NodeProto) -> Iterator[str]:
    """Yields a node's inputs, and what its branches and loops take from outside themselves."""
    yield from node.input
    for attribute in node.attribute:
        for inner in (attribute.g, *attribute.graphs):
            yield from (end.name for end in inner.output)
            yield from (name for one in inner.node for name in _names_read(one))


def _unscaled(edit: _Editor, name: str) -> tuple[str, str] | None:
    """Splits a product with one number into the tensor and that number."""
    if node := edit.made_by(name, "Mul"):
        for tensor, scale in (node.input, reversed(node.input)):
            if edit.is_scalar(scale):
                return tensor, scale
    return None


def _scale_queries_alone(edit: _Editor) -> None:
    for node in (one for one in edit.nodes if one.op_type == "MatMul"):
        query, key = (_unscaled(edit, name) for name in node.input)
        if not (query and key):
            continue
        scales = [edit.constant(scale) for _, scale in (query, key)]
        known = [scale.item() for scale in scales if scale is not None]
        alone = len(edit.readers[node.input[0]]) == 1
        node.input[:] = query[0], key[0]
        if not (len(known) == 2 and alone and _fold(edit, query[0], known[0] * known[1])):
            both, scaled = (f"{node.output[0]}/{part}" for part in ("scale", "query"))
            edit.add_before(
                node,
                helper.make_node("Mul", [query[1], key[1]], [both]),
                helper.make_node("Mul", [query[0], both], [scaled]),
            )
            node.input[0] = scaled


def _fold(edit: _Editor, name: str, scale: float) -> bool:
    """Scales the weights and the bias that a tensor comes from, if nothing else depends on them."""
    changes = []
    while True:
        users = [one for one in edit.readers[name] if one is None or one.op_type != "Shape"]
        if len(users) != 1 or (node := edit.made_by(name, "MatMul", "Add", *LAYOUT)) is None:
            return False
        name = node.input[0]
        if node.op_type in LAYOUT:
            continue
        place = 1 if node.op_type == "MatMul" or edit.constant(name) is None else 0
        if (values := edit.constant(node.input[place])) is None:
            return False
        changes.append((node, place, (values.astype(np.float32) * scale).astype(values.dtype)))
        name = node.input[1 - place]
        if node.op_type == "MatMul":
            break
    for node, place, values in changes:
        node.input[place] = edit.add_constant(values, f"{node.output[0]}/scaled")
    return True


def _pack_products(edit: _Editor) -> None:
    siblings = defaultdict(list)
    for node in (one for one in edit.nodes if one.op_type == "MatMul"):
        if (weights := edit.constant(node.input[1])) is not None and weights.ndim == 2:
            siblings[node.input[0]].append((node, weights))
    for source, group in siblings.items():
        if len(group) == 1:
            continue
        nodes, matrices = zip(*group, strict=True)
        packed = f"{nodes[0].output[0]}/packed"
        weights_name = edit.add_constant(np.hstack(matrices), f"{packed}/weights")
        widths = edit.add_constant(np.array([m.shape[1] for m in matrices]), f"{packed}/widths")
        parts = [f"{packed}/{number}" for number in range(len(nodes))]
        edit.add_before(
            nodes[0],
            helper.make_node("MatMul", [source, weights_name], [packed], packed),
            helper.make_node("Split", [packed, widths], parts, axis=-1),
        )
        for node, part in zip(nodes, parts, strict=True):
            node.op_type, node.input[:] = "Identity", [part]


def _widen_bytes(edit: _Editor) -> None:
    def only_cast_again(name: str) -> bool:
        return all(
            one is not None
            and (
                one.op_type in ("Cast", "Shape")
                or (one.op_type in LAYOUT | SELECTION and only_cast_again(one.output[0]))
            )
            for one in edit.readers[name]
        )

    for node in (one for one in edit.nodes if one.op_type == "Cast"):
        if _attributes(node)["to"] == TensorProto.UINT8 and only_cast_again(node.output[0]):
            real = f"{node.output[0]}/real"
            edit.add_before(
                node, helper.make_node("Cast", node.input, [real], to=TensorProto.FLOAT)
            )
            node.op_type, node.input[:] = "Floor", [real]
            del node.attribute[:], edit.graph.value_info[:]  # which holds the old types


def _prune(graph: GraphProto) -> None:
    """Removes the nodes and the weights that no output depends on."""
    needed = {end.name for end in (*graph.output, *graph.input)}
    for place in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[place].output):
            del graph.node[place]
        else:
            needed.update(filter(None, _names_read(graph.node[place])))
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in needed:
            del graph.initializer[place]
