"""`inference.maps` for a GPU. The torch backend runs it; TensorRT compiles its ONNX export."""

from pathlib import Path

import torch
from torch import Tensor, nn

from uq_perception.inference.maps import ALL_MAPS, MAPS_INPUTS, SUMMARY, Constants
from uq_perception.nets.export import trace
from uq_perception.nets.layers import resize


class Maps(nn.Module):
    def forward(
        self,
        log_depth: Tensor,
        log_scale: Tensor,
        epistemic: Tensor,
        sky_logit: Tensor,
        anomaly_score: Tensor,
        novelty: Tensor,
        constants: Tensor,
        rows: Tensor,
        columns: Tensor,
    ) -> tuple[Tensor, ...]:
        """Returns ALL_MAPS and the summary. The lengths of `rows` and `columns` are H and W."""

        def full(coarse: Tensor) -> Tensor:
            return resize(coarse, rows.shape[0], columns.shape[0]).flatten(0, 2)

        per_scale, start, gain, camera, threshold, infinity, nan = constants.split(1)
        depth, scale = log_depth.exp(), log_scale.exp()
        coarse = depth, scale, epistemic, sky_logit, anomaly_score, novelty
        summary = torch.stack([novelty[0, 0], *(values.mean() for values in coarse)])

        drift = gain * (novelty[0, 1] - start).relu()
        spread = ((per_scale * scale).square() + drift.square() + camera.square()).sqrt()
        depth = full(depth)
        score = full(anomaly_score)
        sky = full(sky_logit) > 0
        return (
            torch.where(sky, infinity, depth),
            torch.where(sky, nan, depth * full(spread)),
            full(epistemic),
            score,
            sky,
            score > threshold,
            summary,
        )


def write_maps_onnx(path: Path) -> None:
    """Writes the package's maps.onnx, which is committed since a vehicle has no torch."""
    shapes = *[(1, 1, 2, 3)] * 5, (1, 2), (len(Constants._fields),), (4,), (5,)
    example = dict(zip(MAPS_INPUTS, map(torch.zeros, shapes), strict=True))
    axes = {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in MAPS_INPUTS[:5]}
    axes |= {name: {0: "height", 1: "width"} for name in ALL_MAPS}
    axes |= {"rows": {0: "height"}, "columns": {0: "width"}}
    trace(Maps(), example, (*ALL_MAPS, SUMMARY), path, axes)
