"""A depth net from `transformers`, as ONNX with the input convention of its own processor."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.inference.onnx_graph import open_session
from uq_perception.learning.onnx_import.convention import Convention
from uq_perception.nets.export import trace

WEIGHTS = "model.safetensors"
ARCHITECTURES = ("depth_anything", "dpt", "glpn", "zoedepth")  # by their `model_type`
ZOE_STEP_PX = 32
MAX_MISMATCH = 0.01  # of the export's mean output

log = logging.getLogger(__name__)


class _DepthOnly(nn.Module):
    """Mirrors a border onto the picture, where a processor would, and crops it from the answer."""

    def __init__(self, net: nn.Module, border_px: Size) -> None:
        super().__init__()
        self.net = net
        self.border_px = border_px

    def forward(self, pixels: Tensor) -> Tensor:
        across, down = self.border_px
        if not across:
            return self.net(pixel_values=pixels).predicted_depth
        padded = nn.functional.pad(pixels, (across, across, down, down), mode="reflect")
        return self.net(pixel_values=padded).predicted_depth[:, down:-down, across:-across]


def export_hub_net(
    name: str, frames: Sequence[np.ndarray], given: Convention, path: Path
) -> Convention:
    """Exports a net by id or folder. It runs none of its code, and loads no pickle.

    The net is traced on the first of the RGB `frames`, and the export is checked on the others.
    """
    from transformers import AutoModelForDepthEstimation

    config = _configuration(name)
    convention, border_px = _convention(name, config, image_size(frames[0]), given)
    with _reading(name):
        loaded = AutoModelForDepthEstimation.from_pretrained(
            name, config=config, use_safetensors=True, dtype=torch.float32, **_access(name)
        )
    net = _DepthOnly(loaded, border_px)
    first, *others = (_pixels(rgb, convention.completed()) for rgb in frames)
    try:
        with torch.no_grad():
            trace(net, {"pixels": first}, ["depth"], path, {})
    except (RuntimeError, ValueError) as error:
        size = f"{first.shape[3]}x{first.shape[2]}"
        cause = str(error).splitlines()[0]
        raise PerceptionError(f"{name} cannot be exported at {size}: {cause}") from None
    _check_export(name, net, path, others)
    return convention


def _access(name: str) -> dict[str, Any]:
    """Once the weights are in the hub's cache, nothing more is asked of the network."""
    from huggingface_hub import try_to_load_from_cache

    cached = Path(name).exists() or isinstance(try_to_load_from_cache(name, WEIGHTS), str)
    return {"trust_remote_code": False, "local_files_only": cached}


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise PerceptionError(
            f"{name} is not an ONNX file, or a Hugging Face depth model with safetensors weights "
            f"that can be reached: {str(error).splitlines()[0]}"
        ) from None


def _configuration(name: str) -> Any:
    """Reads what a net is, and refuses one that we cannot serve before its weights are fetched."""
    from transformers import AutoConfig

    with _reading(name):
        config = AutoConfig.from_pretrained(name, **_access(name))
    if config.model_type not in ARCHITECTURES:
        raise PerceptionError(
            f"{name} is a {config.model_type}, and of Hugging Face's nets we can serve "
            f"{', '.join(ARCHITECTURES)}; export any other to ONNX with its own script"
        )
    return config


def _published_kind(config: Any) -> str:
    """Of the published DPT nets, MiDaS's are relative, and those on DINOv2 are in metres."""
    if config.model_type == "dpt":
        backbone = getattr(config.backbone_config, "model_type", None)
        return "depth" if backbone == "dinov2" else "relative-inverse"
    is_relative = getattr(config, "depth_estimation_type", None) == "relative"
    return "relative-inverse" if is_relative else "depth"


def _convention(name: str, config: Any, frame: Size, given: Convention) -> tuple[Convention, Size]:
    """Returns the net's convention, with what the user gave, and the border that it wants."""
    from transformers import AutoImageProcessor

    given = replace(given, kind=given.kind or _published_kind(config))
    try:
        processor = AutoImageProcessor.from_pretrained(name, **_access(name))
    except (OSError, ValueError):
        log.warning("%s has no image processor: its input convention is the flags' alone", name)
        if given.size is None:
            raise PerceptionError(f"{name} has no image processor; give --input-size") from None
        return given, (0, 0)
    is_zoe = config.model_type == "zoedepth"
    if is_zoe:
        processor.ensure_multiple_of = ZOE_STEP_PX  # its class's default is one over that
    width, height = given.size or _input_size(processor, frame, keep_area=not is_zoe)
    across, down = _zoe_border(frame, (width, height)) if is_zoe and processor.do_pad else (0, 0)
    scaled, centred = (getattr(processor, f"do_{step}", None) for step in ("rescale", "normalize"))
    mean = given.mean or tuple(np.broadcast_to(processor.image_mean if centred else 0, 3).tolist())
    std = given.std or tuple(np.broadcast_to(processor.image_std if centred else 1, 3).tolist())
    white = 255 * processor.rescale_factor if scaled else 255.0
    size = width - 2 * across, height - 2 * down
    return replace(given, size=size, white=white, mean=mean, std=std), (across, down)


def _input_size(processor: Any, frame: Size, *, keep_area: bool) -> Size:
    blank = np.zeros((frame[1], frame[0], 3), np.uint8)
    height, width = processor(images=blank, return_tensors="pt")["pixel_values"].shape[2:]
    # A processor that keeps shapes makes a KITTI frame 1722 x 518. Keep its square's area instead.
    if keep_area and getattr(processor, "keep_aspect_ratio", False):
        step = getattr(processor, "ensure_multiple_of", None) or 1
        zoom = min(width, height) / math.sqrt(width * height)
        width, height = (step * round(length * zoom / step) for length in (width, height))
    return width, height


def _zoe_border(frame: Size, whole: Size) -> Size:
    """Returns the border that ZoeDepth's processor puts around a frame, in pixels of its input."""
    border_px = np.floor(3 * np.sqrt(np.divide(frame, 2)))
    across, down = np.rint(whole * border_px / (frame + 2 * border_px)).astype(int).tolist()
    return across, down


def _pixels(rgb: np.ndarray, convention: Convention) -> Tensor:
    assert convention.size is not None
    colours = resize_image(rgb, convention.size)[..., :: -1 if convention.bgr else 1]
    centred = (colours * (convention.white / 255) - convention.mean) / convention.std
    return torch.tensor(centred.transpose(2, 0, 1)[None], dtype=torch.float32).contiguous()


@torch.no_grad()
def _check_export(name: str, net: nn.Module, path: Path, inputs: Sequence[Tensor]) -> None:
    """A trace keeps only the branch that its own picture took, such as one of ZoeDepth's heads."""
    session = open_session(path)
    for pixels in inputs:
        expected = net(pixels).numpy()
        (exported,) = session.run(None, {"pixels": pixels.numpy()})
        if not np.abs(exported - expected).mean() <= MAX_MISMATCH * np.abs(expected).mean():
            raise PerceptionError(
                f"{name} takes another path for another frame of the recording, which an export "
                "cannot follow; of a net with an indoor and an outdoor head, use the outdoor one"
            )
