"""Says whether to trust the model on your camera, by its measured depth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.sample import Source
from uq_perception.model.folder import ModelFolder
from uq_perception.system.staging import new_folder

LEVELS = range(1, 6)  # of severity
NAMED_DRIVES = 5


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
    text = "give the thesis's tables, beside its published figures, in place of a verdict"
    add("--protocol", choices=["thesis"], help=text)
    add("--step", type=values.whole(1), default=1, help="score every n-th frame")


def run(arguments: Namespace) -> None:
    sources = options.sources_with_truth(arguments.input, arguments)
    model = ModelFolder(arguments.model)
    evaluate = _by_the_thesis if arguments.protocol else _for_a_verdict
    with new_folder(arguments.out) as folder:
        text, drives = evaluate(sources, model, folder, arguments)
    print(text, end="\n\n")
    if seen := [drive for drive in drives if drive in model.manifest.trained_drives]:
        names = sorted(set(seen))
        print(
            f"Warning: {len(seen)} of these {len(drives)} frames are from drives that the model "
            f"was trained on, which flatters it: {', '.join(names[:NAMED_DRIVES])}"
            f"{', ...' if len(names) > NAMED_DRIVES else ''}"
        )
    page = "tables.md" if arguments.protocol else "report.html"
    print(f"wrote {arguments.out}/metrics.json and {arguments.out}/{page}")


def _for_a_verdict(
    sources: list[Source], model: ModelFolder, folder: Path, arguments: Namespace
) -> tuple[str, list[str]]:
    """Writes the report, and returns its opening and each frame's drive."""
    from uq_perception.tools.evaluate.corruptions import conditions
    from uq_perception.tools.evaluate.report.evaluation_page import write_report
    from uq_perception.tools.evaluate.run import evaluate_sources

    corruptions = conditions(arguments.corruption, arguments.severity)
    loaded = LoadedModel(model, arguments.backend)
    evaluation = evaluate_sources(sources, loaded, corruptions, arguments.step)
    drives = [frame["drive"] for tally in evaluation.clean for frame in tally.frames]
    return write_report(evaluation, folder), drives


def _by_the_thesis(
    sources: list[Source], model: ModelFolder, folder: Path, arguments: Namespace
) -> tuple[str, list[str]]:
    """Writes the tables, and returns them and each frame's drive."""
    from uq_perception.tools.evaluate.corruptions import named
    from uq_perception.tools.evaluate.report.thesis_tables import write_tables
    from uq_perception.tools.evaluate.thesis import thesis_figures

    corruptions = named(arguments.corruption or ["all"])
    loaded = LoadedModel(model, arguments.backend)
    figures = thesis_figures(sources, loaded, corruptions, arguments.severity, arguments.step)
    return write_tables(figures, folder), figures["drives"]
