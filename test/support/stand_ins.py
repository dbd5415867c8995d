"""ONNX files with the inputs, outputs and units of published exports, around any depth function.

Each is made for one camera, and undoes what its makers' own code would do to that camera's frames.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F

from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import graph_inputs
from uq_perception.nets.network import load_network

MEAN, STD = (
    torch.tensor(v).view(1, 3, 1, 1) for v in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
)


class Export(NamedTuple):
    preset: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    size: tuple[int, int]
    opset: int
    any_size: bool = False


POINTS = ("pts_3d", "confidence", "intrinsics")
EXPORTS = {
    "v2": Export("depth-anything-v2", ("image",), ("depth",), (518, 518), 17),
    "v2 metric": Export("depth-anything-v2-metric", ("image",), ("depth",), (518, 518), 17),
    "3": Export(
        "depth-anything-3",
        ("pixel_values",),
        ("predicted_depth", "confidence", "extrinsics", "intrinsics"),
        (504, 280),
        17,
        any_size=True,
    ),
    "3 metric": Export("depth-anything-3-metric", ("image",), ("depth", "sky"), (504, 280), 20),
    "metric3d": Export("metric3d-v2", ("image",), ("pred_depth",), (1064, 616), 11),
    "unidepth": Export("unidepth-v2", ("rgbs",), POINTS, (630, 462), 14),
    "unidepth with rays": Export("unidepth-v2", ("rgbs", "rays"), POINTS, (630, 462), 14),
    "yolo": Export("yolo26-depth", ("images",), ("output0",), (768, 768), 17),
}


class StandIn(torch.nn.Module):
    """`core` turns 1 x 3 x h x w colours from 0 to 1 into 1 x 1 x h x w metres."""

    def __init__(self, name, core, sample):
        super().__init__()
        self.name, self.core, self.camera = name, core, sample.camera
        self.frame = sample.rgb.shape[1::-1]

    def forward(self, image, rays=None):
        name, (width, height) = self.name, EXPORTS[self.name].size
        zoom_x, zoom_y = width / self.frame[0], height / self.frame[1]
        colour = image / 255 if name == "metric3d" else image * STD + MEAN
        if name == "yolo":
            return self.core(image)
        if name in ("metric3d", "unidepth", "unidepth with rays"):
            rows = round(zoom_x * self.frame[1])  # the frame is wider than the input
            top = (height - rows) // 2
            depth_m = self.core(colour[:, :, top : top + rows])
            depth_m = F.pad(depth_m, (0, 0, top, height - rows - top), value=0.5)
        else:
            depth_m = self.core(colour[:, 0] if name == "3" else colour)
        whim = 300 * colour.mean() % 1  # from 0 to 1, and another in every frame
        if name == "v2":
            return ((40 + 200 * whim) * (1 / depth_m - 0.012 * whim)).relu()[:, 0]
        if name == "v2 metric":
            return depth_m[:, 0]
        if name == "3":
            return (
                (0.02 + 0.1 * whim) * depth_m,
                1 + depth_m,
                whim * torch.eye(4)[None, None, :3],
                whim * torch.eye(3)[None, None],
            )
        if name == "3 metric":
            focal_px = (self.camera.fx * zoom_x + self.camera.fy * zoom_y) / 2
            return depth_m * 300 / focal_px, colour[:, 2:]
        if name == "metric3d":
            return depth_m * 1000 / (self.camera.fx * zoom_x)
        x = ((torch.arange(width) + 0.5) / zoom_x - 0.5 - self.camera.cx) / self.camera.fx
        y = ((torch.arange(height) - top + 0.5) / zoom_x - 0.5 - self.camera.cy) / self.camera.fy
        own = torch.stack(torch.broadcast_tensors(x, y[:, None], torch.ones(1)))[None]
        length = own.norm(dim=1, keepdim=True)
        points = (own / length if rays is None else rays) * length * depth_m
        return points, depth_m, whim * torch.eye(3)[None]


def write_stand_in(name, core, sample, path, opset=None):
    export = EXPORTS[name]
    example = torch.rand(*[1] * (2 if name == "3" else 1), 3, *export.size[::-1])
    free = {export.inputs[0]: {0: "batch", 1: "views", 3: "height", 4: "width"}}
    torch.onnx.export(
        StandIn(name, core, sample).eval(),
        tuple(example.clone() for _ in export.inputs),
        path,
        input_names=list(export.inputs),
        output_names=list(export.outputs),
        dynamic_axes=free if export.any_size else None,
        opset_version=opset or export.opset,
        dynamo=False,
    )
    return path


def by_red(colour):
    """From 2 m where there is no red to 42 m."""
    return 2 + 40 * colour[:, :1]


def waves(like):
    """An error in log depth that is in the left third alone, as none of our net's is."""
    y, x = (torch.arange(side) / side for side in like.shape[2:])
    return 0.5 * (x < 1 / 3) * torch.sin(19 * y[:, None] + 37 * x)


class Spoilt(torch.nn.Module):
    """The default model's depth for frames like `sample`, with waves."""

    def __init__(self, sample):
        super().__init__()
        model = ModelFolder()
        inputs = graph_inputs(model.manifest, sample.rgb, sample.camera)
        self.network, self.camera = load_network(model), torch.from_numpy(inputs["camera"])
        self.shape = inputs["image"].shape[1:3]

    def forward(self, colour):
        small = (F.interpolate(colour, self.shape, mode="bilinear") - MEAN) / STD
        value = self.network.heads.depth(self.network.encoder(small), small, self.camera).value
        depth_m = (value + waves(value) + self.camera[0, 2]).exp()
        return F.interpolate(depth_m, colour.shape[2:], mode="bilinear")


def bare_street(sample):
    """Returns a net that knows a rendered street's road and walls by heart, with waves."""
    height, width = sample.rgb.shape[:2]

    def core(colour):
        y, x = ((torch.arange(side) + 0.5) / side for side in colour.shape[2:])
        down = (y[:, None] * height - sample.camera.cy) / sample.camera.fy
        aside = (x * width - sample.camera.cx).abs() / sample.camera.fx
        nearness = torch.maximum(down / sample.camera.height_m, aside / 9).clamp(min=0.01)
        return waves(colour).exp() / nearness + 0 * colour[:, :1]

    return core
