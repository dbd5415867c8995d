"""Trains a whole model. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.model.folder import ModelFolder
from uq_perception.system.heap import keep_freed_memory


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training_data(parser)
    options.add_licence(parser)
    parser.add_argument("--method", default="slurp-laplace", help="see docs/methods.md")
    parser.add_argument("--steps", type=values.whole(1), default=4000, help="of the depth decoder")
    text = "keep no head of the non-commercial default model, and guess the labels that are missing"
    parser.add_argument("--own-data-only", action="store_true", help=text)
    text = "go on from this model's depth, and keep its heads for sky, classes, horizon and dirt"
    parser.add_argument("--model", help=text)
    text = "a folder of PNG files with a transparent background, to paste on the road"
    parser.add_argument("--cutouts", type=Path, metavar="DIR", help=text)


def run(arguments: Namespace) -> None:
    from uq_perception.learning.train.augment.cutouts import read_cutouts
    from uq_perception.learning.train.train import Ingredients, train_model
    from uq_perception.nets.methods.registry import method_named

    keep_freed_memory()
    method = method_named(arguments.method)
    given = Ingredients(
        base=ModelFolder(arguments.model) if arguments.model else None,
        cutouts=read_cutouts(arguments.cutouts) if arguments.cutouts else None,
        own_data_only=arguments.own_data_only,
    )
    sources = options.sources_with_truth(arguments.data, arguments)
    record = options.training_record(arguments)
    notes = train_model(
        sources,
        arguments.out,
        method,
        arguments.steps,
        arguments.seed,
        record,
        given,
    )
    print(*notes, f"wrote {arguments.out}", sep="\n")
