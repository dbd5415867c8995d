"""Training views and their encoder tokens on disk, one file a view, read a batch at a time."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import Tensor
from tqdm import tqdm

from uq_perception.data.rectified import as_network_sees
from uq_perception.data.sample import Sample, Source
from uq_perception.geometry.camera import view_angles_rad
from uq_perception.nets.encoder import Encoder, normalise
from uq_perception.training.views import RECIPES, Recipe, make_view

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class View:
    """Where a cached view lies, and what is needed to choose it without reading it."""

    path: Path
    drive: str
    truth: str
    recipe: Recipe
    shape: tuple[int, ...]
    has_depth: bool
    has_sky: bool
    view_rad: tuple[float, ...] = ()  # of the frame's own camera


def cache_views(
    sources: Sequence[Source], folder: Path, per_frame: int, seed: int, device: torch.device
) -> list[View]:
    """Encode `per_frame` views of every frame, skipping those that `folder` already holds."""
    folder.mkdir(parents=True, exist_ok=True)
    encoder = cache(lambda: Encoder().to(device))
    views = []
    samples = (as_network_sees(sample) for source in sources for sample in source)
    for sample in tqdm(samples, "encoding", sum(map(len, sources)), unit="frame"):
        view_rad = view_angles_rad(sample.camera, *sample.rgb.shape[1::-1]) if sample.camera else ()
        key = fingerprint(sample, seed)
        count = per_frame if sample.depth_m is not None else (per_frame + 1) // 2
        for number, recipe in enumerate(RECIPES[:count]):
            path = folder / f"{key}_{number}.safetensors"
            if not path.exists():
                arrays = make_view(sample, recipe, np.random.default_rng([int(key, 16), number]))
                with torch.no_grad():
                    colour = normalise(torch.from_numpy(arrays["image"])[None].to(device))
                    arrays["tokens"] = encoder()(colour)[0].half().cpu().numpy()
                save_file(arrays, path.with_suffix(".part"))
                path.with_suffix(".part").replace(path)
            with safe_open(path, "np") as file:
                names, shape = file.keys(), tuple(file.get_slice("image").get_shape())
            has = ("points" in names, "sky" in names)
            views.append(View(path, sample.drive, sample.truth, recipe, shape, *has, view_rad))
    return views


def fingerprint(sample: Sample, seed: int) -> str:
    digest = hashlib.sha256(repr((seed, sample.camera)).encode())
    for array in (sample.rgb, sample.depth_m, sample.sky):
        if array is not None:
            digest.update(array.tobytes())
    return digest.hexdigest()[:20]


def load_batch(views: Sequence[View], names: Iterable[str], device: torch.device) -> Batch:
    """Stacks the named arrays of views of one shape, with tokens as float32."""
    files = [safe_open(view.path, "pt") for view in views]
    batch = {name: torch.stack([file.get_tensor(name) for file in files]) for name in names}
    return {
        name: array.to(device).float() if name == "tokens" else array.to(device)
        for name, array in batch.items()
    }


def patch_numbers(points: Tensor, rows: int, columns: int) -> Tensor:
    """Returns the row-major number of the patch that each of ... x 3 points lies in."""
    x, y = (points[..., 0] + 1) / 2, (points[..., 1] + 1) / 2
    return (y * rows).long() * columns + (x * columns).long()
