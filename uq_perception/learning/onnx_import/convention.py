"""How someone else's depth net is fed and read, and the presets for published exports."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from uq_perception.geometry.camera import Size
from uq_perception.model.graph import PATCH_PX
from uq_perception.model.manifest import Relative

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
RELATIVE_KINDS: dict[str, Relative] = {"relative-depth": "depth", "relative-inverse": "inverse"}
KINDS = ("depth", "inverse", "log", "points", *RELATIVE_KINDS)


@dataclass(frozen=True)
class Convention:
    """A net's input and output convention. It is fed (pixels / 255 x `white` - mean) / std."""

    size: Size | None = None
    white: float = 1.0
    mean: tuple[float, ...] | None = None  # ImageNet's for a `white` of 1, and otherwise 0
    std: tuple[float, ...] | None = None
    bgr: bool = False
    letterbox: bool = False  # the frame keeps its shape, between bars of ImageNet's mean colour
    output: str | None = None
    kind: str | None = None  # one of KINDS; depth, unless the net says otherwise
    metres_per_unit: float = 1.0
    focal_px: float | None = None  # of the canonical camera that the net answers for
    preset: str | None = None  # which the rest started from

    @classmethod
    def of(cls, preset: str | None = None, **given: Any) -> "Convention":
        """Returns a preset's convention, with what was given in the place of its own values."""
        return replace(PRESETS[preset].convention if preset else cls(), preset=preset, **given)

    def completed(self) -> "Convention":
        imagenet = self.white == 1 and self.mean is None and self.std is None
        order = -1 if self.bgr else 1
        mean = IMAGENET_MEAN[::order] if imagenet else (0.0,) * 3
        std = IMAGENET_STD[::order] if imagenet else (1.0,) * 3
        return replace(self, mean=self.mean or mean, std=self.std or std, kind=self.kind or "depth")


class Preset(NamedTuple):
    convention: Convention
    outputs: tuple[str, ...]  # the names that exporters give the one to read
    usual_size: Size
    licence: str  # as its makers' repository states it
    keeps_shape: bool = True  # whether an export that takes any size is run at the frame's shape

    def size_for(self, frame: Size) -> Size:
        """Returns the size at which to run an export that takes any."""
        if self.convention.letterbox or not self.keeps_shape:
            return self.usual_size
        patches_per_px = math.sqrt(math.prod(self.usual_size) / math.prod(frame)) / PATCH_PX
        width, height = (PATCH_PX * max(1, round(side * patches_per_px)) for side in frame)
        return width, height


_DEPTH = ("depth", "predicted_depth")
_V2_LICENCE = "Apache-2.0 for Small, and CC BY-NC 4.0 (non-commercial) for the larger ones"
PRESETS = {
    "depth-anything-v2": Preset(
        Convention(kind="relative-inverse"), _DEPTH, (518, 518), _V2_LICENCE
    ),
    "depth-anything-v2-metric": Preset(
        Convention(), _DEPTH, (518, 518), f"see its model card; V2 is {_V2_LICENCE}"
    ),
    "depth-anything-3": Preset(
        Convention(kind="relative-depth"),
        _DEPTH,
        (504, 280),
        "Apache-2.0 for Small, Base and Mono; CC BY-NC 4.0 (non-commercial) for Large and Giant",
    ),
    "depth-anything-3-metric": Preset(Convention(focal_px=300), _DEPTH, (504, 280), "Apache-2.0"),
    "metric3d-v2": Preset(
        Convention(white=255, letterbox=True, focal_px=1000),  # its export normalises
        ("pred_depth", "predicted_depth"),
        (1064, 616),
        "its code is BSD-2-Clause, and its authors ask to be contacted about commercial use",
    ),
    "unidepth-v2": Preset(
        Convention(letterbox=True, kind="points"),
        ("pts_3d",),
        (630, 462),
        "CC BY-NC 4.0 (non-commercial)",
    ),
    "yolo26-depth": Preset(
        Convention(mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0)),
        ("output0",),
        (768, 768),
        "AGPL-3.0, unless you have Ultralytics' enterprise licence",
        keeps_shape=False,
    ),
}
