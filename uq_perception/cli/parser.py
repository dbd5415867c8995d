"""Puts the commands together as one command line."""

import argparse
from importlib import import_module
from typing import NoReturn

COMMANDS = (
    *("demo", "node", "predict", "to-bag", "replay", "evaluate", "mine"),
    *("train", "distil", "compare", "fit", "export", "build-engine", "benchmark"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def command_line() -> argparse.ArgumentParser:
    parser = _Parser(prog="uq-perception", description="Monocular depth with error bars.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"uq_perception.cli.commands.{name.replace('-', '_')}")
        command = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
