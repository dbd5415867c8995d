"""Finds the forms in an ONNX graph that TensorRT is reported to get wrong."""

from collections import Counter


def unsafe_forms(model):
    """Counts attentions scaled on both sides, and inputs that several weighted products share."""
    nodes = model.graph.node
    live = {end.name for end in model.graph.input}
    for node in nodes:
        if node.op_type != "Shape" and live & {*node.input}:
            live.update(node.output)
    products = [node for node in nodes if node.op_type == "MatMul" and node.input[0] in live]
    scalings = {node.output[0] for node in nodes if node.op_type == "Mul"} & live
    scaled = [node for node in products if scalings >= {*node.input}]
    sources = Counter(node.input[0] for node in products if node.input[1] not in live)
    return len(scaled), sum(count > 1 for count in sources.values())


def query_scales(model):
    """Counts attentions that multiply anything between the packed product and the softmax."""
    makers = {name: node for node in model.graph.node for name in node.output}

    def scaled(name):
        if (node := makers.get(name)) is None or node.op_type == "MatMul":
            return False
        operands = node.input if node.op_type == "Add" else node.input[:1]
        return node.op_type in ("Mul", "Div") or any(map(scaled, operands))

    softmaxes = (node for node in model.graph.node if node.op_type == "Softmax")
    products = [one for node in softmaxes if (one := makers[node.input[0]]).op_type == "MatMul"]
    assert products
    return sum(any(map(scaled, node.input)) for node in products)
