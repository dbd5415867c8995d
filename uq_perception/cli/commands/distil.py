"""Makes the fast twin of a trained model. Run it again to resume."""

from argparse import ArgumentParser, Namespace

from uq_perception.cli import options, values
from uq_perception.model.folder import ModelFolder
from uq_perception.system.heap import keep_freed_memory


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training_data(parser)
    options.add_model(parser)
    options.add_licence(parser)
    parser.add_argument("--steps", type=values.whole(1), default=800, help="default: 800")


def run(arguments: Namespace) -> None:
    from uq_perception.learning.train.distil import distil_model

    keep_freed_memory()
    base = ModelFolder(arguments.model)
    sources = options.sources_with_truth(arguments.data, arguments)
    record = options.training_record(arguments)
    distil_model(sources, base, arguments.out, arguments.steps, arguments.seed, record)
    print(f"wrote {arguments.out}")
