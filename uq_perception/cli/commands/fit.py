"""Fits a model to your camera, and to your depth net if you have one."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from uq_perception.cli import options, values
from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.sample import Source
from uq_perception.learning.fit.motion_truth import has_only_speed, with_motion_truth
from uq_perception.learning.onnx_import.convention import KINDS, PRESETS, Convention
from uq_perception.learning.train.licence import has_default_weights
from uq_perception.model.folder import ModelFolder
from uq_perception.system.heap import keep_freed_memory
from uq_perception.system.staging import require_unused


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training_data(parser)
    options.add_licence(parser)
    options.add_model(parser)
    add = parser.add_argument
    add("--frames", type=values.whole(1), default=300, help="use at most this many")
    add("--steps", type=values.whole(1), default=120, help="of each refit of the heads")
    text = "use none of the non-commercial default weights: train a base if --model holds some"
    add("--own-data-only", action="store_true", help=text)
    add = parser.add_argument_group("a third-party depth net").add_argument
    add("--depth-model", metavar="NET", help="a Hugging Face id or folder, or an ONNX file")
    text = "how a published export is fed and read; the flags below go before it"
    add("--depth-preset", dest="net_preset", choices=PRESETS, help=text)
    add("--correct-scale", action="store_true", help="multiply its depth by a fitted factor")
    add("--input-size", dest="net_size", type=values.size, metavar="WxH", help="where it takes any")
    text = "an ONNX net's value of white before normalising (default: 1)"
    add("--input-range", dest="net_white", type=float, choices=(1, 255), help=text)
    for name, kind in (("mean", values.finite), ("std", values.positive)):
        text = "in the net's channel order (default: ImageNet's for a range of 1, else none)"
        add(f"--input-{name}", dest=f"net_{name}", type=kind, nargs=3, metavar="X", help=text)
    add("--input-bgr", dest="net_bgr", action="store_true", help="it takes BGR, not RGB")
    text = "keep the frame's shape, and pad it to the input's"
    add("--input-letterbox", dest="net_letterbox", action="store_true", help=text)
    add("--output-name", dest="net_output", metavar="NAME", help="where it has several")
    add("--output-kind", dest="net_kind", choices=KINDS, help="default: depth")
    text = "its output is for a camera of this focal length, in pixels of its input"
    add("--canonical-focal", dest="net_focal_px", type=values.positive, metavar="PX", help=text)
    dest = "net_metres_per_unit"
    add("--metres-per-unit", dest=dest, type=values.positive, metavar="X", help="default: 1")


def run(arguments: Namespace) -> None:
    from uq_perception.learning.fit.fit import Options, fit_model
    from uq_perception.learning.fit.report import PAGE, as_text

    require_unused(arguments.out)
    flags = {field.name: getattr(arguments, f"net_{field.name}") for field in fields(Convention)}
    given: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in flags.items() if v
    }
    if (given or arguments.correct_scale) and not arguments.depth_model:
        raise PerceptionError("the flags that describe a third-party net need --depth-model")
    base = ModelFolder(arguments.model)
    own_base = arguments.own_data_only and has_default_weights(base.manifest) is not False
    if own_base and arguments.model:
        raise PerceptionError(
            f"{base.path} is not known to be free of the default weights; leave --model out, "
            "or name one from `train --own-data-only`"
        )
    recipe = Options(
        steps=arguments.steps,
        seed=arguments.seed,
        depth_model=arguments.depth_model,
        convention=Convention.of(**given),
        correct_scale=arguments.correct_scale,
        record=options.training_record(arguments),
    )
    keep_freed_memory()
    frames_each = math.ceil(arguments.frames / len(arguments.data))
    usable = None if own_base else base
    sources = [_with_truth(path, arguments, usable, frames_each) for path in arguments.data]
    print(as_text(fit_model(sources, usable, arguments.out, recipe)))
    print(f"wrote {arguments.out}; open {arguments.out / PAGE}")


def _with_truth(path: Path, arguments: Namespace, base: ModelFolder | None, most: int) -> Source:
    """Opens an input with its own depth or, where it has a speed instead, with that of motion."""
    (source,) = options.sources_with_truth([path], arguments, most)
    if not has_only_speed(source):
        return source
    if base is None:
        raise PerceptionError(
            f"{path} has a speed but no depth, and measuring depth by motion needs a model: "
            "give --model one from `train --own-data-only`"
        )
    return with_motion_truth(options.source(path, arguments), LoadedModel(base, "auto"), most)
