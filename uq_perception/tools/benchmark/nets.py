"""The networks that the benchmark compares with a model."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends import torch_device
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.inference.onnx_graph import open_session
from uq_perception.model.folder import ONNX_FULL, ONNX_MIXED, ModelFolder, seal
from uq_perception.model.graph import OUTPUTS, PATCH_PX
from uq_perception.nets.encoder import normalise
from uq_perception.nets.export import trace, write_onnx
from uq_perception.nets.layers import resize
from uq_perception.nets.network import Network, load_network


class Peer(nn.Module):
    """Depth Anything V2 Small with random weights. Its input comes ready made, which favours it."""

    def __init__(self) -> None:
        from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

        super().__init__()
        self.net = DepthAnythingForDepthEstimation(DepthAnythingConfig())  # the small model
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.net(pixels).predicted_depth

    def in_onnxruntime(self, size: Size, scratch: Path) -> Callable[[], object]:
        """Returns a call of it in FP32 on the CPU, in a session like our own."""
        pixels = torch.randn(1, 3, size[1], size[0])
        with torch.no_grad():
            trace(self, {"pixels": pixels}, ["depth"], scratch / "peer.onnx", {})
        session = open_session(scratch / "peer.onnx")
        return lambda: session.run(None, {"pixels": pixels.numpy()})

    def on_gpu(self, size: Size) -> Callable[[], object]:
        """Returns a call of it in FP16 in eager torch, from host to host."""
        self.to("cuda", torch.half)
        pixels = torch.randn(1, 3, size[1], size[0]).half()
        return torch.inference_mode()(lambda: self(pixels.cuda()).cpu())


class DepthAlone(nn.Module):
    """The encoder and the depth decoder. The other outputs are one cell each."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.depth = network.heads.depth

    def forward(self, image: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        colour = normalise(image)
        log_depth = self.depth(self.encoder(colour), colour, camera).value + camera[0, 2]
        cells = (log_depth[..., :1, :1] - offset for offset in (10, 11, 12, 13))
        return log_depth, *cells, log_depth[0, 0, :1, :2] * 0


class StandIn(nn.Module):
    """A trivial network with the real output grids, so that only the node's own work is timed."""

    def forward(self, image: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        rows, columns = image.shape[1] // PATCH_PX, image.shape[2] // PATCH_PX
        blue = resize(image.float()[..., 2][:, None], rows, columns) / 255

        def fine(cells: int) -> Tensor:
            return resize(blue, cells * rows, cells * columns)

        novelty = blue[0, 0, :1, :2] / 10
        return fine(4) + camera[0, 2], fine(4) - 3, blue, fine(14) - 0.8, fine(7), novelty


def variant_folder(
    model: ModelFolder, make: Callable[[], nn.Module], sizes: list[Size], path: Path
) -> ModelFolder:
    """Writes a folder like `model`'s at these input sizes, with another network's graphs in it."""
    path.mkdir()
    for name in (ONNX_FULL, ONNX_MIXED):
        write_onnx(make(), path / name, OUTPUTS, mixed=name == ONNX_MIXED)
    plain = {"architecture": 1, "outputs": OUTPUTS, "depth_net_size": None, "fast": False}
    seal(path, model.manifest.changed(input_sizes=sizes, range_weights=None, **plain))
    return ModelFolder(path)


def depth_alone(model: ModelFolder, backend: str, size: Size, path: Path) -> LoadedModel:
    """Loads the model's depth net, without its heads, on the same backend."""

    def make() -> nn.Module:
        return DepthAlone(load_network(model)).eval()

    folder = variant_folder(model, make, [size], path)
    return LoadedModel(
        folder, torch_device.Backend(folder, network=make()) if backend == "torch" else backend
    )
