"""Says whether to trust the model on your camera, by its measured depth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.system.staging import new_folder

LEVELS = range(1, 6)  # of severity


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, nargs="+", metavar="INPUT", help=options.INPUT_HELP)
    options.add_input(parser)
    options.add_truth(parser)
    options.add_model_and_backend(parser)
    options.add_out(parser)
    text = "also score under these, or 'all'"
    add("--corruption", nargs="+", default=[], metavar="NAME", help=text)
    add("--severity", nargs="+", type=int, choices=LEVELS, default=LEVELS, help="default: all")
    add("--step", type=values.whole(1), default=1, help="score every n-th frame")


def run(arguments: Namespace) -> None:
    from uq_perception.tools.evaluate.corruptions import conditions
    from uq_perception.tools.evaluate.report.evaluation_page import write_report
    from uq_perception.tools.evaluate.run import evaluate_sources

    sources = options.sources_with_truth(arguments.input, arguments)
    corruptions = conditions(arguments.corruption, arguments.severity)
    with new_folder(arguments.out) as folder:
        model = LoadedModel(ModelFolder(arguments.model), arguments.backend)
        evaluation = evaluate_sources(sources, model, corruptions, arguments.step)
        verdicts = write_report(evaluation, folder)
    print(verdicts, end="\n\n")
    print(f"wrote {arguments.out}/metrics.json and {arguments.out}/report.html")
