"""Finds the frames that are most worth labelling. Run it again to resume."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.messages.calibration_file import calibration_path
from uq_perception.model.folder import ModelFolder
from uq_perception.system.heap import keep_freed_memory
from uq_perception.system.staging import require_unused
from uq_perception.tools.mine.inputs import RANKING, Input, find_recordings
from uq_perception.tools.mine.pool import LocalPool, Pool
from uq_perception.tools.mine.ray_pool import ray_pool
from uq_perception.tools.mine.run import RECORDS, Search, mine
from uq_perception.tools.mine.scores import REASONS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help=f"{options.INPUT_HELP}; or many")
    options.add_out(parser)
    add("--top", type=values.whole(1), default=100, metavar="N", help="frames (default: 100)")
    text = f"multiplies one of {', '.join(REASONS)}; 0 ignores it (default: 1 each)"
    add("--weight", type=_weight, nargs="+", action="extend", metavar="SIGNAL=X", help=text)
    text = "an earlier result or a training set; frames like those are passed over"
    add("--exclude", type=Path, nargs="+", action="extend", metavar="INPUT", help=text)
    text = "an earlier result; what it measured is not measured again"
    add("--reuse", type=Path, metavar="DIR", help=text)
    add("--ray", metavar="ADDRESS", help="run on a Ray cluster: HOST:PORT, auto, or local")
    options.add_input(parser)
    options.add_truth(parser)
    options.add_model_and_backend(parser)


def _weight(text: str) -> tuple[str, float]:
    name, _, number = (part.strip() for part in text.lower().partition("="))
    if name not in REASONS:
        raise ArgumentTypeError(f"{name!r} is none of {', '.join(REASONS)}")
    return name, values.not_negative(number)


def run(arguments: Namespace) -> None:
    require_unused(arguments.out)
    keep_freed_memory()
    search = _search(arguments)
    model = ModelFolder(arguments.model)
    with _pool(arguments, model) as pool:
        summary, skips = mine(search, model, pool, arguments.out)
    arguments.skips.append(skips)
    print(f"{summary}; wrote {arguments.out}")


def _search(arguments: Namespace) -> Search:
    weights = dict(arguments.weight or ())
    if not any(weights.get(name, 1) for name in REASONS):
        raise PerceptionError("every --weight is 0, which leaves nothing to rank by")
    if arguments.reuse and not (arguments.reuse / RECORDS).is_dir():
        raise PerceptionError(f"{arguments.reuse} is no result of mine: it has no {RECORDS}")
    flags = options.camera_flags(arguments)
    if flags.info_file:  # a Ray worker is in another folder
        file, camera = calibration_path(flags.info_file)
        flags = replace(flags, info_file=str(file.absolute()) + (f"#{camera}" if camera else ""))
    reading = flags, options.topics(arguments), options.span(arguments)
    inputs = [Input(str(path), path.absolute(), *reading) for path in _found(arguments.inputs)]
    sets = [path.parent if path.name == RANKING else path for path in arguments.exclude or ()]
    excluded = [Input(str(path), path.absolute()) for path in (_found(sets) if sets else ())]
    return Search(inputs, arguments.top, weights, excluded, arguments.reuse)


def _found(paths: list[Path]) -> list[Path]:
    if not (recordings := find_recordings(paths)):
        raise PerceptionError(f"{paths[0]} holds no bag, data set, video or images")
    return recordings


@contextmanager
def _pool(arguments: Namespace, model: ModelFolder) -> Iterator[Pool]:
    if not arguments.ray:
        yield LocalPool(LoadedModel(model, arguments.backend))
        return
    # The package's own models may lie elsewhere on another machine.
    own = arguments.model and Path(arguments.model).expanduser().is_dir()
    name = str(model.path.absolute()) if own else arguments.model
    with ray_pool(arguments.ray, name, arguments.backend) as pool:
        yield pool
