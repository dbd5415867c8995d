"""Self-training: a decoder labels the frames that have no depth map, from a larger picture.

Its patches are then finer, and its depth is better than at the size at which it is deployed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from tqdm import tqdm

from uq_perception.learning.train.box_depth import BOXES
from uq_perception.learning.train.cache import Batch, View, load_batch
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.views import draw_points
from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.encoder import Encoder, normalise
from uq_perception.nets.layers import resize_like
from uq_perception.system.staging import staged

ZOOM = 1.29
TAUGHT = "taught"  # as a view's `truth`
ABOVE_HORIZON_PX = 30  # up to which it labels: LiDARs taught it nothing of what is higher


def wants_labels(view: View) -> bool:
    """Whether it is an unedited frame with a known camera, whose only depth is on its boxes."""
    return view.truth == BOXES and view.recipe.plain and view.has_depth


@dataclass(frozen=True)
class Teacher:
    """Keeps the larger tokens on disk, as every fold's decoder reads them."""

    run: Run
    sky: nn.Module

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder().to(self.run.device)

    @torch.no_grad()
    def label(self, stage: str, net: nn.Module, views: Sequence[View]) -> list[View]:
        """Returns a copy of each view with `net`'s depth as its truth."""
        folder = self.run.folder / stage
        folder.mkdir(parents=True, exist_ok=True)
        taught = []
        for number, view in enumerate(tqdm(views, stage, unit="view")):
            path = folder / view.path.name
            if not path.exists():
                batch = load_batch([view], ("tokens", "image", "camera"), self.run.device)
                points = draw_points(self._depth_m(net, view, batch), self.run.rng(stage, number))
                if points is None:
                    continue
                with staged(path) as scratch:
                    save_file(load_file(view.path) | {"points": torch.tensor(points)}, scratch)
            taught.append(replace(view, path=path, truth=TAUGHT))
        return taught

    def _depth_m(self, net: nn.Module, view: View, batch: Batch) -> np.ndarray:
        """Returns an H x W map, which is 0 where it tells nothing."""
        colour = normalise(batch["image"])
        size = [round(ZOOM * side / PATCH_PX) * PATCH_PX for side in colour.shape[2:]]
        large = nn.functional.interpolate(colour, size, mode="bicubic")
        down, across = np.divide(size, colour.shape[2:]).tolist()
        cx, horizon_row, log_factor = batch["camera"][0].tolist()
        camera = colour.new_tensor([[across * cx, down * horizon_row, log_factor]])
        log_depth = net(self._tokens(view, large), large, camera).value
        depth_m = down * (resize_like(log_depth, colour) + log_factor).exp()
        depth_m *= resize_like(self.sky(batch["tokens"], colour), colour) < 0
        depth_m[..., : max(0, round(horizon_row) - ABOVE_HORIZON_PX), :] = 0
        return np.asarray(depth_m[0, 0].cpu())

    def _tokens(self, view: View, large: Tensor) -> Tensor:
        path = self.run.folder / "larger" / view.path.name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with staged(path) as scratch:
                save_file({"tokens": self._encoder(large).half()}, scratch)
        return load_file(path)["tokens"].to(large)
