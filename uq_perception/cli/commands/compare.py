"""Trains and scores the uncertainty methods. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.system.heap import keep_freed_memory
from uq_perception.system.staging import keep, new_folder, require_unused


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training_data(parser)
    add = parser.add_argument
    text = "sets to score on: with depth, with sky labels, or with neither as unfamiliar"
    add("--test", type=Path, nargs="+", default=[], metavar="INPUT", help=text)
    add("--method", nargs="+", default=[], metavar="NAME", help="default: all")
    add("--steps", type=values.whole(1), default=600, help="of each depth net")


def run(arguments: Namespace) -> None:
    from uq_perception.learning.compare.compare import compare_methods
    from uq_perception.learning.compare.report import write_comparison

    require_unused(arguments.out)
    keep_freed_memory()
    data = options.sources_with_truth(arguments.data, arguments)
    tests = options.sources_with_truth(arguments.test, arguments)
    comparison = compare_methods(data, tests, arguments.method, arguments.steps, arguments.seed)
    with new_folder(arguments.out) as folder:
        keep(folder)
        print(write_comparison(comparison, folder))
    print(f"wrote {arguments.out}")
