"""`inference.maps` for a GPU. The torch backend runs it; TensorRT compiles its ONNX exports.

In each module, the lengths of `rows` and `columns` are the height and the width of the maps.
"""

import torch
from torch import Tensor, nn

from uq_perception.inference.maps import MAP_GROUPS, Constants
from uq_perception.nets.export import trace
from uq_perception.nets.layers import resize


def _full(coarse: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return resize(coarse, rows.shape[0], columns.shape[0]).flatten(0, 2)


class DepthMaps(nn.Module):
    def forward(
        self,
        log_depth: Tensor,
        log_scale: Tensor,
        sky_logit: Tensor,
        novelty: Tensor,
        constants: Tensor,
        rows: Tensor,
        columns: Tensor,
    ) -> tuple[Tensor, ...]:
        per_scale, start, gain, camera, _, infinity, nan = constants[0].split(1)
        drift = gain * (novelty[0, 1] - start).relu()
        spread = ((per_scale * log_scale.exp()).square() + drift.square() + camera.square()).sqrt()
        depth = _full(log_depth.exp(), rows, columns)
        sky = _full(sky_logit, rows, columns) > 0
        sigma = depth * _full(spread, rows, columns)
        return torch.where(sky, infinity, depth), torch.where(sky, nan, sigma), sky


class EpistemicMap(nn.Module):
    def forward(self, epistemic: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        return (_full(epistemic, rows, columns),)


class AnomalyMaps(nn.Module):
    def forward(
        self, anomaly_score: Tensor, constants: Tensor, rows: Tensor, columns: Tensor
    ) -> tuple[Tensor, ...]:
        score = _full(anomaly_score, rows, columns)
        return score, score > constants[:, Constants._fields.index("anomaly_threshold")]


MODULES = dict(zip(MAP_GROUPS, (DepthMaps(), EpistemicMap(), AnomalyMaps()), strict=True))


def write_maps_onnx() -> None:
    """Writes the package's maps_*.onnx, which are committed since a vehicle has no torch."""
    shapes = {"novelty": (1, 2), "constants": (1, len(Constants._fields))}
    for group, module in MODULES.items():
        example = {f"in_{n}": torch.zeros(shapes.get(n, (1, 1, 2, 3))) for n in group.sources}
        axes = {n: {2: f"{n}_rows", 3: f"{n}_columns"} for n, v in example.items() if v.ndim == 4}
        axes |= {name: {0: "height", 1: "width"} for name in group.maps}
        axes |= {"rows": {0: "height"}, "columns": {0: "width"}}
        example |= {"rows": torch.zeros(4), "columns": torch.zeros(5)}
        trace(module, example, group.maps, group.onnx, axes)
