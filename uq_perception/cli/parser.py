"""Puts the commands together as one command line."""

import argparse
from importlib import import_module
from typing import NoReturn

from uq_perception.version import VERSION

PROGRAM = "uq-perception"
# Each command, with the options of the example that ends its help.
COMMANDS = {
    "demo": "my.mp4 --fov 70",
    "download": "kitti --out kitti",
    "node": "--ros-args -r image:=/front/image_rect -p camera_height:=1.4",
    "predict": "my.mp4 --fov 70 --camera-height 1.4 --every 1 --out maps",
    "to-bag": "my.mp4 --fov 70 --out new_bag",
    "replay": "my_bag --outputs depth obstacles --compress --out result",
    "evaluate": "my_drive.mcap --base-frame base_link --out report",
    "mine": "fleet --every 1 --top 100 --out round_1",
    "train": "--data drives/*.mcap --out trained",
    "distil": "--data drives/*.mcap --model trained --out fast_twin",
    "compare": "--data drives/*.mcap --method slurp-laplace car-li --out comparison",
    "fit": "--data my_drive.mcap --out my_model",
    "export": "--out uq_model",
    "build-engine": "--model uq_model --camera-info camera.yaml --out uq_model",
    "benchmark": "--model fast --out timings",
}
FIRST_STEPS = f"""example:
  {PROGRAM} demo

Every command has its own --help, with an example."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def command_line() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    about = "Metric depth from one camera, with error bars that say how wrong it may be."
    parser = _Parser(prog=PROGRAM, description=about, epilog=FIRST_STEPS, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {VERSION}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, example in COMMANDS.items():
        module = import_module(f"uq_perception.cli.commands.{name.replace('-', '_')}")
        command = subparsers.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=f"example:\n  {PROGRAM} {name} {example}",
            formatter_class=layout,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
