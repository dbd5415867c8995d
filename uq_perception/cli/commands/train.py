"""Trains a whole model. Run it again to resume."""

from argparse import ArgumentParser, Namespace

from uq_perception.cli import options, values
from uq_perception.system.heap import keep_freed_memory


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training_data(parser)
    options.add_licence(parser)
    parser.add_argument("--method", default="slurp-laplace", help="see docs/methods.md")
    parser.add_argument("--steps", type=values.whole(1), default=4000, help="of the depth decoder")


def run(arguments: Namespace) -> None:
    from uq_perception.nets.methods.registry import method_named
    from uq_perception.training.train import train_model

    keep_freed_memory()
    method = method_named(arguments.method)
    sources = options.sources_with_truth(arguments.data, arguments)
    record = options.training_record(arguments)
    train_model(sources, arguments.out, method, arguments.steps, arguments.seed, record)
    print(f"wrote {arguments.out}")
