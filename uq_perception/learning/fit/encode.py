"""The views that `fit` makes of a user's frames, and the frozen net's depth for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from tqdm import tqdm

from uq_perception.errors import PerceptionError
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.io.sample import Sample
from uq_perception.learning.train.augment.photometric import relight
from uq_perception.learning.train.cache import Order, View, load_batch
from uq_perception.learning.train.error_stage import DepthCache
from uq_perception.learning.train.views import Recipe, draw_points, flipped
from uq_perception.model.graph import NET_DEPTH, NET_IMAGE, Tensors
from uq_perception.model.inputs import graph_inputs
from uq_perception.model.manifest import Manifest
from uq_perception.nets.encoder import normalise
from uq_perception.nets.network import Heads
from uq_perception.nets.relative import RelativeDepth

# The geometry stays the camera's own. The first view is the frame just as the node will see it.
RECIPES = (
    Recipe(plain=True),
    Recipe(flip=True, degrade=True),
    Recipe(flip=True),
    Recipe(degrade=True),
)


@dataclass(frozen=True)
class FitPlan:
    manifest: Manifest
    depth_net: DepthNetFirst
    per_frame: int

    def __call__(self, sample: Sample, _: Generator) -> Iterator[Order]:
        # The later views serve the error heads alone.
        for recipe in RECIPES[: 1 if sample.depth_m is None else self.per_frame]:
            yield Order("", recipe, partial(self._view, sample, recipe))

    def _view(self, sample: Sample, recipe: Recipe, rng: Generator) -> Tensors:
        """Returns what our own graph is fed, and the truth as a training view's points."""
        sample = flipped(sample) if recipe.flip else sample
        inputs = graph_inputs(self.manifest, sample.rgb, sample.required_camera)
        if recipe.degrade:  # once, so that both nets see the same fault
            pictures = {name: inputs[name][0] for name in inputs.keys() & {"image", NET_IMAGE}}
            spoilt = relight(max(pictures.values(), key=np.size), rng, degrade=True)
            for name, picture in pictures.items():
                inputs[name] = resize_image(spoilt, image_size(picture))[None]
        arrays = {name: values[0] for name, values in self.depth_net(inputs).items()}
        if NET_DEPTH in arrays and np.isnan(arrays[NET_DEPTH]).any():
            raise PerceptionError(
                f"the depth net's output for the frame {sample.name} is not finite"
            )
        if sample.depth_m is not None and (points := draw_points(sample.depth_m, rng)) is not None:
            arrays["points"] = points
        return arrays


@torch.no_grad()
def store_depths(
    heads: Heads,
    manifest: Manifest,
    views: Sequence[View],
    depths: DepthCache,
    device: torch.device,
) -> list[float]:
    """Stores each view's depth, and returns a relative net's `agreement` on the plain ones."""
    shares = []
    theirs = [NET_DEPTH] if manifest.depth_net_size else []
    for view in tqdm([view for view in views if view.has_depth], "depth", unit="view"):
        names = "tokens", "image", "camera", *theirs
        tokens, image, camera, *third_party = load_batch([view], names, device).values()
        if heads.scene:
            camera, _ = heads.scene.orientation.level(tokens, camera)
        inputs = tokens, normalise(image), camera, *third_party
        if isinstance(heads.depth, RelativeDepth):
            predicted, share = heads.depth.align(*inputs)
            if view.recipe.plain:
                shares.append(share.item())
        else:
            predicted = heads.depth(*inputs)
        depths.store(view, predicted, camera)
    return shares
