"""Rewrites an ONNX graph so that it avoids the forms that TensorRT is reported to get wrong.

- A scale on both the query and the key of an attention is compiled to nonsense before 10.8, so on
  every JetPack 6 (NVIDIA/TensorRT#4333). The whole scale moves to the query, and into its weights.
- Products that share an input, as the query's, key's and value's do, are fused wrongly by 10.13 at
  a batch of one (NVIDIA/TensorRT-Edge-LLM#151). They are packed into one.
- uint8 is taken only at a graph's ends. Inside, it becomes float.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import onnx_graphsurgeon as gs
from onnx import ModelProto, TensorProto, helper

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
    """Returns the rewritten model. Its outputs stay the same, but for rounding."""
    graph = gs.import_onnx(model)
    for rewrite in (_scale_queries_alone, _pack_products, _widen_bytes):
        rewrite(graph)
        graph.cleanup().toposort()
    return gs.export_onnx(graph, do_type_check=False)


def _nodes(graph: gs.Graph, operator: str) -> list[gs.Node]:
    return [node for node in graph.nodes if node.op == operator]


def _producer(tensor: gs.Tensor, *operators: str) -> gs.Node | None:
    return next((node for node in tensor.inputs if node.op in operators), None)


def _readers(graph: gs.Graph, tensor: gs.Tensor) -> list[gs.Node | None]:
    """Lists the nodes that read a tensor's values, and None if it is an output of the graph."""
    nodes = [node for node in tensor.outputs if node.op != "Shape"]
    return [*nodes, None] if tensor in graph.outputs else [*nodes]


def _constant(tensor: gs.Tensor) -> np.ndarray | None:
    """Evaluates a tensor that depends on no input."""
    if isinstance(tensor, gs.Constant):
        return tensor.values
    if (node := _producer(tensor, "Constant", "Cast", "Transpose", *ARITHMETIC)) is None:
        return None
    if node.op == "Constant":
        return _constant(node.attrs["value"]) if "value" in node.attrs else None
    operands = []
    for one in node.inputs:
        if (operand := _constant(one)) is None:
            return None
        operands.append(operand)
    if node.op == "Cast":
        return operands[0].astype(helper.tensor_dtype_to_np_dtype(node.attrs["to"]))
    if node.op == "Transpose":
        return operands[0].transpose(node.attrs.get("perm"))
    return ARITHMETIC[node.op](*operands).astype(operands[0].dtype)


def _is_scalar(tensor: gs.Tensor) -> bool:
    """Whether it is one number that comes from constants and from one side of a shape."""
    if (value := _constant(tensor)) is not None:
        return value.size == 1
    if node := _producer(tensor, "Cast", "CastLike", *ARITHMETIC):
        return all(map(_is_scalar, node.inputs[: 1 if "Cast" in node.op else 2]))
    node = _producer(tensor, "Slice", "Gather")
    if node is None or not _producer(node.inputs[0], "Shape"):
        return False
    index = _constant(node.inputs[1])
    return index is not None and index.size == 1 and (node.op == "Gather" or index == -1)


def _unscaled(product: gs.Tensor) -> tuple[gs.Tensor, gs.Tensor] | None:
    """Splits a product with one number into the tensor and that number."""
    if node := _producer(product, "Mul"):
        for tensor, scale in (node.inputs, reversed(node.inputs)):
            if _is_scalar(scale):
                return tensor, scale
    return None


def _scale_queries_alone(graph: gs.Graph) -> None:
    for node in _nodes(graph, "MatMul"):
        query, key = map(_unscaled, node.inputs)
        if not (query and key):
            continue
        known = [v.item() for _, scale in (query, key) if (v := _constant(scale)) is not None]
        alone = len(_readers(graph, node.inputs[0])) == 1
        folded = len(known) == 2 and alone and _fold(graph, query[0], known[0] * known[1])
        node.inputs = [query[0], key[0]]
        if not folded:
            both = graph.layer(op="Mul", inputs=[query[1], key[1]], outputs=["scale"])
            (node.inputs[0],) = graph.layer(op="Mul", inputs=[query[0], *both], outputs=["query"])


def _fold(graph: gs.Graph, tensor: gs.Tensor, scale: float) -> bool:
    """Scales the weights and the bias that a tensor comes from, if nothing else depends on them."""
    changes = []
    while True:
        node = _producer(tensor, "MatMul", "Add", *LAYOUT)
        if node is None or len(_readers(graph, tensor)) != 1:
            return False
        tensor = node.inputs[0]
        if node.op in LAYOUT:
            continue
        index = 1 if node.op == "MatMul" or _constant(tensor) is None else 0
        if (values := _constant(node.inputs[index])) is None:
            return False
        changes.append((node, index, (values.astype(np.float32) * scale).astype(values.dtype)))
        tensor = node.inputs[1 - index]
        if node.op == "MatMul":
            break
    for node, index, values in changes:
        node.inputs[index] = gs.Constant(f"{node.outputs[0].name}/scaled", values)
    return True


def _pack_products(graph: gs.Graph) -> None:
    siblings = defaultdict(list)
    for node in _nodes(graph, "MatMul"):
        if (weights := _constant(node.inputs[1])) is not None and weights.ndim == 2:
            siblings[node.inputs[0].name].append((node, weights))
    for group in (group for group in siblings.values() if len(group) > 1):
        nodes, matrices = zip(*group, strict=True)
        operands = [nodes[0].inputs[0], np.hstack(matrices)]
        packed = graph.layer(op="MatMul", inputs=operands, outputs=["packed"])
        widths = [matrix.shape[1] for matrix in matrices]
        parts = [node.outputs.pop() for node in nodes]
        graph.layer(op="Split", inputs=[*packed, widths], outputs=parts, attrs={"axis": -1})


def _widen_bytes(graph: gs.Graph) -> None:
    def only_cast_again(tensor: gs.Tensor) -> bool:
        return all(
            one is not None
            and (
                one.op == "Cast"
                or (one.op in LAYOUT | SELECTION and only_cast_again(one.outputs[0]))
            )
            for one in _readers(graph, tensor)
        )

    for node in _nodes(graph, "Cast"):
        if node.attrs["to"] == TensorProto.UINT8 and only_cast_again(node.outputs[0]):
            node.attrs["to"] = TensorProto.FLOAT
            result = node.outputs[0]
            node.outputs = [gs.Variable(f"{result.name}/real")]
            graph.layer(op="Floor", inputs=node.outputs, outputs=[result])
            for tensor in graph.tensors().values():
                if tensor.inputs and tensor.dtype == np.uint8 and tensor not in graph.outputs:
                    tensor.dtype = None  # to be inferred anew
