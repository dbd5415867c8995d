"""Views and their encoder tokens on disk, one file a view. All training encodes through here."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import Tensor
from tqdm import tqdm

from uq_perception.geometry.camera import mount_of, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.io.rectified import as_network_sees
from uq_perception.io.sample import Sample, Source
from uq_perception.learning.train.views import Recipe
from uq_perception.model.folder import SHORTCUT, ModelFolder
from uq_perception.model.graph import Tensors
from uq_perception.nets.encoder import ENCODER, REVISION, Encoder, normalise
from uq_perception.nets.network import load_encoder
from uq_perception.nets.precision import training_precision
from uq_perception.system.staging import staged

Batch = dict[str, Tensor]
TOKENS_OF = {"image": "tokens", "mirrored_image": "mirrored"}


@dataclass(frozen=True)
class View:
    """Where a cached view lies, and what is needed to choose it without reading it."""

    path: Path
    drive: str
    truth: str = "lidar"
    recipe: Recipe = Recipe()  # noqa: RUF009
    shape: tuple[int, ...] = ()
    has_depth: bool = False
    has_sky: bool = False  # labels of the frame itself, and not just of what was pasted
    has_classes: bool = False  # likewise
    has_objects: bool = False  # one was pasted, or else the frame has sky labels
    has_boxes: bool = False  # of all its vehicles and people
    # The rest is of the frame that it was made from.
    has_cuboids: bool = False  # true 3-D boxes
    frame: int = 0  # counted over all sources
    vehicle: str = ""  # frames with depth that name no camera are taken to share one
    view_rad: tuple[float, ...] = ()
    mount: Mount = UNKNOWN_MOUNT
    stamp_ns: int | None = None
    tag: str = ""  # the order's


class Order(NamedTuple):
    """One view that is wanted of a frame. Equal tags on equal frames must make equal views."""

    tag: str
    recipe: Recipe
    make: Callable[[Generator], Tensors | None]


# Gives the orders for a rectified, upright frame. The generator is that frame's own.
Plan = Callable[[Sample, Generator], Iterable[Order]]


@dataclass(frozen=True)
class ViewCache:
    """A folder of training views with their encoder tokens, each made only once."""

    folder: Path
    seed: int
    device: torch.device
    model: ModelFolder | None = None  # whose encoder to use, if not the one that `train` does

    @cached_property
    def encoder(self) -> Encoder:
        return (load_encoder(self.model) if self.model else Encoder()).to(self.device)

    @cached_property
    def encoder_id(self) -> tuple[str, ...]:
        if self.model is None:
            return ENCODER, REVISION
        manifest = self.model.manifest
        own = [manifest.checksums[SHORTCUT]] if manifest.fast else []
        return manifest.encoder, manifest.encoder_revision, *own

    def encode(self, sources: Sequence[Source], plan: Plan) -> list[View]:
        """Makes and encodes the views that `plan` orders, unless the folder holds them already."""
        samples = ((source.name, as_network_sees(one)) for source in sources for one in source)
        progress = tqdm(samples, "encoding", sum(map(len, sources)), unit="frame")
        views: list[View] = []
        for number, (name, sample) in enumerate(progress):
            frame = View(
                self.folder,
                sample.drive,
                sample.truth,
                has_classes=sample.label_ids is not None,
                has_cuboids=any(label.cuboid for label in sample.boxes or ()),
                frame=number,
                vehicle=sample.camera_name or ("" if sample.depth_m is not None else name),
                stamp_ns=sample.stamp_ns,
            )
            if sample.camera:
                view_rad = view_angles_rad(sample.camera, *image_size(sample.rgb))
                frame = replace(frame, view_rad=view_rad, mount=mount_of(sample.camera))
            views += self._views(sample, frame, plan)
        return views

    def _views(self, sample: Sample, frame: View, plan: Plan) -> Iterator[View]:
        arrays = (sample.rgb, sample.depth_m, sample.sky, sample.label_ids)
        key = digest((self.seed, sample.camera, sample.boxes), (a for a in arrays if a is not None))
        for order in plan(sample, np.random.default_rng(int(key, 16))):
            own_key = digest((key, order.tag, order.recipe))
            path = self.folder / f"{digest((own_key, self.encoder_id))}.safetensors"
            if not path.exists():
                if (made := order.make(np.random.default_rng(int(own_key, 16)))) is None:
                    continue
                self._store(path, made, exact=order.recipe.plain)
            with safe_open(path, "np") as file:
                names = file.keys()
                shape = tuple(file.get_slice("image").get_shape())
            yield replace(
                frame,
                path=path,
                recipe=order.recipe,
                shape=shape,
                has_depth="points" in names,
                has_sky=sample.sky is not None and "sky" in names,
                has_objects=order.recipe.things and "sky" in names,
                has_boxes="objects" in names,
                tag=order.tag,
            )

    @torch.no_grad()
    def _store(self, path: Path, arrays: Tensors, *, exact: bool) -> None:
        """A view that is calibrated on must be `exact`: encoded in FP32, as when deployed."""
        for name in TOKENS_OF.keys() & arrays.keys():
            colour = normalise(torch.tensor(arrays[name], device=self.device)[None])
            with training_precision(self.device, enabled=not exact):
                arrays[TOKENS_OF[name]] = self.encoder(colour)[0].half().cpu().numpy()
        with staged(path) as scratch:
            save_file({name: np.ascontiguousarray(v) for name, v in arrays.items()}, scratch)


def drives_of(views: Iterable[View]) -> list[str]:
    """Lists the drives with any truth, so that `evaluate` can warn of frames from them."""
    with_truth = (view for view in views if view.has_depth or view.has_sky or view.has_cuboids)
    return sorted({view.drive for view in with_truth} - {""})


def digest(values: object, arrays: Iterable[np.ndarray] = ()) -> str:
    """Returns a short hexadecimal name that differs whenever the values or the arrays do."""
    hashed = hashlib.sha256(repr(values).encode())
    for array in arrays:
        hashed.update(array.tobytes())
    return hashed.hexdigest()[:20]


def load_batch(views: Sequence[View], names: Iterable[str], device: torch.device) -> Batch:
    """Stacks the named arrays of views of one shape, with tokens as float32."""
    files = [safe_open(view.path, "pt") for view in views]
    batch = {}
    for name in names:
        arrays = [file.get_tensor(name) for file in files]
        kind = torch.float32 if name in TOKENS_OF.values() else arrays[0].dtype
        batch[name] = torch.empty(len(arrays), *arrays[0].shape, dtype=kind, device=device)
        for place, array in zip(batch[name], arrays, strict=True):
            place.copy_(array)  # in one pass, as tokens are most of a small head's work
    return batch


def patch_numbers(points: Tensor, rows: int, columns: int) -> Tensor:
    """Returns the row-major number of the patch that each of ... x 3 points lies in."""
    x, y = (points[..., 0] + 1) / 2, (points[..., 1] + 1) / 2
    return (y * rows).long() * columns + (x * columns).long()
