"""Runs a model's third-party depth net in ONNX Runtime, ahead of the modules that torch runs."""

from uq_perception.inference.onnx_graph import open_session
from uq_perception.model.folder import DEPTH_NET, ModelFolder
from uq_perception.model.graph import NET_CAMERA, NET_DEPTH, NET_IMAGE, Tensors


class DepthNetFirst:
    """Replaces a third-party net's inputs with its output. With no such net, it changes nothing."""

    def __init__(self, model: ModelFolder) -> None:
        has_one = model.manifest.depth_net_size is not None
        self._session = open_session(model.file(DEPTH_NET)) if has_one else None

    def __call__(self, inputs: Tensors) -> Tensors:
        if self._session is None:
            return inputs
        theirs = {name: v for name, v in inputs.items() if name in (NET_IMAGE, NET_CAMERA)}
        (depth,) = self._session.run([NET_DEPTH], theirs)
        return {name: v for name, v in inputs.items() if name not in theirs} | {NET_DEPTH: depth}
