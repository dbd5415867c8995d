"""One pass over a user's frames, which leaves their tokens and the frozen net's depth on disk."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from tqdm import tqdm

from uq_perception.data.sample import Sample
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, mirrored, view_angles_rad
from uq_perception.geometry.images import resize_image
from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.model.graph import NET_IMAGE, Tensors
from uq_perception.model.manifest import Manifest
from uq_perception.nets.encoder import normalise
from uq_perception.nets.network import Network
from uq_perception.training.cache import View
from uq_perception.training.error_stage import DepthCache
from uq_perception.training.photometric import relight
from uq_perception.training.views import Recipe, frame_points

# The geometry stays the camera's own. The first view is the frame just as the node will see it.
RECIPES = (
    Recipe(plain=True),
    Recipe(flip=True, degrade=True),
    Recipe(plain=True, flip=True),
    Recipe(degrade=True),
)


@dataclass
class Frame:
    drive: str
    camera: Camera
    views: list[View] = field(default_factory=list)  # the first is the frame itself


def _view_inputs(
    sample: Sample, recipe: Recipe, manifest: Manifest, rng: np.random.Generator
) -> tuple[Tensors, np.ndarray | None]:
    """Returns the graph's inputs, and the truth as a training view's points."""
    rgb = sample.rgb
    camera = sample.required_camera
    depth_m = sample.depth_m
    if recipe.flip:
        rgb, camera = rgb[:, ::-1].copy(), mirrored(camera, rgb.shape[1])
        depth_m = None if depth_m is None else depth_m[:, ::-1]
    inputs = manifest.graph_inputs(rgb, camera)
    if recipe.degrade:  # once, so that both nets see the same fault
        pictures = {name: inputs[name][0] for name in inputs.keys() & {"image", NET_IMAGE}}
        spoilt = relight(max(pictures.values(), key=np.size), rng, degrade=True)
        for name, picture in pictures.items():
            inputs[name] = resize_image(spoilt, (picture.shape[1], picture.shape[0]))[None]
    if depth_m is None:
        return inputs, None
    return inputs, frame_points(depth_m, rng)


@dataclass(frozen=True)
class FrameEncoder:
    network: Network
    depth_net: DepthNetFirst
    manifest: Manifest
    depths: DepthCache
    folder: Path
    device: torch.device

    def __call__(
        self, samples: Iterable[Sample], count: int, per_frame: int, seed: int
    ) -> list[Frame]:
        frames = []
        for number, sample in enumerate(tqdm(samples, "encoding", count, unit="frame")):
            frames.append(Frame(sample.drive, sample.required_camera))
            view_rad = view_angles_rad(sample.required_camera, *sample.rgb.shape[1::-1])
            for variant, recipe in enumerate(RECIPES[:per_frame]):
                rng = np.random.default_rng([seed, number, variant])
                inputs, points = _view_inputs(sample, recipe, self.manifest, rng)
                path, shape = (
                    self.folder / f"{number}_{variant}.safetensors",
                    inputs["image"].shape[1:],
                )
                has_depth = points is not None
                view = View(
                    path, sample.drive, sample.truth, recipe, shape, has_depth, False, view_rad
                )
                self._encode(view, inputs, points, sample.name)
                frames[-1].views.append(view)
                if not has_depth:  # the others serve the error heads alone
                    break
        return frames

    @torch.no_grad()
    def _encode(self, view: View, inputs: Tensors, points: np.ndarray | None, name: str) -> None:
        given = self.depth_net(inputs).values()
        image, camera, *third_party = (torch.from_numpy(v).to(self.device) for v in given)
        colour = normalise(image)
        tokens = self.network.encoder(colour)
        arrays = {"image": inputs["image"][0], "camera": inputs["camera"][0]}
        arrays["tokens"] = tokens[0].half().cpu().numpy()
        if points is not None:
            predicted = self.network.heads.depth(tokens, colour, camera, *third_party)
            if not predicted.value.isfinite().all():
                raise PerceptionError(f"the depth net's output for the frame {name} is not finite")
            self.depths.store(view, predicted)
            arrays["points"] = points
        save_file(arrays, view.path)
