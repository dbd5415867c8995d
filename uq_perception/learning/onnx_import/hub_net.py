"""A depth net from `transformers`, as ONNX with the input convention of its own processor."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.learning.onnx_import.convention import RELATIVE_KINDS, Convention
from uq_perception.nets.export import trace

WEIGHTS = "model.safetensors"

log = logging.getLogger(__name__)


class _DepthOnly(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> Tensor:
        return self.net(pixel_values=pixels).predicted_depth


def _access(name: str) -> dict[str, Any]:
    """Once the weights are in the hub's cache, nothing more is asked of the network."""
    from huggingface_hub import try_to_load_from_cache

    cached = Path(name).exists() or isinstance(try_to_load_from_cache(name, WEIGHTS), str)
    return {"trust_remote_code": False, "local_files_only": cached}


def _load(name: str) -> Any:
    from transformers import AutoModelForDepthEstimation

    try:
        return AutoModelForDepthEstimation.from_pretrained(
            name, use_safetensors=True, dtype=torch.float32, **_access(name)
        )
    except (OSError, ValueError) as error:
        raise PerceptionError(
            f"{name} is not an ONNX file, or a Hugging Face depth model with safetensors weights "
            f"that can be reached: {str(error).splitlines()[0]}"
        ) from None


def _convention(name: str, frame: Size, given: Convention) -> Convention:
    """Works out the net's input convention from its processor, unless the user gave one."""
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(name, **_access(name))
    except (OSError, ValueError):
        log.warning("%s has no image processor: its input convention is the flags' alone", name)
        if given.size is None:
            raise PerceptionError(f"{name} has no image processor; give --input-size") from None
        return given
    blank = np.zeros((frame[1], frame[0], 3), np.uint8)
    height, width = processor(images=blank, return_tensors="pt")["pixel_values"].shape[2:]
    # A processor that keeps shapes makes a KITTI frame 1722 x 518. Keep its square's area instead.
    if getattr(processor, "keep_aspect_ratio", False):
        step = getattr(processor, "ensure_multiple_of", None) or 1
        zoom = min(width, height) / math.sqrt(width * height)
        width, height = (step * round(length * zoom / step) for length in (width, height))
    scaled, centred = (getattr(processor, f"do_{step}", None) for step in ("rescale", "normalize"))
    mean = given.mean or tuple(np.broadcast_to(processor.image_mean if centred else 0, 3).tolist())
    std = given.std or tuple(np.broadcast_to(processor.image_std if centred else 1, 3).tolist())
    white = 255 * processor.rescale_factor if scaled else 255.0
    return replace(given, size=given.size or (width, height), white=white, mean=mean, std=std)


def export_hub_net(name: str, frame: Size, given: Convention, path: Path) -> Convention:
    """Exports a net by id or folder. It runs none of its code, and loads no pickle."""
    net = _DepthOnly(_load(name))
    convention = _convention(name, frame, given)
    if getattr(net.net.config, "depth_estimation_type", None) == "relative":
        kind = given.kind if given.kind in RELATIVE_KINDS else "relative-inverse"
        convention = replace(convention, kind=kind)
    assert convention.size is not None
    width, height = convention.size
    try:
        with torch.no_grad():
            trace(net, {"pixels": torch.zeros(1, 3, height, width)}, ["depth"], path, {})
    except (RuntimeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise PerceptionError(f"{name} cannot be exported at {width}x{height}: {cause}") from None
    return convention
