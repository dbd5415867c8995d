"""What the inputs and outputs of someone else's ONNX file are for."""

import logging
from typing import NamedTuple

from onnx import ModelProto, ValueInfoProto

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.learning.onnx_import.convention import PRESETS, Convention

log = logging.getLogger(__name__)


class Signature(NamedTuple):
    image: ValueInfoProto
    size: Size
    channels_first: bool
    of_camera: list[tuple[ValueInfoProto, str]]  # each takes "rays", a "matrix" or a "row"
    output: str


def sides_of(end: ValueInfoProto) -> list[int | None]:
    """Returns a tensor's shape, with None for each side that is left open."""
    sides = end.type.tensor_type.shape.dim
    return [side.dim_value if side.dim_value > 0 else None for side in sides]


def read_signature(net: ModelProto, convention: Convention, frame: Size) -> Signature:
    """Tells the image from the camera's inputs, and picks the output and the size to run at."""
    weights = {tensor.name for tensor in net.graph.initializer}
    inputs = [(end, _camera_form(end)) for end in net.graph.input if end.name not in weights]
    if len(images := [end for end, form in inputs if form is None]) != 1:
        raise PerceptionError(
            f"the depth net has the inputs {', '.join(end.name for end, _ in inputs)}; it must "
            "take one image, and beside it only a 3x3 camera matrix, fx fy cx cy, or `rays`"
        )
    channels_first, fixed = _layout(images[0])
    return Signature(
        image=images[0],
        size=_size(fixed, convention, frame),
        channels_first=channels_first,
        of_camera=[(end, form) for end, form in inputs if form],
        output=_output([end.name for end in net.graph.output], convention),
    )


def _camera_form(end: ValueInfoProto) -> str | None:
    sides = sides_of(end)
    if "rays" in end.name.lower() and len(sides) == 4 and sides[1] in (3, None):
        return "rays"
    for form, last in (("matrix", [3, 3]), ("row", [4])):
        if sides[-len(last) :] == last and all(n in (1, None) for n in sides[: -len(last)]):
            return form
    return None


def _layout(image: ValueInfoProto) -> tuple[bool, list[int | None]]:
    """Reads whether the channels come first, and the width and height where they are fixed."""
    sides = sides_of(image)
    if len(sides) in (4, 5) and all(side in (1, None) for side in sides[:-3]):
        if sides[-3] == 3 or (sides[-3] is None and sides[-1] != 3):
            return True, [sides[-1], sides[-2]]
        if sides[-1] == 3:
            return False, [sides[-2], sides[-3]]
    raise PerceptionError(f"the depth net's input is {sides}, not 1x3xHxW, 1x1x3xHxW or 1xHxWx3")


def _size(fixed: list[int | None], convention: Convention, frame: Size) -> Size:
    width, height = fixed
    if size := convention.size:
        if (width or size[0], height or size[1]) != size:
            raise PerceptionError(f"the depth net takes {width}x{height}, not {size[0]}x{size[1]}")
        return size
    if width and height:
        return width, height
    if width or height or not convention.preset:
        raise PerceptionError("the depth net takes any size; give --input-size WIDTHxHEIGHT")
    return PRESETS[convention.preset].size_for(frame)


def _output(names: list[str], convention: Convention) -> str:
    likely = [name for name, preset in PRESETS.items() if set(preset.outputs) & set(names)]
    hint = f"--depth-preset {' or '.join(likely)}" if likely and not convention.preset else ""
    chosen = [name for name in names if convention.output in (None, name)]
    if len(chosen) > 1 and convention.preset:
        chosen = [name for name in names if name in PRESETS[convention.preset].outputs]
    if len(chosen) != 1:
        raise PerceptionError(
            f"the depth net has the outputs {', '.join(names)}; choose with --output-name"
            + (hint and f", or give {hint}")
        )
    if hint and convention == Convention():
        log.warning("if the depth net is a published export, it may need %s", hint)
    return chosen[0]
