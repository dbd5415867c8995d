"""Writes a model folder that needs no torch and no network."""

from argparse import ArgumentParser, Namespace

from uq_perception.cli import options
from uq_perception.inference.graph_files import export_folder
from uq_perception.model.folder import ModelFolder


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_out(parser)


def run(arguments: Namespace) -> None:
    export_folder(ModelFolder(arguments.model), arguments.out)
    print(f"wrote {arguments.out}")
