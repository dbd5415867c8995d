"""`runtime.maps` for a GPU. The torch backend runs it; TensorRT compiles its ONNX export."""

import torch
from torch import Tensor, nn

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
        """ALL_MAPS, as H x W, and the summary. `rows` and `columns` serve by their length alone."""

        def full(coarse: Tensor) -> Tensor:
            return resize(coarse, rows.shape[0], columns.shape[0]).flatten(0, 2)

        per_scale, start, gain, camera, threshold, low, high, infinity, nan = constants.split(1)
        depth, scale = log_depth.exp(), log_scale.exp()
        coarse = depth, scale, epistemic, sky_logit, anomaly_score, novelty
        summary = torch.stack([novelty[0, 0], *(values.mean() for values in coarse)])

        drift = gain * (novelty[0, 1] - start).relu()
        spread = ((per_scale * scale).square() + drift.square() + camera.square()).sqrt()
        depth, spread, score, sky = (
            full(depth),
            full(spread),
            full(anomaly_score),
            full(sky_logit) > 0,
        )
        metric = spread, (spread * low).exp(), (spread * high).exp()
        return (
            torch.where(sky, infinity, depth),
            *(torch.where(sky, nan, depth * factor) for factor in metric),
            full(epistemic),
            score,
            sky,
            score > threshold,
            summary,
        )
